option(TENON_PORTABLE_V3 "Also build the portable backend for x86-64-v3 (AVX2 and FMA)" OFF)

find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(Threads REQUIRED)
find_path(TENON_RE2_DIR re2/re2.h REQUIRED)
find_path(TENON_UTF8PROC_DIR utf8proc.h REQUIRED)
find_library(TENON_RE2 re2 REQUIRED)
find_library(TENON_UTF8PROC utf8proc REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp core/*.cpp kernels/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
# These are useless unoptimised, and Eigen is slow to compile, so they stay in files of their own.
file(GLOB eigen_sources CONFIGURE_DEPENDS math/*.cpp)
set_source_files_properties(${eigen_sources} PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "-O2;-g0;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>"
  COMPILE_DEFINITIONS "EIGEN_NO_DEBUG;EIGEN_DONT_PARALLELIZE;EIGEN_MPL2_ONLY")

# add_portable(<target> <manifest> [<compile option>...])
function(add_portable target manifest)
  tenon_add_plugin(${target} MANIFEST "${manifest}" OUTPUT_DIRECTORY "${TENON_PLUGIN_OUTPUT_DIR}"
    SOURCES ${sources} ${eigen_sources})
  tenon_list_families(${target} kernel_families.inc Operators ${kernel_sources})
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE Eigen3::Eigen "${TENON_RE2}" "${TENON_UTF8PROC}"
    Threads::Threads)
  target_include_directories(${target} SYSTEM PRIVATE "${TENON_RE2_DIR}" "${TENON_UTF8PROC_DIR}")
  # Integer tensors wrap on overflow. The rest lets marked loops vectorise, with no OpenMP runtime
  # and no change to any result.
  target_compile_options(${target} PRIVATE
    -fwrapv -fopenmp-simd -fno-math-errno -fno-trapping-math ${ARGN})
endfunction()

set(manifest "${PROJECT_SOURCE_DIR}/manifests/portable.json")
add_portable(tenon_portable "${manifest}")

# The same id and version at a higher priority: a CPU that lacks a feature gets the baseline.
if(TENON_PORTABLE_V3 AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${manifest}")
  file(READ "${manifest}" json)
  string(JSON json SET "${json}" library [["libtenon_portable_v3.so"]])
  string(JSON json SET "${json}" description [["The portable backend, built for x86-64-v3"]])
  string(JSON json SET "${json}" priority 1)
  string(JSON json SET "${json}" requires
    [[{"arch": ["x86_64"],
       "cpu_features": ["avx2", "fma", "bmi1", "bmi2", "f16c", "lzcnt", "movbe"]}]])
  file(CONFIGURE OUTPUT portable-v3.json CONTENT "${json}\n" @ONLY)
  add_portable(tenon_portable_v3 "${CMAKE_CURRENT_BINARY_DIR}/portable-v3.json" -march=x86-64-v3)
endif()
