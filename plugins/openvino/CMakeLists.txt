find_package(OpenVINO QUIET COMPONENTS Runtime Threading)
if(NOT OpenVINO_FOUND OR OpenVINO_VERSION VERSION_LESS 2026)
  message(STATUS "Skipping the openvino backend: it needs OpenVINO 2026 (./build.sh vendors)")
  return()
endif()
get_target_property(runtime openvino::runtime LOCATION)
cmake_path(GET runtime PARENT_PATH runtime_dir)
set(TENON_OPENVINO_RUNTIME_DIR "${runtime_dir}" CACHE INTERNAL "")

# Only this part links OpenVINO, so that a missing runtime is a reason, not a failure to load.
file(GLOB sources CONFIGURE_DEPENDS backend/*.cpp)
add_library(tenon_openvino_backend MODULE ${sources})
target_link_libraries(tenon_openvino_backend PRIVATE
  Tenon::PluginSDK openvino::runtime openvino::threading)
target_link_options(tenon_openvino_backend PRIVATE
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/plugin_sdk/cmake/exports.map,--undefined-version")
set_target_properties(tenon_openvino_backend PROPERTIES CXX_STANDARD 17
  LIBRARY_OUTPUT_DIRECTORY "${TENON_PLUGIN_OUTPUT_DIR}/openvino")
install(TARGETS tenon_openvino_backend LIBRARY DESTINATION ${TENON_PLUGIN_DESTINATION}/openvino
  COMPONENT openvino)

if(TENON_BUNDLE_RUNTIMES)
  # Two levels down, since the scan would take its cache.json for a manifest.
  file(GLOB files "${runtime_dir}/*")
  list(FILTER files EXCLUDE REGEX "(gguf|jax|paddle|pytorch|tensorflow).*_frontend|_c\\.so|\\.pc$")
  tenon_bundle_runtime(openvino openvino/runtime ${files})
  set_target_properties(tenon_openvino_backend PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/runtime")
else()
  set_target_properties(tenon_openvino_backend PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

tenon_add_plugin(tenon_openvino MANIFEST ${PROJECT_SOURCE_DIR}/manifests/openvino.json
  OUTPUT_DIRECTORY ${TENON_PLUGIN_OUTPUT_DIR} SOURCES loader.cpp)
target_compile_definitions(tenon_openvino PRIVATE OPENVINO_RELEASE="${OpenVINO_VERSION}"
  OPENVINO_SONAME="$<TARGET_SONAME_FILE_NAME:openvino::runtime>")
target_link_libraries(tenon_openvino PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tenon_openvino tenon_openvino_backend)
