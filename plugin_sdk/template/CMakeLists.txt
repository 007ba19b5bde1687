cmake_minimum_required(VERSION 3.25)
project(tenon_acme LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Unless CMAKE_PREFIX_PATH names an SDK, the `tenon` command does. pip's PYTHONPATH would hide it.
get_filename_component(scripts "${Python_EXECUTABLE}" DIRECTORY)
find_program(TENON_COMMAND tenon HINTS "${scripts}")
execute_process(OUTPUT_VARIABLE sdk OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
  COMMAND "${CMAKE_COMMAND}" -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE
    "${TENON_COMMAND}" plugin sdk-dir)
find_package(TenonPluginSDK REQUIRED HINTS "${sdk}")

# Add BUNDLE <library>... to link private libraries and ship them beside the plugin, and
# NOTICES <file>... for their licences.
tenon_add_plugin(acme_plugin MANIFEST acme.json SOURCES acme.cpp)

# `cpack` makes a .deb.
file(READ acme.json manifest)
string(JSON CPACK_PACKAGE_VERSION GET "${manifest}" version)
string(JSON CPACK_PACKAGE_DESCRIPTION_SUMMARY GET "${manifest}" description)
string(REPLACE "_" "-" CPACK_PACKAGE_NAME "tenon-plugin-acme")
set(CPACK_PACKAGE_CONTACT "The acme backend's maintainers")
set(CPACK_GENERATOR DEB)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "tenon (>= ${TenonPluginSDK_VERSION}), libc6, libstdc++6")
include(CPack)
