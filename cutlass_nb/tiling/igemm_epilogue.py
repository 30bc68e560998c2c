"""The addresses that CUTLASS 1.x's IGEMM epilogue accesses. kernels/cuda/igemm_epilogue.cuh is the CUDA version."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware import chips
from cutlass_nb.hardware.lanes import WARP_SIZE
from cutlass_nb.layout.base import integers
from cutlass_nb.tiling.shapes import MatrixCoord, Shape

LANES = MatrixCoord(4, 8)  # a warp's threads lie 4 down and 8 across
RUN = 4  # a thread holds squares of this many adjacent rows and columns
MAX_SKEW = 64
_MAX_STRIDE = 2**40
_WORD_BYTES = dtypes.INT32.itemsize


@dataclass(frozen=True)
class IgemmEpilogueTraits:
    """How the IGEMM epilogue moves a block's accumulators through shared memory to a row-major D.

    The detour rearranges them so that the stores to global memory are coalesced. IGEMM is CUTLASS 1.x's int8 GEMM.
    Its D is column-major, so what it calls H counts rows here, and W columns. A `stage` is one of the epilogue's four
    kinds of access: "shared_store", "shared_load", "global_load" (of C) or "global_store" (of D).

    Parameters
    ----------
    tile, accumulators : (int, int)
        The rows and columns of the block's tile, and of the accumulators that each thread holds.
    dtype : dtype or str
        The element type of C and D: int8, int32 or float32.
    skew : int
        The 32-bit words of padding between the even and the odd rows in shared memory, against bank conflicts.

    Examples
    --------
    >>> traits = cn.tiling.IgemmEpilogueTraits()
    >>> int(cn.wavefronts(traits.addresses("shared_store"), traits.width("shared_store"), "store").max())
    4
    """

    stages: ClassVar[tuple[str, ...]] = ("shared_store", "shared_load", "global_load", "global_store")

    tile: Any = (128, 128)
    accumulators: Any = (8, 8)
    dtype: Any = "int8"
    skew: int = 16

    def __post_init__(self) -> None:
        tile = MatrixCoord(integers("tile (rows, columns)", self.tile, 2, least=1))
        held = MatrixCoord(integers("accumulators (rows, columns)", self.accumulators, 2, least=1))
        (skew,) = integers("skew", self.skew, 1, least=0)
        vars(self).update(tile=tile, accumulators=held, dtype=dtypes.resolve(self.dtype), skew=skew)

        if self.dtype not in (dtypes.INT8, dtypes.INT32, dtypes.FLOAT32):
            raise Error(f"This epilogue cannot write {self.dtype}. Choose int8, int32 or float32.")
        if skew % RUN or skew > MAX_SKEW:
            raise Error(f"skew is {skew}. To keep vectors aligned, use a multiple of {RUN} from 0 to {MAX_SKEW}.")
        self._require(all(size.bit_count() == 1 for size in (*tile, *held)), "each size must be a power of two")
        self._require(min(held) >= RUN and held.count <= 256, f"a thread holds {RUN}×{RUN} to 256 accumulators")
        self._require(min(self.warps) >= 1, "the tile must hold a warp, which is {}×{} threads".format(*LANES))
        self._require(self.warps.column <= LANES.row, f"at most {LANES.row} warps may lie side by side")
        self._require(self.threads <= chips.MAX_THREADS_PER_BLOCK, f"{self.threads} threads are more than a block's")

    def _require(self, holds: bool, rule: str) -> None:
        if not holds:
            sizes = "a {}×{} tile with {}×{} accumulators for each thread".format(*self.tile, *self.accumulators)
            raise Error(f"The epilogue cannot take {sizes}: {rule}.")

    def __repr__(self) -> str:
        return f"IgemmEpilogueTraits({tuple(self.tile)}, {tuple(self.accumulators)}, '{self.dtype}', skew={self.skew})"

    @property
    def warps(self) -> MatrixCoord:
        """The number of warps down and across the tile."""
        return self._grid // LANES

    @property
    def threads(self) -> int:
        """The number of threads in the block."""
        return self._grid.count

    @property
    def int8_output(self) -> bool:
        """CUTLASS's `kInt8Output`: whether D holds int8, which a lane stores up to four elements at a time."""
        return self.dtype == dtypes.INT8

    @property
    def elements_per_access(self) -> int:
        """The elements of D that a lane stores at once: 4 bytes' worth, unless the tile is too narrow for that."""
        return min(RUN, self.tile.column // WARP_SIZE) if self.int8_output else 1

    @property
    def iterations(self) -> Shape:
        """CUTLASS's `Iterations`, the bounds of the epilogue's loop: `Shape(1, rows // 4, 4)`.

        The loop runs once for each of the `rows` rows of a thread's accumulators, which come in groups of 4 adjacent
        rows.
        """
        return Shape(1, self.accumulators.row // RUN, RUN)

    @property
    def delta(self) -> Shape:
        """CUTLASS's `Delta`: a `Shape` whose `h` is the number of tile rows skipped between a thread's groups of rows.

        A thread's accumulators lie in groups of 4 adjacent rows, which start `h + 4` rows apart. Other threads hold the
        rows in between. The `d` and `w` are 0.
        """
        return Shape(0, RUN * (self._grid.row - 1), 0)

    @property
    def shared_bytes(self) -> int:
        """The size of the buffer in shared memory."""
        return 2 * self._odd_rows_offset * _WORD_BYTES

    def coordinates(self, stage: str) -> np.ndarray:
        """The (row, column) in the tile at which each access starts, shaped [iteration, request, warp, lane, 2].

        `stage` is "shared_store", "shared_load", "global_load" (of C) or "global_store" (of D). An iteration handles
        one row of each thread's accumulators, and a request is one of a warp's memory instructions in it.
        """
        grid_row, column = self._thread_row_and_column(stage)
        square, within = np.divmod(np.arange(self.iterations.count)[:, None, None, None], RUN)
        row = square * (RUN + self.delta.h) + grid_row * RUN + within
        return np.stack(np.broadcast_arrays(row, column), axis=-1)

    def addresses(self, stage: str, stride: int | None = None) -> np.ndarray:
        """The byte address of each access, shaped [iteration, request, warp, lane].

        `stage` is "shared_store", "shared_load", "global_load" (of C) or "global_store" (of D). An iteration handles
        one row of each thread's accumulators, and a request is one of a warp's memory instructions in it.

        Shared addresses count from the buffer's start, and global ones from the tile's first element. `stride` is the
        leading dimension of C and D, in elements; by default it is the tile's width.
        """
        (pitch,) = integers("stride", self.tile.column if stride is None else stride, 1, least=self.tile.column)
        if pitch > _MAX_STRIDE:
            raise Error(f"stride is {pitch:,}, and the limit is {_MAX_STRIDE:,}.")
        if pitch % self.elements_per_access:
            raise Error(f"stride is {pitch}. For aligned accesses, make it a multiple of {self.elements_per_access}.")
        row, column = np.moveaxis(self.coordinates(stage), -1, 0)
        if stage.startswith("global"):
            return (row * pitch + column) * self.dtype.itemsize
        pair, half = np.divmod(row // RUN % self._grid.row, 2)
        return (half * self._odd_rows_offset + pair * self.tile.column + column) * _WORD_BYTES

    def width(self, stage: str) -> int:
        """The bytes that a lane moves in one access of `stage`.

        `stage` is "shared_store", "shared_load", "global_load" (of C) or "global_store" (of D).
        """
        if self._checked_stage(stage) == "shared_store":
            return RUN * _WORD_BYTES
        return self.elements_per_access * (_WORD_BYTES if stage == "shared_load" else self.dtype.itemsize)

    @property
    def _grid(self) -> MatrixCoord:
        """The number of threads down and across the tile."""
        return self.tile // self.accumulators

    @property
    def _odd_rows_offset(self) -> int:
        """Where the second half of the shared buffer starts, in 32-bit words, counting the `skew` padding before it.

        The block's threads form a grid over the tile. Its even rows store to the first half, and its odd rows to the
        second.
        """
        return self._grid.row // 2 * self.tile.column + self.skew

    def _thread_row_and_column(self, stage: str) -> tuple[np.ndarray, np.ndarray]:
        """For each access of `stage`: the row of threads that computed its data, and its first column in the tile.

        The two arrays broadcast to [request, warp, lane].
        """
        warp, lane = np.ogrid[: self.warps.count, :WARP_SIZE]
        if self._checked_stage(stage) == "shared_store":
            down, across = np.divmod(warp, self.warps.column)
            request = np.arange(self.accumulators.column // RUN)[:, None, None]
            place = request * self._grid.column + across * LANES.column + lane // 2 % LANES.column
            return down * LANES.row + lane // 16 * 2 + lane % 2, place * RUN
        rows, span = self._grid.row // self.warps.count, WARP_SIZE * self.elements_per_access
        row, first = np.divmod(np.arange(0, rows * self.tile.column, span)[:, None, None], self.tile.column)
        return warp * rows + row, first + lane * self.elements_per_access

    def _checked_stage(self, stage: str) -> str:
        if not isinstance(stage, str) or stage not in self.stages:
            raise Error(f"stage is {stage!r}. Choose from {list(self.stages)}.")
        return stage
