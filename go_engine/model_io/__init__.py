"""Model storage: the model file, ONNX export and quantization, and Leela Zero weights."""
