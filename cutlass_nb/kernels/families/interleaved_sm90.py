"""The family `interleaved_sm90`: the configuration of cuda/interleaved_sm90.cu."""

from dataclasses import dataclass
from typing import Any, Self

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware.chips import HOPPER
from cutlass_nb.hardware.tensor_maps import TENSOR_MAP_BYTES
from cutlass_nb.kernels.configuration import Configuration
from cutlass_nb.kernels.persistent import persistent_blocks
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div, round_up
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array
from cutlass_nb.runtime.device import Device
from cutlass_nb.runtime.tensor_map import TensorMap, tensor_map

_TILE_M, _TILE_K = 128, 128
_WIDTHS = (256, 128, 64)
_LOG_BAND = 3  # 128 tiles of 128×256, in bands of 8 columns, cover a square


@dataclass(frozen=True)
class InterleavedSm90(Configuration):
    """The kernel that multiplies `DefaultGemm`'s interleaved int8 and int4 operands on Hopper's `wgmma`.

    Parameters
    ----------
    tile_n : {256, 128, 64}
        The columns of a block's tile, which has 128 rows.
    cluster : {1, 2}, optional
        How many blocks, one above the other, share each tile of B by multicast: by default 2, but 1 for int4.
    element : {"int8", "int4"}
        The type of A and B.

    Examples
    --------
    >>> cn.kernels.InterleavedSm90(tile_n=128).stages
    7
    """

    name = "interleaved_sm90"
    elements = (dtypes.INT8, dtypes.INT4)
    element_accumulator = dtypes.INT32
    oldest = 90
    priority = 70
    threads = 3 * 128  # a producer warpgroup and two consumers
    _hopper_only = _interleaved = True
    _emulated_work = (0.6, 30)

    tile_n: int = 256
    cluster: int = None  # type: ignore[assignment]
    element: Any = "int8"

    def _default_threadblock(self) -> tuple[int, int, int]:
        return (_TILE_M, self.tile_n, _TILE_K)

    def _check_rules(self) -> None:
        most = 2 if self.element == dtypes.INT8 else 1  # only TMA can multicast
        self._set(cluster=most if self.cluster is None else self.cluster)
        tile_n, cluster = self.tile_n, self.cluster
        if tile_n not in _WIDTHS or not 1 <= cluster <= most:
            raise Error(f"tile_n must be one of {_WIDTHS} and cluster 1 or, for int8, 2; not {tile_n} and {cluster}.")

    @classmethod
    def candidates(cls, problem: Problem, device: Device) -> list[Self]:
        """A configuration for each `tile_n`, best first, ranked by waves × the bytes of A and B that a tile reads."""

        def time(kernel: Self) -> int:
            return ceil_div(kernel._tiles(problem), device.multiprocessors) * (_TILE_M + kernel.tile_n)

        cluster = 2 if problem.m > _TILE_M and problem.element == dtypes.INT8 else 1
        return sorted((cls(width, cluster, problem.element) for width in _WIDTHS), key=time)

    @property
    def stages(self) -> int:
        """The depth of the pipeline: as many stages as shared memory holds."""
        return HOPPER.shared_bytes // self._stage_bytes

    @property
    def _stage_bytes(self) -> int:
        return (_TILE_M + self.tile_n) * _TILE_K + 16  # with its two mbarriers

    def _tiles(self, problem: Problem) -> int:
        return round_up(ceil_div(problem.m, _TILE_M), self.cluster) * ceil_div(problem.n, self.tile_n)

    def shared_bytes(self, problem: Problem) -> int:
        return self.stages * self._stage_bytes + self._vector_cache_bytes(problem)

    def _macros(self, problem: Problem) -> dict[str, object]:
        return {"STAGES": self.stages, "CLUSTER": self.cluster, "RAGGED": True}

    def _grid(self, problem: Problem, device: Device) -> tuple[tuple[int, ...], int]:
        return (persistent_blocks(self._tiles(problem), self.cluster, device), 1, 1), _LOG_BAND

    def _arguments(self, problem: Problem, matrices: tuple[Array, ...], *others: Any) -> tuple[Any, ...]:
        """The base class's kernel arguments without the split-K workspace. For int8, A and B are TMA tensor maps."""
        a, b, *rest = super()._arguments(problem, matrices, *others)[:-2]
        if self.element == dtypes.INT8:
            a = _map(matrices[0], _TILE_K // self.interleave, _TILE_M)
            b = _map(matrices[1], 1, self.tile_n // self.cluster)
        return (a, b, *rest)


def _map(chunks: Array, box_chunks: int, box_rows: int) -> TensorMap | bytes:
    """The TMA tensor map of an interleaved int8 operand, or a blank one if the operand is empty.

    `chunks` is the operand's bytes, with one row for each 32-byte chunk of K. A box takes `box_chunks` such chunks from
    each of `box_rows` rows of A or columns of B. Four rows' chunks make one of TMA's 128-byte rows.
    """
    if not chunks.size:
        return bytes(TENSOR_MAP_BYTES)
    shape, strides = (len(chunks), ceil_div(chunks.shape[1], 128), 128), (chunks.strides[0], 128, 1)
    return tensor_map(arrays.strided(chunks, shape, strides), (box_chunks, box_rows // 4, 128), swizzle=128)
