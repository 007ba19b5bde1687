cmake_minimum_required(VERSION 3.25)
project(tenon_acme LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(TenonPluginSDK REQUIRED)

# Add BUNDLE <library>... to link private libraries and ship them beside the plugin.
tenon_add_plugin(acme_plugin MANIFEST acme.json SOURCES acme.cpp)
