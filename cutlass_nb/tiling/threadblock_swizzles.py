"""Threadblock swizzles, CUTLASS's rasterisation orders: which tile of the output each block of a grid computes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import MAX_ENUMERATED, ceil_div, integers


class GemmShape(NamedTuple):
    """The size (m, n, k) of a product of an M×K and a K×N matrix, or of one tile of it.

    Examples
    --------
    >>> print(cn.tiling.GemmShape(128, 256, 64))
    128×256×64
    """

    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}×{self.n}×{self.k}"


@dataclass(frozen=True)
class Schedule:
    """The assignment of a grid's blocks to a problem's output tiles, as a threadblock swizzle's `schedule` returns it.

    Blocks start in order, with `blockIdx.x` varying fastest.

    Attributes
    ----------
    tiled_shape : GemmShape
        The number of tiles down and across, and of split-K slices or batches.
    log_tile : int
        Consecutive blocks move down a band of the output that is `2**log_tile` tiles wide.
    horizontal : bool
        Whether they move along whole rows of tiles instead.

    Examples
    --------
    >>> schedule = cn.tiling.GemmIdentityThreadblockSwizzle(2).schedule((256, 512, 64), (128, 128, 32))
    >>> schedule.grid, schedule.tile_offsets[:4, :2].tolist()
    ((4, 2, 1), [[0, 0], [0, 1], [1, 0], [1, 1]])
    """

    tiled_shape: GemmShape
    log_tile: int
    horizontal: bool

    @property
    def grid(self) -> tuple[int, int, int]:
        """The grid's size (x, y, z) for the launch."""
        m, n, k = self.tiled_shape
        return (n, m, k) if self.horizontal else (m << self.log_tile, ceil_div(n, 1 << self.log_tile), k)

    @property
    def tile_offsets(self) -> np.ndarray:
        """The (m, n, k) index of each block's tile, shaped [block, 3] in launch order. `k` is the K slice or batch.

        The columns of tiles are rounded up to a multiple of `2**log_tile`, so some tiles may lie outside the problem.
        """
        if (blocks := math.prod(self.grid)) > MAX_ENUMERATED:
            raise Error(f"A grid of {blocks:,} blocks is too many to list; the limit is {MAX_ENUMERATED:,}.")
        z, y, x = np.unravel_index(np.arange(blocks), self.grid[::-1] if blocks else (1, 1, 1))
        band, within = divmod(x, 1 << self.log_tile)
        return np.stack([y, x, z] if self.horizontal else [band, (y << self.log_tile) + within, z], axis=-1)

    @property
    def idle(self) -> np.ndarray:
        """For each block, whether its tile lies outside the problem."""
        return np.asarray((self.tile_offsets >= self.tiled_shape).any(axis=-1))


@dataclass(frozen=True)
class ThreadblockSwizzle:
    """A rule for assigning tiles to blocks, so that blocks that run at the same time share operands in the L2 cache."""

    _horizontal: ClassVar[bool] = False

    def schedule(self, problem: Sequence[int], tile: Sequence[int], split_k: int = 1) -> Schedule:
        """Assigns the output tiles of a GEMM to blocks. `problem` and `tile` are (m, n, k) sizes in elements.

        Their k is not used. `split_k`, the number of K slices or of batches, becomes the grid's z.
        """
        m, n, _ = integers("problem (m, n, k)", problem, 3)
        tile_m, tile_n, _ = integers("tile (m, n, k)", tile, 3, least=1)
        tiles = GemmShape(ceil_div(m, tile_m), ceil_div(n, tile_n), *integers("split_k", split_k, 1, least=1))
        return Schedule(tiles, self._log_tile(tiles.n), self._horizontal)

    def _log_tile(self, tiles_across: int) -> int:
        return 0


@dataclass(frozen=True)
class GemmIdentityThreadblockSwizzle(ThreadblockSwizzle):
    """The rasterisation in which consecutive blocks move down a band of the output that is up to `width` tiles wide.

    Parameters
    ----------
    width : int
        The most tiles across a band: 1, 2, 4 or 8. A problem with few columns of tiles gets narrower bands.

    Examples
    --------
    >>> schedule = cn.tiling.GemmIdentityThreadblockSwizzle(4).schedule((256, 512, 64), (128, 128, 32))
    >>> schedule.grid, schedule.tile_offsets[:4, :2].tolist()
    ((8, 1, 1), [[0, 0], [0, 1], [0, 2], [0, 3]])
    """

    width: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", *integers("A threadblock swizzle's width", self.width, 1, least=1))

    def _log_tile(self, tiles_across: int) -> int:
        # A band must be three quarters full to be worth its idle blocks.
        return max(log for log in range(4) if log == 0 or (2**log <= self.width and 3 * 2**log <= 4 * tiles_across))


class GemmSplitKIdentityThreadblockSwizzle(GemmIdentityThreadblockSwizzle):
    """`GemmIdentityThreadblockSwizzle`, under the name that CUTLASS's parallel split-K kernel uses.

    Parameters
    ----------
    width : int
        The most tiles across a band: 1, 2, 4 or 8. A problem with few columns of tiles gets narrower bands.

    Examples
    --------
    >>> schedule = cn.tiling.GemmSplitKIdentityThreadblockSwizzle().schedule((256, 512, 64), (128, 128, 32), 2)
    >>> schedule.grid, schedule.tile_offsets[:4, :2].tolist()
    ((2, 4, 2), [[0, 0], [1, 0], [0, 1], [1, 1]])
    """


class GemmHorizontalThreadblockSwizzle(ThreadblockSwizzle):
    """The rasterisation in which consecutive blocks move along whole rows of tiles.

    Examples
    --------
    >>> schedule = cn.tiling.GemmHorizontalThreadblockSwizzle().schedule((256, 512, 64), (128, 128, 32))
    >>> schedule.grid, schedule.tile_offsets[:4, :2].tolist()
    ((4, 2, 1), [[0, 0], [0, 1], [0, 2], [0, 3]])
    """

    _horizontal = True


class GemmSplitKHorizontalThreadblockSwizzle(GemmHorizontalThreadblockSwizzle):
    """`GemmHorizontalThreadblockSwizzle`, under the name that CUTLASS's parallel split-K kernel uses.

    Examples
    --------
    >>> schedule = cn.tiling.GemmSplitKHorizontalThreadblockSwizzle().schedule((256, 512, 64), (128, 128, 32), 2)
    >>> schedule.grid, schedule.tile_offsets[:4, :2].tolist()
    ((4, 2, 2), [[0, 0], [0, 1], [0, 2], [0, 3]])
    """


class GemmBatchedIdentityThreadblockSwizzle(ThreadblockSwizzle):
    """The rasterisation of a batched GEMM: blocks move down columns of tiles, and `blockIdx.z` is the batch.

    As in CUTLASS, the batch count is taken modulo 2^16.

    Examples
    --------
    >>> schedule = cn.tiling.GemmBatchedIdentityThreadblockSwizzle().schedule((256, 512, 64), (128, 128, 32), 3)
    >>> schedule.grid, schedule.tile_offsets[:4, :2].tolist()
    ((2, 4, 3), [[0, 0], [1, 0], [0, 1], [1, 1]])
    """

    def schedule(self, problem: Sequence[int], tile: Sequence[int], split_k: int = 1) -> Schedule:
        tiles = super().schedule(problem, tile, split_k).tiled_shape
        return Schedule(tiles._replace(k=tiles.k % 2**16), log_tile=0, horizontal=False)
