# What bench.py drives Tenon through.
add_library(tenon_speed_runner MODULE runner.cpp)
target_link_libraries(tenon_speed_runner PRIVATE Tenon::tenon)
target_compile_options(tenon_speed_runner PRIVATE -O2)
foreach(needed IN ITEMS tenon_cli tenon_portable tenon_onednn)
  if(TARGET ${needed})
    add_dependencies(tenon_speed_runner ${needed})
  endif()
endforeach()
