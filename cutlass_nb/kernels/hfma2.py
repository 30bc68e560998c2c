"""The configuration of cuda/hfma2.cu."""

from dataclasses import dataclass
from typing import Any, Self

from cutlass_nb import dtypes
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.kernels.half_mma import FORMS
from cutlass_nb.kernels.lines import VECTOR_BYTES
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.kernels.tiled import TiledGemm
from cutlass_nb.layout.base import round_up
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import GemmShape


@dataclass(frozen=True, kw_only=True)
class Hgemm(TiledGemm):
    """fp16 on HFMA2, without tensor cores. The sums are fp16 too, so a long K loses accuracy."""

    name = "hfma2"
    elements = (dtypes.FLOAT16,)
    element_accumulator = dtypes.FLOAT16

    threadblock: Any = (128, 256, 16)
    form: str = "doubled"

    @property
    def _sums_per_register(self) -> int:
        return 1 if self.form in ("inner", "scalar") else 2

    def _usual_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return (min(tile.m, 64), min(tile.n, 64 * self._sums_per_register), tile.k)

    def _check_rules(self) -> None:
        self._require(self.form in FORMS, f"form must be one of {FORMS}, not {self.form!r}")
        self._require(self.warp.m >= 8 and self.warp.n >= 16, "a warp must take at least 8×16, which is 2×2 a thread")
        self._require(8 <= self.threadblock.k <= 32, "a tile's K must be 8, 16 or 32")
        self._require(max(self.threadblock) <= 4 * self.threads, "the threads must cover a line of a tile in one pass")
        self._require_registers(self.warp.m * self.warp.n // WARP_SIZE // self._sums_per_register)

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        return cls()

    def _needs_k_major(self, problem: Problem) -> bool:
        return self.form == "inner"

    def shared_bytes(self, problem: Problem) -> int:
        m, n, k = self.threadblock
        steps, vectors = k // 2 if self.form == "inner" else k, k // 8
        cell_bytes = {"inner": (4, 4), "doubled": (4, 2)}.get(self.form, (2, 2))
        return 2 * sum(
            steps * size * cell + k_major * vectors * round_up(WARP_SIZE // vectors * cell, VECTOR_BYTES)
            for size, cell, k_major in zip((m, n), cell_bytes, self._k_major(problem), strict=True)
        )

    def macros(self, problem: Problem) -> dict[str, object]:
        return {**super().macros(problem), "FORM": f"k{self.form.title()}"}
