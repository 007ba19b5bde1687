tenon_add_tests(runtime LABELS host concurrency
  DEPENDS tenon_portable fixture_echo fixture_echo_c)
