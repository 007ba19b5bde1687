tenon_add_tests(rewrites LABELS host DEPENDS tenon_portable)
