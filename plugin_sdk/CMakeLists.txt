add_library(tenon_plugin_sdk INTERFACE)
add_library(Tenon::PluginSDK ALIAS tenon_plugin_sdk)
target_include_directories(tenon_plugin_sdk INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

include(cmake/TenonAddPlugin.cmake)
