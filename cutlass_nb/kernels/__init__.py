"""The GEMM kernels: a frozen configuration class for each family."""

from typing import TYPE_CHECKING

from cutlass_nb.namespaces import import_on_demand

if TYPE_CHECKING:
    from cutlass_nb.kernels.binary import BinaryGemm
    from cutlass_nb.kernels.choice import names
    from cutlass_nb.kernels.default_gemm import DefaultGemm
    from cutlass_nb.kernels.excerpts import excerpt
    from cutlass_nb.kernels.half_mma import HalfMma
    from cutlass_nb.kernels.hfma2 import Hgemm
    from cutlass_nb.kernels.igemm import Igemm
    from cutlass_nb.kernels.interleaved_sm90 import InterleavedSm90
    from cutlass_nb.kernels.mma import MmaGemm
    from cutlass_nb.kernels.packed import reorder_column
    from cutlass_nb.kernels.sgemm import Sgemm
    from cutlass_nb.kernels.volta import VoltaGemm
    from cutlass_nb.kernels.wgmma import WgmmaGemm

import_on_demand(__name__)

__all__ = [
    "BinaryGemm",
    "DefaultGemm",
    "HalfMma",
    "Hgemm",
    "Igemm",
    "InterleavedSm90",
    "MmaGemm",
    "Sgemm",
    "VoltaGemm",
    "WgmmaGemm",
    "excerpt",
    "names",
    "reorder_column",
]
