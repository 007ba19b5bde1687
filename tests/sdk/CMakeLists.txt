# Built with nothing of today's SDK.
add_library(frozen MODULE abi1/frozen.c)
target_include_directories(frozen PRIVATE abi1)
set_target_properties(frozen PROPERTIES
  C_STANDARD 99 C_EXTENSIONS OFF LIBRARY_OUTPUT_DIRECTORY "${TENON_FIXTURE_DIR}/frozen")
configure_file(abi1/frozen.json "${TENON_FIXTURE_DIR}/frozen/frozen.json" COPYONLY)

set(sdk "${PROJECT_SOURCE_DIR}/plugin_sdk")
tenon_add_plugin(example_acme NO_INSTALL OUTPUT_DIRECTORY "${TENON_FIXTURE_DIR}/acme"
  MANIFEST "${sdk}/template/acme.json" SOURCES "${sdk}/template/acme.cpp")
tenon_add_plugin(example_softclip NO_INSTALL OUTPUT_DIRECTORY "${TENON_FIXTURE_DIR}/softclip"
  MANIFEST "${sdk}/examples/softclip/softclip.json" SOURCES "${sdk}/examples/softclip/softclip.c")
set_target_properties(example_softclip PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(example_softclip PRIVATE -pedantic)
target_link_libraries(example_softclip PRIVATE m)
file(GLOB conv_sources "${sdk}/examples/conv/*.cpp")
tenon_add_plugin(example_conv NO_INSTALL OUTPUT_DIRECTORY "${TENON_FIXTURE_DIR}/conv"
  MANIFEST "${sdk}/examples/conv/conv.json" SOURCES ${conv_sources})
target_compile_options(example_conv PRIVATE -O2)

tenon_add_tests(sdk DEPENDS frozen example_acme example_conv example_softclip tenon_cli
  tenon_portable)

# add_layout(<name> <include folder>) defines <name>_layout() from that folder's header.
function(add_layout name folder)
  add_library(${name}_layout OBJECT layout.cpp)
  target_include_directories(${name}_layout PRIVATE "${folder}")
  target_compile_definitions(${name}_layout PRIVATE LAYOUT_FUNCTION=${name}_layout)
  target_link_libraries(sdk_tests PRIVATE ${name}_layout)
endfunction()
add_layout(frozen abi1)
add_layout(current "${sdk}/include")

# The frozen header with one append and three breaks, to show that the comparison tells them apart.
file(READ abi1/tenon/plugin_abi.h header)
string(REPLACE "} TenonTensor;" "  int64_t appended;\n} TenonTensor;" header "${header}")
string(REPLACE "  double tolerance;" "  int64_t inserted;\n  double tolerance;" header "${header}")
string(REPLACE "  int64_t int_value;" "  uint64_t int_value;" header "${header}")
string(REPLACE "TENON_DEVICE_LOST = 7" "TENON_DEVICE_LOST = 8" header "${header}")
file(GENERATE OUTPUT generated/tenon/plugin_abi.h CONTENT "${header}")
add_layout(edited "${CMAKE_CURRENT_BINARY_DIR}/generated")
