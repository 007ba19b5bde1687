tenon_add_tests(load LABELS host concurrency DEPENDS tenon_portable trial_fixtures)
