"""The family `sgemm`: the configuration of cuda/sgemm.cu."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from cutlass_nb import dtypes
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.kernels.configuration import Configuration, TileParameters
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import GemmShape


class _Rung(NamedTuple):
    """The fixed parameters of one version of the kernel, on the ladder from naive to fast."""

    lanes: tuple[int, int]  # the grid that a warp's lanes form
    thread: tuple[int, int]  # the rows and columns of D that a thread computes by default
    threadblock: tuple[int, int, int]
    stages: int  # of shared memory
    access: int  # the values in one load or store
    emulated_work: tuple[float, float] = (3.8, 45)


_RUNGS = {
    "naive": _Rung((32, 1), (1, 1), (32, 32, 32), stages=0, access=1, emulated_work=(46, 170)),
    "coalesced": _Rung((1, 32), (1, 1), (32, 32, 32), stages=0, access=1, emulated_work=(46, 170)),
    "shared": _Rung((1, 32), (1, 1), (32, 32, 32), stages=1, access=1, emulated_work=(16, 170)),
    "registers": _Rung((2, 16), (8, 8), (128, 128, 8), stages=1, access=1),
    "vectorised": _Rung((2, 16), (8, 8), (128, 128, 8), stages=1, access=4),
    "double_buffered": _Rung((4, 8), (16, 8), (128, 256, 8), stages=2, access=4),
}


class _TileChoice(NamedTuple):
    threadblock: tuple[int, int, int]
    warp: tuple[int, int, int]
    speed: float  # relative to the fastest tile's, on an H100


_TILES = (
    _TileChoice((32, 32, 16), (16, 32, 16), 0.5),
    _TileChoice((64, 64, 16), (32, 32, 16), 0.84),
    _TileChoice((64, 128, 8), (32, 64, 8), 0.93),
    _TileChoice((128, 256, 8), (64, 64, 8), 1),
)


@dataclass(frozen=True, kw_only=True)
class Sgemm(TileParameters, Configuration):
    """The float32 kernel for the ordinary cores, as a ladder of versions from the naive to the fast.

    Parameters
    ----------
    threadblock, warp : (m, n, k), optional
        The tile of a block, and a warp's part of it. Each rung has its own defaults.
    swizzle, split_k_slices, split_k_serial : optional
        The order in which blocks take the tiles of D; how many blocks share each tile's K; and whether those add
        their results to a running total in turn, rather than the last to finish adding them all.
    rung : str
        The version: "naive", "coalesced", "shared", "registers", "vectorised" or "double_buffered" (the default).
        Each adds one optimisation to the one before, and `Sgemm.rungs` lists them.

    Examples
    --------
    >>> a = np.ones((8, 16), "float32")
    >>> int(cn.gemm(a, a.T, kernel=cn.kernels.Sgemm(rung="shared"))[0, 0])
    16
    """

    name = "sgemm"
    elements = (dtypes.FLOAT32,)
    priority = 30
    rungs: ClassVar[tuple[str, ...]] = tuple(_RUNGS)

    rung: str = "double_buffered"
    threadblock: Any = None

    @property
    def _rung(self) -> _Rung:
        self._require_one_of("rung", _RUNGS)
        return _RUNGS[self.rung]

    @property
    def thread(self) -> tuple[int, int]:
        """How many rows and how many columns of D each thread computes."""
        return self.warp.m // self._rung.lanes[0], self.warp.n // self._rung.lanes[1]

    def _default_threadblock(self) -> tuple[int, int, int]:
        return self._rung.threadblock

    def _default_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        lanes, thread = self._rung.lanes, self._rung.thread
        return min(tile.m, lanes[0] * thread[0]), min(tile.n, lanes[1] * thread[1]), tile.k

    def _check_rules(self) -> None:
        self._set(_emulated_work=self._rung.emulated_work)
        (down, across), access = self._rung.lanes, self._rung.access
        if self._rung.thread == (1, 1):
            self._require(self.thread == (1, 1), f"a {self.rung} warp takes {down}×{across}, an element for each lane")
        self._require(min(self.thread) >= access, f"a {self.rung} warp takes {down * access}×{across * access} or more")
        self._require(4 <= self.threadblock.k <= 32, "K must be from 4 to 32")
        self._require(max(self.threadblock) <= access * self.threads, "the threads must cover a tile's row in one pass")
        self._require_registers()

    @classmethod
    def candidates(cls, problem: Problem, device: Device) -> list[Self]:
        """Four configurations with different tiles, ranked by when the busiest multiprocessor would finish.

        Small tiles compute more slowly, but spread a small problem over more multiprocessors.
        """
        problem = problem.with_row_major_d()

        def duration(tile: _TileChoice) -> float:
            m, n, _ = tile.threadblock
            tiles = problem.count * ceil_div(problem.m, m) * ceil_div(problem.n, n)
            return ceil_div(tiles, device.multiprocessors) * m * n / tile.speed

        return [cls(threadblock=tile.threadblock, warp=tile.warp) for tile in sorted(_TILES, key=duration)]

    def shared_bytes(self, problem: Problem) -> int:
        m, n, k = self.threadblock
        transposed = sum(self._k_major(problem)) if self._rung.access > 1 else 0
        return self._rung.stages * ((m + n) * k + transposed * WARP_SIZE) * dtypes.FLOAT32.itemsize

    def _macros(self, problem: Problem) -> dict[str, object]:
        rung, lanes = self.rungs.index(self.rung), self._rung.lanes
        return {"RUNG": rung, "LANES_M": lanes[0], "SHARED_BYTES": self.shared_bytes(problem)}
