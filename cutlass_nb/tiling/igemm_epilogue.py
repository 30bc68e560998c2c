"""The epilogue of CUTLASS 1.x's IGEMM, as addresses. kernels/cuda/igemm_epilogue.cuh is the same in CUDA."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware import WARP_SIZE, chips
from cutlass_nb.layout.base import integers
from cutlass_nb.tiling.shapes import MatrixCoord, Shape

LANES = MatrixCoord(4, 8)  # a warp's part of the grid of threads
RUN = 4  # a thread holds squares of this many adjacent rows and columns
MAX_SKEW, _MAX_SUMS = 64, 256
_MAX_STRIDE = 2**40
_SUM_BYTES = dtypes.INT32.itemsize


@dataclass(frozen=True)
class IgemmEpilogueTraits:
    """How a block moves its sums from registers to a row-major D, through shared memory.

    `tile` and each thread's `accumulators` are (rows, columns); C and D hold `dtype`. In shared memory, the odd rows
    are pushed on by `skew` words. CUTLASS 1.x's D is column-major, so its H is rows here, and its W columns.
    """

    stages: ClassVar[tuple[str, ...]] = ("shared_store", "shared_load", "global_load", "global_store")

    tile: Any = (128, 128)
    accumulators: Any = (8, 8)
    dtype: Any = "int8"
    skew: int = 16

    def __post_init__(self) -> None:
        tile = MatrixCoord(integers("tile (rows, columns)", self.tile, 2, least=1))
        sums = MatrixCoord(integers("accumulators (rows, columns)", self.accumulators, 2, least=1))
        (skew,) = integers("skew", self.skew, 1, least=0)
        for name, value in {
            "tile": tile,
            "accumulators": sums,
            "dtype": dtypes.resolve(self.dtype),
            "skew": skew,
        }.items():
            object.__setattr__(self, name, value)

        if self.dtype not in (dtypes.INT8, dtypes.INT32, dtypes.FLOAT32):
            raise Error(f"This epilogue cannot write {self.dtype}. Choose int8, int32 or float32.")
        if skew % RUN or skew > MAX_SKEW:
            raise Error(f"skew is {skew}. To keep vectors aligned, use a multiple of {RUN} from 0 to {MAX_SKEW}.")
        self._require(all(size.bit_count() == 1 for size in (*tile, *sums)), "each size must be a power of two")
        self._require(min(sums) >= RUN and sums.count <= _MAX_SUMS, f"a thread holds {RUN}×{RUN} to {_MAX_SUMS} sums")
        self._require(min(self.warps) >= 1, "the tile must hold a warp, which is {}×{} threads".format(*LANES))
        self._require(self.warps.column <= LANES.row, f"at most {LANES.row} warps may lie side by side")
        self._require(self.threads <= chips.MAX_THREADS_PER_BLOCK, f"{self.threads} threads are more than a block's")

    def _require(self, holds: bool, rule: str) -> None:
        if not holds:
            sizes = "a {}×{} tile with {}×{} sums for each thread".format(*self.tile, *self.accumulators)
            raise Error(f"The epilogue cannot take {sizes}: {rule}.")

    def __repr__(self) -> str:
        return f"IgemmEpilogueTraits({tuple(self.tile)}, {tuple(self.accumulators)}, '{self.dtype}', skew={self.skew})"

    @property
    def warps(self) -> MatrixCoord:
        return self._grid // LANES

    @property
    def threads(self) -> int:
        return self._grid.count

    @property
    def int8_output(self) -> bool:
        return self.dtype == dtypes.INT8

    @property
    def elements_per_access(self) -> int:
        """What a lane finishes at once: a register's worth of D, unless the tile is too narrow for that."""
        return min(RUN, self.tile.column // WARP_SIZE) if self.int8_output else 1

    @property
    def iterations(self) -> Shape:
        """One for each row of a thread's sums: `h` squares, of `w` rows each."""
        return Shape(1, self.accumulators.row // RUN, RUN)

    @property
    def delta(self) -> Shape:
        """Each iteration moves down a row. After a square's last, the next `h` rows are done already, and skipped."""
        return Shape(0, RUN * (self._grid.row - 1), 0)

    @property
    def shared_bytes(self) -> int:
        return 2 * self._half * _SUM_BYTES

    def coordinates(self, stage: str) -> np.ndarray:
        """The (row, column) in the tile at which each access begins: [iteration, request, warp, lane, 2]."""
        grid_row, column = self._places(stage)
        square, within = np.divmod(np.arange(self.iterations.count)[:, None, None, None], RUN)
        row = square * (RUN + self.delta.h) + grid_row * RUN + within
        return np.stack(np.broadcast_arrays(row, column), axis=-1)

    def addresses(self, stage: str, stride: int | None = None) -> np.ndarray:
        """Bytes, [iteration, request, warp, lane]: in shared memory, or from the tile's corner in C or D.

        `stride` is the elements from one row of those to the next; by default they are one tile wide.
        """
        (pitch,) = integers("stride", self.tile.column if stride is None else stride, 1, least=self.tile.column)
        if pitch > _MAX_STRIDE:
            raise Error(f"stride is {pitch:,}, and the limit is {_MAX_STRIDE:,}.")
        if pitch % self.elements_per_access:
            raise Error(
                f"stride is {pitch}. To keep accesses aligned, make it a multiple of {self.elements_per_access}."
            )
        row, column = np.moveaxis(self.coordinates(stage), -1, 0)
        if stage.startswith("global"):
            return (row * pitch + column) * self.dtype.itemsize
        line, half = np.divmod(row // RUN % self._grid.row, 2)
        return (half * self._half + line * self.tile.column + column) * _SUM_BYTES

    def width(self, stage: str) -> int:
        """The bytes in one lane's access."""
        if self._checked(stage) == "shared_store":
            return RUN * _SUM_BYTES
        return self.elements_per_access * (_SUM_BYTES if stage == "shared_load" else self.dtype.itemsize)

    @property
    def _grid(self) -> MatrixCoord:
        return self.tile // self.accumulators

    @property
    def _half(self) -> int:
        """The words from the first even row in shared memory to the first odd one."""
        return self._grid.row // 2 * self.tile.column + self.skew

    def _places(self, stage: str) -> tuple[np.ndarray, np.ndarray]:
        """Each access's row of the grid of threads, and its column of the tile: [request, warp, lane]."""
        warp, lane = np.ogrid[: self.warps.count, :WARP_SIZE]
        if self._checked(stage) == "shared_store":
            down, across = np.divmod(warp, self.warps.column)
            request = np.arange(self.accumulators.column // RUN)[:, None, None]
            place = request * self._grid.column + across * LANES.column + lane // 2 % LANES.column
            return down * LANES.row + lane // 16 * 2 + lane % 2, place * RUN
        rows, span = self._grid.row // self.warps.count, WARP_SIZE * self.elements_per_access
        row, first = np.divmod(np.arange(0, rows * self.tile.column, span)[:, None, None], self.tile.column)
        return warp * rows + row, first + lane * self.elements_per_access

    def _checked(self, stage: str) -> str:
        if not isinstance(stage, str) or stage not in self.stages:
            raise Error(f"stage is {stage!r}. Choose from {list(self.stages)}.")
        return stage
