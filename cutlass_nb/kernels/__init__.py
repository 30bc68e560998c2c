"""The GEMM kernels: a frozen configuration class for each family."""

from cutlass_nb.kernels.choice import names
from cutlass_nb.kernels.default_gemm import DefaultGemm
from cutlass_nb.kernels.interleaved_sm90 import InterleavedSm90
from cutlass_nb.kernels.mma import MmaGemm
from cutlass_nb.kernels.packed import reorder_column

__all__ = [
    "DefaultGemm",
    "InterleavedSm90",
    "MmaGemm",
    "names",
    "reorder_column",
]
