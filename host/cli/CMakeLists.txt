find_package(CLI11 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(tenon_cli ${sources})
target_link_libraries(tenon_cli PRIVATE tenon_internal CLI11::CLI11)
set_target_properties(tenon_cli PROPERTIES OUTPUT_NAME tenon)
# CLI11 takes a minute to optimise, and runs once.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
add_dependencies(tenon_cli tenon_worker)
