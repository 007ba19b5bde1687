# A toolchain file for 64-bit Arm Linux, with Debian's g++-aarch64-linux-gnu:
#
#   cmake -S . -B build-arm --toolchain "$(tenon plugin sdk-dir)/lib/cmake/TenonPluginSDK/aarch64-linux-gnu.cmake"
#
# A plugin needs nothing else. For other libraries, set CMAKE_SYSROOT to a folder that holds them.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
# The SDK is headers alone, so the build machine's serves.
set(TenonPluginSDK_DIR "${CMAKE_CURRENT_LIST_DIR}" CACHE PATH "")

if(CMAKE_SYSROOT)
  set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
  set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L "${CMAKE_SYSROOT}")
else()
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
endif()
