"""ONNX Runtime's inference API, on top of Tenon's own."""
