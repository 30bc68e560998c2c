"""The configuration of cuda/interleaved_sm90.cu."""

from dataclasses import dataclass
from typing import Any, Self

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware.chips import HOPPER
from cutlass_nb.hardware.tensor_maps import TENSOR_MAP_BYTES
from cutlass_nb.kernels.configuration import Call
from cutlass_nb.kernels.interleaved import InterleavedFamily
from cutlass_nb.kernels.packed import Packed
from cutlass_nb.kernels.persistent import persistent_blocks
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div, round_up
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.device import Device
from cutlass_nb.runtime.tensor_map import TensorMap, tensor_map

_TILE_M, _TILE_K, _THREADS = 128, 128, 384
_WIDTHS = (256, 128, 64)
_LOG_BAND = 3  # 128 tiles of 128×256, in bands of 8 columns, cover a square


@dataclass(frozen=True)
class InterleavedSm90(InterleavedFamily):
    """The interleaved int8 and int4 GEMM on Hopper's `wgmma`, in tiles of 128 × `tile_n`.

    For int8, `cluster` blocks (by default two), one above the other, share each tile of B.
    """

    name = "interleaved_sm90"
    elements = (dtypes.INT8, dtypes.INT4)

    tile_n: int = 256
    cluster: int = None  # type: ignore[assignment]
    element: Any = "int8"

    def __post_init__(self) -> None:
        self._settle_fields()
        most = 2 if self.element == dtypes.INT8 else 1  # only TMA can multicast
        self._set(cluster=most if self.cluster is None else self.cluster)
        tile_n, cluster = self.tile_n, self.cluster
        if tile_n not in _WIDTHS or not 1 <= cluster <= most:
            raise Error(f"tile_n must be one of {_WIDTHS} and cluster 1 or, for int8, 2; not {tile_n} and {cluster}.")

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        """The width that finishes first, if a tile takes as long as the lines of A and B that it reads."""

        def time(kernel: Self) -> int:
            return ceil_div(kernel._tiles(problem), device.multiprocessors) * (_TILE_M + kernel.tile_n)

        cluster = 2 if problem.m > _TILE_M and problem.element == dtypes.INT8 else 1
        return min((cls(width, cluster, problem.element) for width in _WIDTHS), key=time)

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
        if device.arch != HOPPER:
            raise Error(
                f"{self.name} needs a Hopper GPU, not {device.arch}. kernel='interleaved' gives the same result."
            )

    def macros(self, problem: Problem) -> dict[str, object]:
        return {**super().macros(problem), "TILE_N": self.tile_n, "STAGES": self.stages, "CLUSTER": self.cluster}

    def call(self, problem: Problem, device: Device, a: Packed, b: Packed, c: Packed | None, d: Packed) -> Call:
        pointer_a, pointer_b, *others = self._arguments(problem, _LOG_BAND, a, b, c, d)
        sources = [pointer_a, pointer_b]
        if self.element == dtypes.INT8:
            sources[0] = self._map(a, problem.m, problem.k, box=(_TILE_M, _TILE_K))
            sources[1] = self._map(b, b.layout.extent[1], problem.k, box=(self.tile_n // self.cluster, self.interleave))
        blocks = persistent_blocks(self._tiles(problem), self.cluster, device)
        return Call((blocks,), _THREADS, (*sources, *others), self.stages * self._stage_bytes)

    def _map(self, operand: Packed, lines: int, k: int, box: tuple[int, int]) -> TensorMap | bytes:
        """An operand as TMA is to see it: [chunk][row][128 bytes], four lines to a row. `box` is (lines, K)."""
        if 0 in operand.shape:
            return bytes(TENSOR_MAP_BYTES)
        shape, strides = (ceil_div(k, self.interleave), ceil_div(lines, 4), 128), (self._group_bytes(operand), 128, 1)
        rows = arrays.strided(operand.buffer, shape, strides)
        return tensor_map(rows, (box[1] // self.interleave, box[0] // 4, 128), swizzle=128)
