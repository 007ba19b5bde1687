find_package(GTest REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(TENON_FIXTURE_DIR "${PROJECT_BINARY_DIR}/fixtures")
# The tests' own code is never the slow part of running them, and optimising it doubles the build.
add_compile_options(-O0)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address,undefined")
  add_compile_options(-fno-sanitize=undefined)
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(tenon_test_support STATIC ${support_sources})
target_include_directories(tenon_test_support PUBLIC .)
target_link_libraries(tenon_test_support PUBLIC tenon_internal GTest::gmock GTest::gtest_main)
add_dependencies(tenon_test_support tenon_worker)
target_compile_definitions(tenon_test_support PUBLIC
  TENON_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TENON_BUILD_DIR="${PROJECT_BINARY_DIR}")

# The command, for a script that knows nothing of emulators.
set(TENON_COMMAND $<TARGET_FILE:tenon_cli>)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  file(GENERATE OUTPUT "${PROJECT_BINARY_DIR}/emulated/tenon"
    CONTENT "#!/bin/sh\nexec '${emulator}' '${TENON_COMMAND}' \"$@\"\n"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(TENON_COMMAND "${PROJECT_BINARY_DIR}/emulated/tenon")
endif()

add_custom_target(tests_backends)

# tenon_add_tests(<name> [LABELS <label>...] [DEPENDS <target>...]) builds this folder's *_test.cpp
# into <name>_tests. CI also runs the label "host" under ASan and "concurrency" under TSan.
# The suites of the accelerated backends get the label "backends", which runs under ASan too.
function(tenon_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LABELS;DEPENDS")
  if(name MATCHES "^(onednn|vulkan)$")
    list(APPEND arg_LABELS backends)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE tenon_test_support)
  if(arg_DEPENDS)
    add_dependencies(${name}_tests ${arg_DEPENDS})
  endif()
  foreach(label IN LISTS arg_LABELS)
    if(NOT TARGET tests_${label})
      add_custom_target(tests_${label})
    endif()
    add_dependencies(tests_${label} ${name}_tests)
  endforeach()
  string(JOIN "+" labels ${name} ${arg_LABELS})
  gtest_discover_tests(${name}_tests TEST_PREFIX "${name}." DISCOVERY_MODE PRE_TEST
    NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES LABELS "${labels}" TIMEOUT 600)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS fixtures/*/CMakeLists.txt host/*/CMakeLists.txt
  plugins/*/CMakeLists.txt sdk/CMakeLists.txt packaging/CMakeLists.txt benchmarks/CMakeLists.txt
  fuzz/CMakeLists.txt release/CMakeLists.txt aarch64/CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
