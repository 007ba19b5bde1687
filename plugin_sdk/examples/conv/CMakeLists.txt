cmake_minimum_required(VERSION 3.25)
project(tenon_conv LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(TenonPluginSDK REQUIRED)

tenon_add_plugin(conv_plugin MANIFEST conv.json SOURCES backend.cpp compiler.cpp runtime.cpp)
