find_package(Boost 1.81 REQUIRED)
find_path(TENON_FMT_DIR fmt/core.h REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)
find_path(TENON_PROTOZERO_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(TENON_FLATBUFFERS_DIR flatbuffers/flatbuffers.h REQUIRED)
find_program(TENON_FLATC flatc REQUIRED)
find_path(TENON_XXHASH_DIR xxhash.h REQUIRED)

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# What code that reaches into the host's internals compiles with.
add_library(tenon_internal_headers INTERFACE)
target_include_directories(tenon_internal_headers INTERFACE include src)
target_include_directories(tenon_internal_headers SYSTEM INTERFACE
  "${TENON_FMT_DIR}" "${TENON_FLATBUFFERS_DIR}"
  "${TENON_PROTOZERO_DIR}" "${TENON_XXHASH_DIR}" "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_compile_features(tenon_internal_headers INTERFACE cxx_std_20)
target_compile_definitions(tenon_internal_headers INTERFACE
  BOOST_DLL_USE_STD_FS TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenon_internal_headers INTERFACE Tenon::PluginSDK Boost::headers)
set(system_libraries OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS})

set(program_index "${CMAKE_CURRENT_BINARY_DIR}/generated/program_generated.h")
add_custom_command(OUTPUT "${program_index}" DEPENDS src/store/program.fbs VERBATIM
  COMMAND "${TENON_FLATC}" --cpp -o generated "${CMAKE_CURRENT_SOURCE_DIR}/src/store/program.fbs")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tenon_objects OBJECT ${sources} "${program_index}")
target_link_libraries(tenon_objects PRIVATE tenon_internal_headers ${system_libraries})
file(GLOB operator_sources CONFIGURE_DEPENDS src/graph/ops/*.cpp)
tenon_list_families(tenon_objects operator_families.inc Rows ${operator_sources})
# A unity build compiles each folder as one: parsing headers is most of the cost.
set_target_properties(tenon_objects PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/src")
  string(MAKE_C_IDENTIFIER "${folder}" group)
  set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${group}")
endforeach()
set_source_files_properties(src/base/format.cpp src/base/boost_json.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# For the command, the worker and the tests.
add_library(tenon_internal STATIC $<TARGET_OBJECTS:tenon_objects>)
target_link_libraries(tenon_internal PUBLIC tenon_internal_headers PRIVATE ${system_libraries})

add_library(tenon SHARED $<TARGET_OBJECTS:tenon_objects>)
add_library(Tenon::tenon ALIAS tenon)
target_include_directories(tenon PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_features(tenon PUBLIC cxx_std_20)
target_link_libraries(tenon PRIVATE ${system_libraries})
target_link_options(tenon PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# Helper threads outlive dlclose.
target_link_options(tenon PRIVATE LINKER:-z,nodelete)
set_target_properties(tenon PROPERTIES VERSION "${PROJECT_VERSION}" SOVERSION 0)

add_subdirectory(worker)
add_subdirectory(server)
add_subdirectory(cli)
add_subdirectory(provider)
if(TENON_BUILD_PYTHON)
  add_subdirectory(python)
endif()
