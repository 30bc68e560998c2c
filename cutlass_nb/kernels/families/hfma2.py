"""The configuration of cuda/hfma2.cu."""

from dataclasses import dataclass
from typing import Any, Self

from cutlass_nb import dtypes
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.kernels.half_mma import FORMS
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.kernels.tiled import TiledGemm
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import GemmShape


@dataclass(frozen=True, kw_only=True)
class Hgemm(TiledGemm):
    """fp16 on HFMA2, without tensor cores. The sums are fp16 too, so a long K loses accuracy.

    `form` is that of each thread's `HalfMma`: "outer", "inner" or "scalar" as in CUTLASS, or "diagonal", which gives
    the bits of "outer" faster. With no `threadblock`, it is the largest whose sums fit in registers.
    """

    name = "hfma2"
    elements = (dtypes.FLOAT16,)
    element_accumulator = dtypes.FLOAT16

    threadblock: Any = None
    form: str = "diagonal"

    def _usual_threadblock(self) -> tuple[int, int, int]:
        return (128 * self._sums_per_register, 256, 16)

    @property
    def _sums_per_register(self) -> int:
        return 1 if self.form in ("inner", "scalar") else 2

    def _usual_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        """A quarter of the tile, within the least and the most that a warp can take."""
        m, n = min(max(tile.m // 2, 8), 64), min(max(tile.n // 2, 16), 64 * self._sums_per_register)
        return min(m, tile.m), min(n, tile.n), tile.k

    def _check_rules(self) -> None:
        self._require(self.form in FORMS, f"form must be one of {FORMS}, not {self.form!r}")
        self._require(self.warp.m >= 8 and self.warp.n >= 16, "a warp must take at least 8×16, which is 2×2 a thread")
        self._require(8 <= self.threadblock.k <= 32, "a tile's K must be 8, 16 or 32")
        self._require(max(self.threadblock) <= 8 * self.threads, "the threads must cover a line of a tile in one pass")
        self._require_registers(self.warp.m * self.warp.n // WARP_SIZE // self._sums_per_register)

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        """The largest square tile that leaves few multiprocessors idle. At 256, checks of the edges would spill."""
        ragged = problem.m % 256 or problem.n % 256 or problem.k % 16
        for side in (128, 64) if ragged else (256, 128, 64):
            if problem.count * ceil_div(problem.m, side) * ceil_div(problem.n, side) >= 0.85 * device.multiprocessors:
                break
        return cls(threadblock=(side, side, 16))

    def _needs_k_major(self, problem: Problem) -> bool:
        return self.form == "inner"

    def shared_bytes(self, problem: Problem) -> int:
        """Two stages. The gaps in an operand that is stored along K come to one cell for each lane."""
        m, n, k = self.threadblock
        cell_bytes = 4 if self.form == "inner" else 2
        return 2 * (2 * (m + n) * k + sum(self._k_major(problem)) * WARP_SIZE * cell_bytes)

    def macros(self, problem: Problem) -> dict[str, object]:
        return {**super().macros(problem), "FORM": f"k{self.form.title()}"}
