"""Quantised weights, from a checkpoint's tensors to what the kernels read."""
