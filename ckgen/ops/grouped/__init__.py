"""Grouped GEMM: the public functions, and the checks of their arguments."""
