find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
# Static, so that the command needs no library that a system may lack.
find_library(TENON_MINIZIP_LIBRARY NAMES libminizip.a minizip REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(tenon_cli ${sources})
target_link_libraries(tenon_cli PRIVATE tenon_internal tenon_server CLI11::CLI11
  "${TENON_MINIZIP_LIBRARY}" ZLIB::ZLIB)
set_target_properties(tenon_cli PROPERTIES OUTPUT_NAME tenon)
# CLI11 takes a minute at -O2, and runs once. At -O0 its slow copies of the standard library's inline
# functions would be the ones that the whole command links.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O1>")
add_dependencies(tenon_cli tenon_worker)

# `tenon plugin new` carries its template, so that it works wherever the command does.
set(entries "")
foreach(name IN ITEMS CMakeLists.txt README.md acme.cpp acme.json ci.sh pyproject.toml)
  set(file "${PROJECT_SOURCE_DIR}/plugin_sdk/template/${name}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  file(READ "${file}" text)
  string(APPEND entries "{\"${name}\", R\"template(${text})template\"},\n")
endforeach()
file(CONFIGURE OUTPUT ../generated/plugin_template.hpp @ONLY CONTENT [[
#pragma once
#include <string_view>
#include <utility>
inline constexpr std::pair<std::string_view, std::string_view> kPluginTemplate[] = {
@entries@};
]])
