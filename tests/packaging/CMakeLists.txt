# Each script works in a temporary folder, outside the checkout.
foreach(name IN ITEMS archive debs subproject)
  add_test(NAME packaging.${name} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh"
    "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
  set_tests_properties(packaging.${name} PROPERTIES LABELS packaging TIMEOUT 1500 COST 1000)
endforeach()
# Both install from the one build folder.
set_tests_properties(packaging.archive packaging.debs PROPERTIES RESOURCE_LOCK cpack)
