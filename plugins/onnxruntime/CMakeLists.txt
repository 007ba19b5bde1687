# Only the headers are needed to build: the library is opened at run time.
if(NOT TARGET tenon_onnxruntime_headers)
  message(STATUS "Skipping the onnxruntime backend: run ./build.sh vendors, or set ONNXRUNTIME_ROOT")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tenon_add_plugin(tenon_onnxruntime MANIFEST ${PROJECT_SOURCE_DIR}/manifests/onnxruntime.json
  OUTPUT_DIRECTORY ${TENON_PLUGIN_OUTPUT_DIR} SOURCES ${sources})
target_link_libraries(tenon_onnxruntime PRIVATE tenon_onnxruntime_headers ${CMAKE_DL_LIBS})

if(TENON_ONNXRUNTIME_LIBRARY)
  file(REAL_PATH "${TENON_ONNXRUNTIME_LIBRARY}" library)
  cmake_path(GET library PARENT_PATH folder)
  if(TENON_BUNDLE_RUNTIMES)
    file(GLOB providers "${folder}/libonnxruntime_providers_*.so")
    tenon_bundle_runtime(onnxruntime . "${library}" ${providers})
  else()
    file(CREATE_LINK "${library}" "${TENON_PLUGIN_OUTPUT_DIR}/libonnxruntime.so" SYMBOLIC)
  endif()
endif()
