cmake_minimum_required(VERSION 3.25)
project(tenon_softclip LANGUAGES C)

find_package(TenonPluginSDK REQUIRED)

tenon_add_plugin(softclip_plugin MANIFEST softclip.json SOURCES softclip.c)
set_target_properties(softclip_plugin PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(softclip_plugin PRIVATE m)
