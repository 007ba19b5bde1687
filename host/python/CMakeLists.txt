# A wheel's build starts here, with Tenon as a subproject. With TENON_BUILD_PYTHON it is the other
# way round, which only compiles the extension.
cmake_minimum_required(VERSION 3.25)
project(TenonPython LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  set(TENON_PREBUILT "" CACHE PATH "A finished build of these sources, to pack in place of a new one")
  if(TENON_PREBUILT)
    set(product "${TENON_PREBUILT}")
    add_library(Tenon::tenon SHARED IMPORTED)
    set_target_properties(Tenon::tenon PROPERTIES
      IMPORTED_LOCATION "${product}/lib/libtenon.so"
      INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/../include"
      INTERFACE_COMPILE_FEATURES cxx_std_20)
  else()
    set(product "${PROJECT_BINARY_DIR}/product")
    add_subdirectory(../.. "${product}")
  endif()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS src/arrays.cpp src/calls.cpp src/module.cpp
  src/monitoring.cpp src/run_control.cpp)
target_link_libraries(_core PRIVATE Tenon::tenon)
target_compile_options(nanobind-static PRIVATE -w)

if(SKBUILD)
  find_program(TENON_PATCHELF patchelf REQUIRED)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND [[${Python_EXECUTABLE}]] [[${PROJECT_SOURCE_DIR}/bundle.py]] [[${TENON_PATCHELF}]]
      [[${CMAKE_COMMAND}]]
      [[${product}]] [[$<TARGET_FILE:_core>]] \"\${CMAKE_INSTALL_PREFIX}/tenon\")"
    COMPONENT wheel)
endif()
