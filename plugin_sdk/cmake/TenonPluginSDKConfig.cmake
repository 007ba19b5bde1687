# Gives the target Tenon::PluginSDK and the function tenon_add_plugin().
include("${CMAKE_CURRENT_LIST_DIR}/TenonPluginSDKTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TenonAddPlugin.cmake")
