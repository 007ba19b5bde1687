# oneDNN's own CMake package is not used: it is fatal without OpenCL's headers, even when QUIET.
# To build against another oneDNN, set DNNL_ROOT to its prefix.
find_path(TENON_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp HINTS ${DNNL_ROOT} PATH_SUFFIXES include)
find_library(TENON_DNNL_LIBRARY dnnl HINTS ${DNNL_ROOT} PATH_SUFFIXES lib lib64)
find_package(hwy CONFIG QUIET)
find_package(OpenMP QUIET COMPONENTS CXX)
if(NOT TENON_DNNL_INCLUDE_DIR OR NOT TENON_DNNL_LIBRARY OR NOT hwy_FOUND OR NOT OpenMP_CXX_FOUND)
  message(STATUS "The onednn plugin is skipped: it needs oneDNN, Highway and OpenMP")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
tenon_add_plugin(tenon_onednn
  MANIFEST ${PROJECT_SOURCE_DIR}/manifests/onednn.json
  OUTPUT_DIRECTORY ${TENON_PLUGIN_OUTPUT_DIR}
  SOURCES ${sources})
target_include_directories(tenon_onednn PRIVATE src)
target_include_directories(tenon_onednn SYSTEM PRIVATE ${TENON_DNNL_INCLUDE_DIR})
target_link_libraries(tenon_onednn PRIVATE ${TENON_DNNL_LIBRARY} hwy::hwy OpenMP::OpenMP_CXX)
target_link_options(tenon_onednn PRIVATE LINKER:--as-needed)

# Highway compiles this file once for each target by including it again. The kernels keep vectors in
# arrays, which rules out targets whose vectors have no fixed size. Unoptimised, they are useless.
set(unused_targets HWY_SSSE3 HWY_AVX3_DL HWY_SVE HWY_SVE2 HWY_SVE_256 HWY_SVE2_128 HWY_RVV)
if(hwy_VERSION VERSION_GREATER_EQUAL 1.0.4)
  list(APPEND unused_targets HWY_AVX3_ZEN4)
endif()
if(hwy_VERSION VERSION_GREATER_EQUAL 1.0.5)
  list(APPEND unused_targets HWY_AVX3_SPR)
endif()
list(JOIN unused_targets "|" unused_targets)
set_source_files_properties(src/kernels/kernels.cpp src/decoder/kernels.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(${unused_targets})"
  COMPILE_OPTIONS -O2)
file(GLOB decoder_sources CONFIGURE_DEPENDS src/decoder/*.cpp)
set_source_files_properties(${decoder_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
