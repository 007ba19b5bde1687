tenon_add_tests(device LABELS host DEPENDS tenon_cli tenon_portable fixture_card)
