"""Specs of the kernel that quantises activations."""
