tenon_add_tests(conformance DEPENDS tenon_cli tenon_portable)
set(TENON_FIELD_CASES "" CACHE PATH "A folder of cases in ONNX's test layout that must all pass")
target_compile_definitions(conformance_tests PRIVATE
  TENON_ONNX_TESTS="${TENON_ONNX_TESTS}" TENON_FIELD_CASES="${TENON_FIELD_CASES}")

# It tries every backend that is built.
foreach(plugin IN ITEMS tenon_portable_v3 tenon_onednn tenon_vulkan)
  if(TARGET ${plugin})
    add_dependencies(conformance_tests ${plugin})
  endif()
endforeach()
