# Finds ONNX Runtime's SDK, and lays vendors' runtimes out beside their plugins.
option(TENON_BUNDLE_RUNTIMES "Put OpenVINO and ONNX Runtime themselves in the plugins' packages" OFF)

find_path(TENON_ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS ${ONNXRUNTIME_ROOT}
  PATH_SUFFIXES include onnxruntime include/onnxruntime include/onnxruntime/core/session
    onnxruntime/core/session)
find_library(TENON_ONNXRUNTIME_LIBRARY onnxruntime HINTS ${ONNXRUNTIME_ROOT} PATH_SUFFIXES lib)
if(TENON_ONNXRUNTIME_INCLUDE_DIR AND EXISTS "${TENON_ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_c_api.h")
  file(STRINGS "${TENON_ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_c_api.h" line
    REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" minor "${line}")
  if(minor LESS 24)
    message(WARNING "${TENON_ONNXRUNTIME_INCLUDE_DIR} is ONNX Runtime 1.${minor}; Tenon needs 1.24")
  else()
    add_library(tenon_onnxruntime_headers INTERFACE)
    target_include_directories(tenon_onnxruntime_headers SYSTEM INTERFACE
      "${TENON_ONNXRUNTIME_INCLUDE_DIR}")
  endif()
endif()

# tenon_bundle_runtime(<component> <folder under the plugins'> <file>...)
function(tenon_bundle_runtime component folder)
  file(MAKE_DIRECTORY "${TENON_PLUGIN_OUTPUT_DIR}/${folder}")
  foreach(file IN LISTS ARGN)
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK "${file}" "${TENON_PLUGIN_OUTPUT_DIR}/${folder}/${name}" COPY_ON_ERROR)
  endforeach()
  install(FILES ${ARGN} DESTINATION "${TENON_PLUGIN_DESTINATION}/${folder}" COMPONENT ${component})
  if(TENON_${component}_LICENCES)
    install(DIRECTORY "${TENON_${component}_LICENCES}/"
      DESTINATION share/doc/tenon-plugin-${component} COMPONENT ${component})
  endif()
endfunction()
