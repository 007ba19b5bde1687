tenon_add_tests(store LABELS host DEPENDS tenon_cli tenon_portable fixture_npu fixture_packer
  fixture_mimic)
