"""What libraries use of ONNX Runtime's tools, for when the real package is not installed."""
