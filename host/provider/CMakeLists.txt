# Tenon as an execution provider of ONNX Runtime, on the public API and the kit alone.
if(NOT TARGET tenon_onnxruntime_headers)
  message(STATUS "Skipping the provider for ONNX Runtime: run ./build.sh vendors, or set ONNXRUNTIME_ROOT")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tenon_provider MODULE ${sources})
target_link_libraries(tenon_provider PRIVATE tenon Tenon::PluginSDK tenon_onnxruntime_headers)
target_compile_definitions(tenon_provider PRIVATE ORT_API_MANUAL_INIT)
# A host's log callback is this library's code, and ONNX Runtime unloads it.
target_link_options(tenon_provider PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,nodelete")
set_target_properties(tenon_provider PROPERTIES OUTPUT_NAME onnxruntime_providers_tenon
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
add_dependencies(tenon_provider tenon_worker)
install(TARGETS tenon_provider LIBRARY DESTINATION lib COMPONENT provider)
