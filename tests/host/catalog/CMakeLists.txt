tenon_add_tests(catalog LABELS host DEPENDS tenon tenon_cli tenon_portable trial_fixtures)
