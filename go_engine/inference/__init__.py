"""Inference backends: ONNX Runtime, torch, CUDA graphs and Arm kernels."""
