"""The configuration of cuda/interleaved_sm90.cu."""

from dataclasses import dataclass
from typing import Self

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware.chips import HOPPER
from cutlass_nb.kernels.configuration import Call
from cutlass_nb.kernels.interleaved import InterleavedFamily
from cutlass_nb.kernels.packed import Packed
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.runtime.device import Device

_TILE_M, _TILE_K, _THREADS = 128, 128, 384
_WIDTHS = (256, 128, 64)
_LOG_BAND = 4  # 132 tiles of 128×256, in bands of 16, cover a square


@dataclass(frozen=True)
class InterleavedSm90(InterleavedFamily):
    """The interleaved int8 GEMM on Hopper's `wgmma`, in tiles of 128 × `tile_n`."""

    name = "interleaved_sm90"
    element = dtypes.INT8
    elements = (element,)

    tile_n: int = 256

    def __post_init__(self) -> None:
        if self.tile_n not in _WIDTHS or isinstance(self.tile_n, float):
            raise Error(f"tile_n must be one of {_WIDTHS}, not {self.tile_n!r}.")

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        """The width that finishes first, if a tile takes as long as the lines of A and B that it reads."""

        def time(kernel: Self) -> int:
            return ceil_div(kernel._tiles(problem), device.multiprocessors) * (_TILE_M + kernel.tile_n)

        return min(map(cls, _WIDTHS), key=time)

    @property
    def tile(self) -> tuple[int, int, int]:
        return (_TILE_M, self.tile_n, _TILE_K)

    @property
    def stages(self) -> int:
        """As many as shared memory holds."""
        return HOPPER.shared_bytes // self._stage_bytes

    @property
    def _stage_bytes(self) -> int:
        return (_TILE_M + self.tile_n) * _TILE_K + 16  # with its two mbarriers

    def _tiles(self, problem: Problem) -> int:
        return ceil_div(problem.m, _TILE_M) * ceil_div(problem.n, self.tile_n)

    def check(self, problem: Problem, backend: str, device: Device) -> None:
        super().check(problem, backend, device)
        if backend != "gpu" or device.arch != HOPPER:
            where = f"this GPU is {device.arch}" if backend == "gpu" else "the emulator does not run wgmma"
            raise Error(f"{self.name} needs a Hopper GPU, and {where}. kernel='interleaved' gives the same result.")

    def macros(self, problem: Problem) -> dict[str, object]:
        return {**super().macros(problem), "TILE_N": self.tile_n, "STAGES": self.stages}

    def call(self, problem: Problem, device: Device, a: Packed, b: Packed, c: Packed | None, d: Packed) -> Call:
        blocks = min(self._tiles(problem), device.multiprocessors)
        return Call((blocks,), _THREADS, self._arguments(problem, _LOG_BAND, a, b, c, d), self.stages * self._stage_bytes)
