"""Activations, quantised to fp8 by row or by block."""
