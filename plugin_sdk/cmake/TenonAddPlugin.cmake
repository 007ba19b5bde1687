# tenon_add_plugin(<target> MANIFEST <file> SOURCES <file>...
#                  [BUNDLE <shared library target or file>...] [NOTICES <file>...]
#                  [OUTPUT_DIRECTORY <dir>] [DESTINATION <dir>] [NO_INSTALL])
#
# Builds the library that the manifest names, with the ABI marker and no export but the ABI's two,
# and leaves the manifest beside it. The build fails, leaving no library, if it imports the host.
#
#   BUNDLE            Private libraries to link, copy beside the plugin and find through $ORIGIN.
#   NOTICES           Their licences, installed in notices/ beside the plugin.
#   OUTPUT_DIRECTORY  By default plugin/ in the current build folder.
#   DESTINATION       By default lib/tenon/plugins/<id>-<version>, under the install prefix. The
#                     install component is the id, and the installed manifest gains a "sha256".
function(tenon_add_plugin target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_INSTALL" "MANIFEST;OUTPUT_DIRECTORY;DESTINATION"
    "SOURCES;BUNDLE;NOTICES")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_MANIFEST OR NOT arg_SOURCES)
    message(FATAL_ERROR "usage: tenon_add_plugin(<target> MANIFEST <file> SOURCES <file>... ...)")
  endif()
  set(here "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  cmake_path(ABSOLUTE_PATH arg_MANIFEST)
  file(READ "${arg_MANIFEST}" json)
  foreach(key IN ITEMS id version library)
    string(JSON ${key} ERROR_VARIABLE problem GET "${json}" ${key})
    if(problem)
      message(FATAL_ERROR "${arg_MANIFEST}: cannot read \"${key}\": ${problem}")
    endif()
  endforeach()
  if(NOT arg_OUTPUT_DIRECTORY)
    set(arg_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/plugin")
  endif()
  cmake_path(GET arg_MANIFEST FILENAME manifest_name)
  configure_file("${arg_MANIFEST}" "${arg_OUTPUT_DIRECTORY}/${manifest_name}" COPYONLY
    NO_SOURCE_PERMISSIONS)

  set(marker "${here}/marker.cpp")
  if(CMAKE_C_COMPILER_LOADED)
    set(marker "${here}/marker.c")
  endif()
  add_library(${target} MODULE ${arg_SOURCES} "${marker}")
  target_link_libraries(${target} PRIVATE Tenon::PluginSDK)
  if(CMAKE_CXX_COMPILER_LOADED)
    target_compile_features(${target} PRIVATE cxx_std_17)
  endif()
  cmake_path(GET library FILENAME library_name)
  cmake_path(GET library PARENT_PATH subfolder)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME "${library_name}" SUFFIX ""
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY "$<1:${arg_OUTPUT_DIRECTORY}/${subfolder}>"
    LINK_DEPENDS "${here}/exports.map;${here}/CheckLinkage.cmake")
  # Hidden visibility alone leaves the standard library's templates exported.
  if(APPLE)
    target_link_options(${target} PRIVATE "LINKER:-exported_symbol,_tenon_plugin_*")
  elseif(NOT WIN32)
    target_link_options(${target} PRIVATE "LINKER:--version-script=${here}/exports.map")
  endif()

  set(bundle "")
  foreach(item IN LISTS arg_BUNDLE)
    if(TARGET "${item}")
      list(APPEND bundle "$<TARGET_FILE:${item}>")
    else()
      cmake_path(ABSOLUTE_PATH item)
      list(APPEND bundle "${item}")
    endif()
    target_link_libraries(${target} PRIVATE "${item}")
  endforeach()
  if(bundle)
    # The plugin itself asks for each one, since their own run paths may lead anywhere. The old
    # tag, RPATH, puts its copies ahead of LD_LIBRARY_PATH.
    target_link_options(${target} PRIVATE LINKER:--no-as-needed,--disable-new-dtags)
    set_target_properties(${target} PROPERTIES BUILD_RPATH "$ORIGIN" INSTALL_RPATH "$ORIGIN")
  endif()
  list(JOIN bundle "|" bundle)
  set(bundle_list "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.bundle")
  set(reader "")
  if(CMAKE_READELF)
    set(reader "-DTENON_READELF=${CMAKE_READELF}")
  endif()
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DLIBRARY=$<TARGET_FILE:${target}>" "-DBUNDLE=${bundle}"
      "-DBUNDLE_LIST=${bundle_list}" ${reader} -P "${here}/CheckLinkage.cmake")

  if(arg_NO_INSTALL)
    return()
  endif()
  if(NOT arg_DESTINATION AND TENON_PLUGIN_DESTINATION)
    set(arg_DESTINATION "${TENON_PLUGIN_DESTINATION}")
  elseif(NOT arg_DESTINATION)
    set(arg_DESTINATION "lib/tenon/plugins/${id}-${version}")
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION "${arg_DESTINATION}/${subfolder}" COMPONENT ${id})
  if(arg_NOTICES)
    install(FILES ${arg_NOTICES} DESTINATION "${arg_DESTINATION}/notices" COMPONENT ${id})
  endif()
  install(CODE "include([[${here}/InstallManifest.cmake]])
    tenon_install_manifest([[${arg_MANIFEST}]] [[${library}]] [[${bundle_list}]]
      [[${arg_DESTINATION}]])" COMPONENT ${id})
endfunction()
