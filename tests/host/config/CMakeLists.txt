tenon_add_tests(config LABELS host DEPENDS fixture_echo tenon_portable tenon_cli)
