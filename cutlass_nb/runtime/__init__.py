"""Compiles CUDA C++ with NVRTC and runs it on a GPU or in the emulator."""

from cutlass_nb.runtime.cpp_layouts import from_cpp
from cutlass_nb.runtime.cutlass import cutlass_options
from cutlass_nb.runtime.kernel import Kernel

__all__ = ["Kernel", "cutlass_options", "from_cpp"]
