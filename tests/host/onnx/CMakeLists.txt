tenon_add_tests(onnx LABELS host DEPENDS tenon_portable)
