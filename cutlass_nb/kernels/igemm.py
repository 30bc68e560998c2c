"""The configuration of cuda/igemm.cu."""

from dataclasses import dataclass
from typing import Any, Self

from cutlass_nb import dtypes
from cutlass_nb.hardware import chips
from cutlass_nb.kernels.lines import VECTOR_BYTES
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.kernels.tiled import TiledGemm
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import GemmShape


@dataclass(frozen=True, kw_only=True)
class Igemm(TiledGemm):
    """int8 on `dp4a`, with the epilogue of CUTLASS 1.x's IGEMM."""

    name = "igemm"
    elements = (dtypes.INT8,)
    element_accumulator = dtypes.INT32

    threadblock: Any = (128, 128, 64)

    def _usual_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return min(tile.m, 64), min(tile.n, 64), tile.k

    def _check_rules(self) -> None:
        self._require(32 <= self.threadblock.k <= 128, "K must be from 32 to 128")
        self._require_registers(self.warp.m * self.warp.n // 32)

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        return cls()

    def _needs_k_major(self, problem: Problem) -> bool:
        return True

    def shared_bytes(self, problem: Problem) -> int:
        m, n, k = self.threadblock
        return max(2 * (m + n) * (k + VECTOR_BYTES // 4), 4 * (m // self.warp.m * 4 * n + 32))

    def macros(self, problem: Problem) -> dict[str, object]:
        return {
            **super().macros(problem),
            "SKEW": 16,
            "ACCESS": min(4, self.threadblock.n // 32) if problem.element_d == dtypes.INT8 else 1,
            "SHARED_BYTES": self.shared_bytes(problem),
            "BLOCKS_PER_SM": max(1, 2**15 // (self.threadblock.m * self.threadblock.n)),
        }
