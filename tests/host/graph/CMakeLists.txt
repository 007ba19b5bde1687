tenon_add_tests(graph LABELS host DEPENDS tenon_portable)
target_sources(graph_tests PRIVATE examples.cpp notation.cpp)
