find_package(rapidcheck REQUIRED)

tenon_add_tests(partition LABELS host DEPENDS tenon_portable fixture_mimic)
target_link_libraries(partition_tests PRIVATE rapidcheck)
