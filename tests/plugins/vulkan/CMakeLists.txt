find_library(TENON_VULKAN_LOADER NAMES libvulkan.so.1)
if(NOT TARGET tenon_vulkan OR NOT TARGET tenon_portable OR NOT TENON_VULKAN_LOADER)
  message(STATUS "Skipping the vulkan backend's tests: they need it, portable and a Vulkan loader")
  return()
endif()

# Named as the loader is, so that the plugin's dlopen finds it in any process that has it loaded.
add_library(vulkan_stand_in SHARED stand_in.cpp stand_in_memory.cpp stand_in_pipelines.cpp)
set_target_properties(vulkan_stand_in PROPERTIES OUTPUT_NAME vulkan SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY "${TENON_FIXTURE_DIR}/vulkan_stand_in")
target_include_directories(vulkan_stand_in SYSTEM PRIVATE "${TENON_VULKAN_INCLUDE_DIR}")
target_compile_definitions(vulkan_stand_in PRIVATE REAL_LOADER="${TENON_VULKAN_LOADER}")
target_compile_features(vulkan_stand_in PRIVATE cxx_std_20)
target_link_libraries(vulkan_stand_in PRIVATE ${CMAKE_DL_LIBS})

tenon_add_tests(vulkan DEPENDS tenon_vulkan tenon_portable tenon_cli)
target_link_libraries(vulkan_tests PRIVATE vulkan_stand_in)
target_compile_definitions(vulkan_tests PRIVATE ONNX_NODE_TESTS="${TENON_ONNX_TESTS}"
  FIELD_CASES="${TENON_FIELD_CASES}")
if(TARGET tenon_onednn)
  add_dependencies(vulkan_tests tenon_onednn)
  target_compile_definitions(vulkan_tests PRIVATE WITH_ONEDNN)
endif()
