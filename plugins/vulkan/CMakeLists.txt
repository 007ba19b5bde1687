# Only the headers are needed to build: the loader is opened at run time.
find_path(TENON_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS "$ENV{VULKAN_SDK}/include")
find_program(TENON_GLSLC glslc HINTS "$ENV{VULKAN_SDK}/bin")
if(NOT TENON_VULKAN_INCLUDE_DIR OR NOT TENON_GLSLC)
  message(STATUS "Skipping the vulkan backend: it needs Vulkan's headers (libvulkan-dev) and glslc")
  return()
endif()

set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
file(GLOB shader_includes CONFIGURE_DEPENDS shaders/*.glsl shaders/*.h)
file(GLOB shaders CONFIGURE_DEPENDS shaders/*.comp)
set(spirv_files)
# embed_shader(<kernel> <source> [<glslc's flag>...])
macro(embed_shader kernel source)
  set(spirv "${generated}/${kernel}.inc")
  add_custom_command(OUTPUT "${spirv}" DEPENDS "${source}" ${shader_includes} VERBATIM
    COMMAND "${TENON_GLSLC}" --target-env=vulkan1.1 -Werror -mfmt=num ${ARGN} "${source}"
      -o "${spirv}")
  list(APPEND spirv_files "${spirv}")
endmacro()
foreach(shader IN LISTS shaders)
  cmake_path(GET shader STEM stem)
  embed_shader(${stem} "${shader}")
  # A module of its own, since a device without shuffles cannot load one that mentions them.
  if(stem MATCHES "product$")
    embed_shader(shuffled_${stem} "${shader}" -DSHUFFLES)
  endif()
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
tenon_add_plugin(tenon_vulkan MANIFEST ${PROJECT_SOURCE_DIR}/manifests/vulkan.json
  OUTPUT_DIRECTORY ${TENON_PLUGIN_OUTPUT_DIR} SOURCES ${sources} ${spirv_files})
target_include_directories(tenon_vulkan PRIVATE . "${generated}")
target_include_directories(tenon_vulkan SYSTEM PRIVATE "${TENON_VULKAN_INCLUDE_DIR}")
target_compile_definitions(tenon_vulkan PRIVATE VK_NO_PROTOTYPES)
target_link_libraries(tenon_vulkan PRIVATE ${CMAKE_DL_LIBS})
