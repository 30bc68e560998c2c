"""The configuration of cuda/igemm.cu."""

from dataclasses import dataclass
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.kernels.aligned import VECTOR_BYTES
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.kernels.tiled import TiledGemm
from cutlass_nb.tiling.igemm_epilogue import LANES, RUN, IgemmEpilogueTraits
from cutlass_nb.tiling.threadblock_swizzles import GemmShape

_STAGES = 3


@dataclass(frozen=True, kw_only=True)
class Igemm(TiledGemm):
    """int8 on `dp4a`, with the epilogue of CUTLASS 1.x's IGEMM. With a `skew` of 0, that has bank conflicts."""

    name = "igemm"
    elements = (dtypes.INT8,)
    element_accumulator = dtypes.INT32

    threadblock: Any = (64, 128, 64)
    skew: int = 16

    def _usual_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return min(tile.m, 32), min(tile.n, 64), tile.k

    def _check_rules(self) -> None:
        self._require(32 <= self.threadblock.k <= 128, "K must be from 32 to 128")
        self._require(self.warp.m >= 16 and self.warp.n >= 32, "a warp must take at least 16×32")
        self._require_registers(self.warp.m * self.warp.n // LANES.count)
        self._set(skew=self.epilogue().skew)

    def epilogue(self, dtype: Any = "int8") -> IgemmEpilogueTraits:
        """Where this kernel's sums go on their way to a D of `dtype`."""
        accumulators = (self.warp.m // LANES.row, self.warp.n // LANES.column)
        return IgemmEpilogueTraits(self.threadblock[:2], accumulators, dtype, self.skew)

    def _needs_k_major(self, problem: Problem) -> bool:
        return True

    def shared_bytes(self, problem: Problem) -> int:
        m, n, k = self.threadblock
        stage = (m + n) * k + (m + n) // RUN * VECTOR_BYTES
        return max(_STAGES * stage, self.epilogue().shared_bytes)

    def macros(self, problem: Problem) -> dict[str, object]:
        return {
            **super().macros(problem),
            "SKEW": self.skew,
            "ACCESS": self.epilogue(problem.element_d).elements_per_access,
            "SHARED_BYTES": self.shared_bytes(problem),
        }
