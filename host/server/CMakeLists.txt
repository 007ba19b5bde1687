# `tenon serve`. Only the command links it, so libtenon holds no HTTP code.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tenon_server STATIC ${sources})
target_include_directories(tenon_server PUBLIC ..)
target_link_libraries(tenon_server PUBLIC tenon_internal)
