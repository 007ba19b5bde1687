if(CMAKE_CROSSCOMPILING)
  return() # tests/aarch64 has these packages' tests
endif()

# Each script works in a temporary folder, outside the checkout.
set(names archive debs shipping subproject)
find_program(TENON_ARM_COMPILER aarch64-linux-gnu-g++)
if(TENON_ARM_COMPILER)
  list(APPEND names cross)
endif()
foreach(name IN LISTS names)
  add_test(NAME packaging.${name} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh"
    "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
  set_tests_properties(packaging.${name} PROPERTIES LABELS packaging TIMEOUT 1500 COST 1000)
endforeach()
# They install from the one build folder.
set_tests_properties(packaging.archive packaging.debs packaging.shipping PROPERTIES
  RESOURCE_LOCK cpack)
