"""Runs a whole CUDA program, built by nvcc, in its own process, with the emulator in place of a GPU."""
