# tenon_list_families(<target> <file> <type> <source>...) lets a file of operators join a table
# without an edit to any list. For each `<type> name() {` that starts a line of the sources, <file>
# gets a line `TENON_FAMILY(name)`, in the order of the names. <target> can include it by its name.
#
# Static registration would do this too, but a linker drops an archive's unreferenced files.
if(CMAKE_SCRIPT_MODE_FILE)
  set(names "")
  foreach(source IN LISTS SOURCES)
    file(READ "${source}" text)
    string(REGEX MATCHALL "\n${TYPE} [a-z0-9_]+\\(\\) {" found "${text}")
    list(TRANSFORM found REPLACE "^\n${TYPE} ([a-z0-9_]+).*" "TENON_FAMILY(\\1)\n")
    list(APPEND names ${found})
  endforeach()
  list(SORT names)
  list(JOIN names "" lines)
  file(CONFIGURE OUTPUT "${OUTPUT}" CONTENT "${lines}")
  return()
endif()

function(tenon_list_families target file type)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_families")
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_FILE}")
  add_custom_command(OUTPUT "${folder}/${file}" DEPENDS ${ARGN} "${script}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${folder}/${file}" "-DTYPE=${type}" "-DSOURCES=${ARGN}"
      -P "${script}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  target_sources(${target} PRIVATE "${folder}/${file}")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()
