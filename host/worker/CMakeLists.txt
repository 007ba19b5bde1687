file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tenon_worker ${sources})
target_link_libraries(tenon_worker PRIVATE tenon_internal)
set_target_properties(tenon_worker PROPERTIES
  OUTPUT_NAME tenon-worker RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tenon")
target_link_options(tenon_worker PRIVATE LINKER:--as-needed)
# With no shared C++ library in the process, a plugin may bring whichever one it needs. The
# sanitizers' runtimes cannot do without the system's.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_options(tenon_worker PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
endif()
add_dependencies(tenon tenon_worker)
