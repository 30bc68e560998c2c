"""Learn and inspect how CUTLASS-style GEMM kernels move data, with or without a GPU."""

from cutlass_nb.errors import CompileError, Error, LaunchError
from cutlass_nb.runtime import Kernel

__all__ = ["CompileError", "Error", "Kernel", "LaunchError"]
