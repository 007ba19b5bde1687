# tenon_add_plugin(<target> MANIFEST <file> SOURCES <file>... [OUTPUT_DIRECTORY <dir>] [NO_INSTALL])
#
# Builds lib<target>.so and leaves the manifest beside it.
function(tenon_add_plugin target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_INSTALL" "MANIFEST;OUTPUT_DIRECTORY" "SOURCES")
  set(here "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  if(NOT arg_OUTPUT_DIRECTORY)
    set(arg_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  add_library(${target} MODULE ${arg_SOURCES} "${here}/marker.c")
  target_link_libraries(${target} PRIVATE Tenon::PluginSDK)
  target_compile_features(${target} PRIVATE cxx_std_17)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${here}/exports.map")
  set_target_properties(${target} PROPERTIES
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY "${arg_OUTPUT_DIRECTORY}")
  get_filename_component(name "${arg_MANIFEST}" NAME)
  configure_file("${arg_MANIFEST}" "${arg_OUTPUT_DIRECTORY}/${name}" COPYONLY)
endfunction()
