"""Turns layouts, tilings, kernels and profiles into scenes, with NumPy only."""
