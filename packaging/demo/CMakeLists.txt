add_executable(tenon_demo classify.cpp)
target_link_libraries(tenon_demo PRIVATE Tenon::tenon)
set_target_properties(tenon_demo PROPERTIES OUTPUT_NAME tenon-demo)

add_executable(tenon_generate generate.cpp)
target_link_libraries(tenon_generate PRIVATE Tenon::tenon)
set_target_properties(tenon_generate PROPERTIES OUTPUT_NAME tenon-generate)
