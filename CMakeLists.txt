cmake_minimum_required(VERSION 3.25)
project(Tenon VERSION 0.2.0 LANGUAGES C CXX
  DESCRIPTION "Runs ONNX models on backends shipped as shared libraries")

option(TENON_BUILD_TESTS "Build the tests" OFF)
option(TENON_BUILD_PYTHON "Build the Python extension" OFF)
option(TENON_FUZZ "Build the fuzzers; the fuzz preset sets their compiler and flags" OFF)
option(TENON_WERROR "Treat warnings in Tenon's own code as errors" OFF)
option(TENON_PLUGIN_PORTABLE "Build the portable backend" ON)
option(TENON_PLUGIN_ONEDNN "Build the oneDNN backend" ON)
option(TENON_PLUGIN_VULKAN "Build the Vulkan backend" ON)
option(TENON_PLUGIN_OPENVINO "Build the OpenVINO backend, if its SDK is found" ON)
option(TENON_PLUGIN_ONNXRUNTIME "Build the ONNX Runtime backend, if its SDK is found" ON)
set(TENON_ONNX_TESTS "" CACHE PATH "A folder of cases in ONNX's test layout")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# A build is laid out as it is installed.
set(TENON_PLUGIN_DESTINATION lib/tenon/plugins)
set(TENON_PLUGIN_OUTPUT_DIR "${PROJECT_BINARY_DIR}/${TENON_PLUGIN_DESTINATION}")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${TENON_WERROR}>:-Werror>)
# GCC 12 reports these inside libstdc++'s own strings and vectors (GCC bugs 105329 and 107852).
add_compile_options(
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-stringop-overread;-Wno-stringop-overflow>")

add_subdirectory(plugin_sdk)
include(packaging/vendors/vendors.cmake)
add_subdirectory(host)
foreach(plugin IN ITEMS portable onednn vulkan openvino onnxruntime)
  string(TOUPPER "${plugin}" name)
  if(TENON_PLUGIN_${name})
    add_subdirectory(plugins/${plugin})
  endif()
  # An application that fetches Tenon and builds only itself still gets the backends.
  if(TARGET tenon_${plugin} AND NOT PROJECT_IS_TOP_LEVEL)
    add_dependencies(tenon tenon_${plugin})
  endif()
endforeach()
add_subdirectory(packaging)

if(TENON_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
elseif(TENON_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
