# Apart from the other tests, and from the sanitizers, because it replaces operator new.
tenon_add_tests(memory DEPENDS tenon_portable fixture_echo_c)
