"""Bfloat16 training on Arm CPUs, where torch has no fast kernels for convolution gradients."""
