cmake_minimum_required(VERSION 3.25)
project(tenon_wrapper LANGUAGES CXX)

find_package(TenonPluginSDK REQUIRED)
find_path(RUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime REQUIRED)
find_library(RUNTIME_LIBRARY onnxruntime REQUIRED)

tenon_add_plugin(wrapper_plugin MANIFEST wrapper.json SOURCES wrapper.cpp BUNDLE ${RUNTIME_LIBRARY})
target_include_directories(wrapper_plugin SYSTEM PRIVATE ${RUNTIME_INCLUDE_DIR})
