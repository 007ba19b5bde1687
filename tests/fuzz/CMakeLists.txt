# libFuzzer targets. `./build.sh fuzz` builds them with the fuzz preset, and runs them.
if(NOT TENON_FUZZ)
  # Only compiled, so that they keep up with the readers.
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(tenon_fuzz_sources OBJECT ${sources})
  set_target_properties(tenon_fuzz_sources PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(tenon_fuzz_sources PRIVATE tenon_server)
  return()
endif()

set(CMAKE_UNITY_BUILD OFF)

# Coverage of the mutator would only distract the fuzzer.
set_source_files_properties(wire_tree.cpp wire_mutator.cpp PROPERTIES
  COMPILE_OPTIONS "-O2;-fno-sanitize=all")
foreach(part IN ITEMS planning running wire_mutator wire_tree)
  add_library(fuzz_part_${part} OBJECT ${part}.cpp)
  target_link_libraries(fuzz_part_${part} PRIVATE tenon_internal_headers)
endforeach()
target_link_options(fuzz_part_running INTERFACE LINKER:--wrap=_ZnwmSt11align_val_t)

add_executable(fuzz_seeds seeds.cpp)
target_link_libraries(fuzz_seeds PRIVATE tenon_internal fuzz_part_wire_tree)
add_custom_target(fuzzers DEPENDS fuzz_seeds tenon_worker tenon_portable tenon_onednn)

# add_fuzzer(<name> [<part>...])
function(add_fuzzer name)
  list(TRANSFORM ARGN PREPEND fuzz_part_ OUTPUT_VARIABLE parts)
  add_executable(fuzz_${name} ${name}_fuzzer.cpp)
  target_link_libraries(fuzz_${name} PRIVATE tenon_internal ${parts})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

add_fuzzer(onnx planning wire_mutator wire_tree)
add_fuzzer(kernels running wire_mutator wire_tree)
add_fuzzer(program planning running)
add_fuzzer(npy)
add_fuzzer(manifest)
add_fuzzer(config)
add_fuzzer(request)
target_link_libraries(fuzz_request PRIVATE tenon_server)
