find_package(benchmark QUIET)
if(NOT benchmark_FOUND OR NOT TARGET tenon_portable)
  return()
endif()

add_executable(partition_benchmark EXCLUDE_FROM_ALL partition_benchmark.cpp)
target_link_libraries(partition_benchmark PRIVATE tenon_test_support benchmark::benchmark)
add_dependencies(partition_benchmark tenon_portable fixture_mimic)
