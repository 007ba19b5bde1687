tenon_add_tests(conformance DEPENDS tenon_cli tenon_portable)
target_compile_definitions(conformance_tests PRIVATE TENON_ONNX_TESTS="${TENON_ONNX_TESTS}")

# It tries every backend that is built.
foreach(plugin IN ITEMS tenon_portable_v3 tenon_onednn tenon_vulkan)
  if(TARGET ${plugin})
    add_dependencies(conformance_tests ${plugin})
  endif()
endforeach()
