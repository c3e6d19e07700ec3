"""Numba and Triton loops, on plain arrays."""
