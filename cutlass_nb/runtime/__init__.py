"""Compiles CUDA C++ with NVRTC and runs it on a GPU or in the emulator."""

from cutlass_nb.runtime.kernel import Kernel

__all__ = ["Kernel"]
