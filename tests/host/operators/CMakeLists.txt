tenon_add_tests(operators LABELS host DEPENDS tenon_portable)
target_sources(operators_tests PRIVATE examples.cpp notation.cpp)
