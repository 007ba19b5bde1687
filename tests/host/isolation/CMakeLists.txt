tenon_add_tests(isolation LABELS host DEPENDS tenon_cli tenon_portable trial_fixtures)
