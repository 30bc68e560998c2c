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
from cutlass_nb.layout.base import ceil_div, integers, round_up
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.device import Device
from cutlass_nb.runtime.tensor_map import TENSOR_MAP_BYTES, encode_tensor_map

_TILE_M, _TILE_K, _THREADS = 128, 128, 384
_WIDTHS = (256, 128, 64)
_BAND = 16  # 128 tiles of 128×256, in bands of so many, cover a square


@dataclass(frozen=True)
class InterleavedSm90(InterleavedFamily):
    """The interleaved int8 GEMM on Hopper's `wgmma`, in tiles of 128 × `tile_n`.

    `cluster` blocks, one above the other, share each tile of B.
    """

    name = "interleaved_sm90"
    element = dtypes.INT8
    elements = (element,)

    tile_n: int = 256
    cluster: int = 2

    def __post_init__(self) -> None:
        tile_n, cluster = integers("tile_n and cluster", (self.tile_n, self.cluster), 2)
        if tile_n not in _WIDTHS or cluster not in (1, 2):
            raise Error(f"tile_n must be one of {_WIDTHS} and cluster 1 or 2, not {tile_n} and {cluster}.")

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        """The width that finishes first, if a tile takes as long as the lines of A and B that it reads."""

        def time(kernel: Self) -> int:
            return ceil_div(kernel._tiles(problem), device.multiprocessors) * (_TILE_M + kernel.tile_n)

        return min((cls(width, cluster=1 + (problem.m > _TILE_M)) for width in _WIDTHS), key=time)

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
        return round_up(ceil_div(problem.m, _TILE_M), self.cluster) * ceil_div(problem.n, self.tile_n)

    def check(self, problem: Problem, backend: str, device: Device) -> None:
        super().check(problem, backend, device)
        if backend != "gpu" or device.arch != HOPPER:
            where = f"this GPU is {device.arch}" if backend == "gpu" else "the emulator does not run wgmma"
            raise Error(f"{self.name} needs a Hopper GPU, and {where}. kernel='interleaved' gives the same result.")

    def macros(self, problem: Problem) -> dict[str, object]:
        return {**super().macros(problem), "TILE_N": self.tile_n, "STAGES": self.stages, "CLUSTER": self.cluster}

    def call(self, problem: Problem, device: Device, a: Packed, b: Packed, c: Packed | None, d: Packed) -> Call:
        # As few blocks as need no more rounds: the rest would only draw power and crowd the L2 cache.
        rounds = max(1, ceil_div(self._tiles(problem), device.multiprocessors // self.cluster * self.cluster))
        blocks = round_up(ceil_div(self._tiles(problem), rounds), self.cluster)
        map_a = self._map(a, problem.m, problem.k, box=(_TILE_M, _TILE_K))
        map_b = self._map(b, b.layout.extent[1], problem.k, box=(self.tile_n // self.cluster, self.interleave))
        log_band = (_BAND // self.cluster).bit_length() - 1
        args = (map_a, map_b, *self._arguments(problem, log_band, a, b, c, d)[2:])
        return Call((blocks,), _THREADS, args, self.stages * self._stage_bytes)

    def _map(self, operand: Packed, lines: int, k: int, box: tuple[int, int]) -> bytes:
        """An operand as TMA is to see it: [chunk][row][128 bytes], four lines to a row. `box` is (lines, K)."""
        if 0 in operand.shape:
            return bytes(TENSOR_MAP_BYTES)
        return encode_tensor_map(
            arrays.address(operand.buffer),
            shape=(128, ceil_div(lines, 4), ceil_div(k, self.interleave)),
            strides=(128, self._group_bytes(operand)),
            box=(128, box[0] // 4, box[1] // self.interleave),
        )
