add_library(tenon_plugin_sdk INTERFACE)
add_library(Tenon::PluginSDK ALIAS tenon_plugin_sdk)
set_target_properties(tenon_plugin_sdk PROPERTIES EXPORT_NAME PluginSDK)
target_include_directories(tenon_plugin_sdk INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")

include(cmake/TenonAddPlugin.cmake)
include(cmake/TenonListFamilies.cmake)

# find_package(TenonPluginSDK) works on an installation, and on a build folder too.
set(package lib/cmake/TenonPluginSDK)
include(CMakePackageConfigHelpers)
write_basic_package_version_file("${PROJECT_BINARY_DIR}/${package}/TenonPluginSDKConfigVersion.cmake"
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
file(GLOB modules CONFIGURE_DEPENDS cmake/*)
foreach(module IN LISTS modules)
  configure_file("${module}" "${PROJECT_BINARY_DIR}/${package}/" COPYONLY)
endforeach()

install(TARGETS tenon_plugin_sdk EXPORT TenonPluginSDKTargets)
export(EXPORT TenonPluginSDKTargets NAMESPACE Tenon::
  FILE "${PROJECT_BINARY_DIR}/${package}/TenonPluginSDKTargets.cmake")
install(EXPORT TenonPluginSDKTargets NAMESPACE Tenon:: DESTINATION ${package} COMPONENT sdk)
install(FILES ${modules} "${PROJECT_BINARY_DIR}/${package}/TenonPluginSDKConfigVersion.cmake"
  DESTINATION ${package} COMPONENT sdk)
install(DIRECTORY include/ DESTINATION include COMPONENT sdk)
install(DIRECTORY examples DESTINATION share/tenon COMPONENT sdk)
