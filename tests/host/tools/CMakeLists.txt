tenon_add_tests(tools LABELS host)
