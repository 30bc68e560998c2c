"""The configuration of cuda/volta.cu."""

from dataclasses import dataclass
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.kernels.tiled import TiledGemm
from cutlass_nb.tiling.threadblock_swizzles import GemmShape


@dataclass(frozen=True, kw_only=True)
class VoltaGemm(TiledGemm):
    """fp16 on Volta's `mma.sync.m8n8k4`, through its Congruous, BCongruous and Crosswise layouts.

    Turing's tensor cores still have the instruction. Later chips, Hopper included, run it as ordinary arithmetic.
    """

    name = "volta"
    elements = (dtypes.FLOAT16,)

    threadblock: Any = (128, 128, 32)

    def _usual_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return (min(tile.m, 64), 32, tile.k)

    def _check_rules(self) -> None:
        m, n, k = self.threadblock
        self._require(k == 32, "K must be 32, for which Crosswise is made")
        self._require(min(m, n) >= 64, "M and N must be at least 64, which the Congruous layouts permute at a time")
        self._require(min(self.warp) >= 32, "a warp must take at least 32×32")
        self._require_registers(self.warp.m * self.warp.n // 32)

    def shared_bytes(self, problem: Problem) -> int:
        m, n, k = self.threadblock
        return 2 * (m + n) * k * dtypes.FLOAT16.itemsize
