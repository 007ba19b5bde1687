# Gives the target Tenon::PluginSDK, and tenon_add_plugin() and tenon_list_families().
include("${CMAKE_CURRENT_LIST_DIR}/TenonPluginSDKTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TenonAddPlugin.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TenonListFamilies.cmake")
