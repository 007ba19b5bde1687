if(NOT CMAKE_CROSSCOMPILING_EMULATOR)
  return()
endif()

# `packages` also needs the build machine's own Tenon, in the folder above this build.
foreach(name IN ITEMS cpus packages)
  add_test(NAME aarch64.${name} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh"
    "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
  set_tests_properties(aarch64.${name} PROPERTIES LABELS aarch64 TIMEOUT 1500)
endforeach()
