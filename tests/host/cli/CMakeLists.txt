tenon_add_tests(cli LABELS host DEPENDS tenon_cli tenon_portable fixture_mimic)
