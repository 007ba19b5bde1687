# CPack: one relocatable archive of everything, and a Debian package for each component.
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_NAME tenon)
set(CPACK_PACKAGE_CONTACT "Tenon maintainers" CACHE STRING "The packages' Maintainer field")
set(CPACK_PACKAGE_FILE_NAME "tenon-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
# Dependencies on shared libraries are read from the binaries.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_HOST_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_COMPONENTS_ALL "")
if(CMAKE_SYSROOT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS "${CMAKE_SYSROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}"
    "${CMAKE_SYSROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}" "${CMAKE_SYSROOT}/lib")
endif()

# add_package(<component> <name> <description> [<more dependencies>])
macro(add_package component name description)
  string(TOUPPER ${component} upper)
  list(APPEND CPACK_COMPONENTS_ALL ${component})
  set(CPACK_DEBIAN_${upper}_PACKAGE_NAME ${name})
  set(CPACK_DEBIAN_${upper}_DESCRIPTION "${description}")
  set(CPACK_DEBIAN_${upper}_PACKAGE_DEPENDS "${ARGN}")
endmacro()

# A plugin speaks ABI 1, and so works with this host and every later one.
set(any_host "tenon (>= ${PROJECT_VERSION})")
add_package(host tenon "The command, libtenon and the worker.")
add_package(dev tenon-dev "Headers, and CMake and pkg-config files, for applications."
  "tenon (= ${PROJECT_VERSION})")
add_package(sdk tenon-plugin-sdk "Headers and CMake functions for writing a backend." binutils)
if(TARGET tenon_portable)
  add_package(portable tenon-plugin-portable "The fallback backend, for any CPU." "${any_host}")
  set(CPACK_DEBIAN_HOST_PACKAGE_RECOMMENDS tenon-plugin-portable)
endif()
if(TARGET tenon_onednn)
  add_package(onednn tenon-plugin-onednn "The tuned CPU backend." "${any_host}")
endif()
if(TARGET tenon_vulkan)
  # The loader is opened at run time, so no binary shows the need for it.
  add_package(vulkan tenon-plugin-vulkan "The GPU backend." "${any_host}, libvulkan1")
endif()
if(TARGET tenon_openvino)
  add_package(openvino tenon-plugin-openvino "The backend for Intel's OpenVINO." "${any_host}")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS "${TENON_OPENVINO_RUNTIME_DIR}")
endif()
if(TARGET tenon_onnxruntime)
  add_package(onnxruntime tenon-plugin-onnxruntime
    "The backend for ONNX Runtime and its execution providers." "${any_host}")
endif()
if(TARGET tenon_provider)
  add_package(provider tenon-onnxruntime-provider "Tenon as an execution provider of ONNX Runtime."
    "tenon (= ${PROJECT_VERSION})")
  list(APPEND CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS "${PROJECT_BINARY_DIR}/lib")
endif()

include(CPack)
