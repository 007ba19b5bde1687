if(NOT TARGET tenon_onednn OR NOT TARGET tenon_portable)
  message(STATUS "Skipping the frozen releases: their programs need onednn and portable")
  return()
endif()

set(fixtures "${CMAKE_CURRENT_SOURCE_DIR}/0.1.0")
set(plugin "${TENON_FIXTURE_DIR}/release-0.1.0")
tenon_add_plugin(release_plugin NO_INSTALL OUTPUT_DIRECTORY "${plugin}"
  MANIFEST "${fixtures}/plugin/vendor.json" SOURCES "${fixtures}/plugin/vendor.cpp")

add_executable(release_tests "${fixtures}/application.cpp")
target_link_libraries(release_tests PRIVATE Tenon::tenon)
add_dependencies(release_tests release_plugin tenon_cli tenon_onednn tenon_portable)

add_test(NAME release.application COMMAND release_tests "${fixtures}" "${plugin}")
add_test(NAME release.commands
  COMMAND python3 "${fixtures}/commands.py" "${TENON_COMMAND}" "${plugin}")
set_tests_properties(release.application release.commands PROPERTIES LABELS release TIMEOUT 600)
