"""Threadblock swizzles: which tile of D each block of a grid computes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import MAX_ENUMERATED, ceil_div, integers


class GemmShape(NamedTuple):
    """The size of a product of an M×K and a K×N matrix, or of a tile of it."""

    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}×{self.n}×{self.k}"


@dataclass(frozen=True)
class Schedule:
    """A grid of blocks over the tiles of a problem. Blocks start in order, `blockIdx.x` fastest."""

    tiled_shape: GemmShape  # tiles down, tiles across, and slices of K (or batches)
    log_tile: int  # consecutive blocks walk down a band that is 2**log_tile tiles wide
    horizontal: bool  # or else they walk along whole rows of tiles

    @property
    def grid(self) -> tuple[int, int, int]:
        m, n, k = self.tiled_shape
        return (n, m, k) if self.horizontal else (m << self.log_tile, ceil_div(n, 1 << self.log_tile), k)

    @property
    def tile_offsets(self) -> np.ndarray:
        """The [m, n, k] tile of each block, in launch order. The grid is rounded up, so some may lie outside."""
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
    """A rule for dealing tiles to blocks, so that the blocks that run together share operands in the L2 cache."""

    _horizontal: ClassVar[bool] = False

    def schedule(self, problem: Sequence[int], tile: Sequence[int], split_k: int = 1) -> Schedule:
        """`problem` and `tile` are (m, n, k); `split_k` counts slices of K, or batches."""
        m, n, _ = integers("problem (m, n, k)", problem, 3)
        tile_m, tile_n, _ = integers("tile (m, n, k)", tile, 3, least=1)
        tiles = GemmShape(ceil_div(m, tile_m), ceil_div(n, tile_n), *integers("split_k", split_k, 1, least=1))
        return Schedule(tiles, self._log_tile(tiles.n), self._horizontal)

    def _log_tile(self, tiles_across: int) -> int:
        return 0


@dataclass(frozen=True)
class GemmIdentityThreadblockSwizzle(ThreadblockSwizzle):
    """Blocks walk down bands of up to `width` tiles: 1, 2, 4 or 8."""

    width: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", *integers("A threadblock swizzle's width", self.width, 1, least=1))

    def _log_tile(self, tiles_across: int) -> int:
        # A band must be three quarters full to be worth its idle blocks.
        return max(log for log in range(4) if log == 0 or (2**log <= self.width and 3 * 2**log <= 4 * tiles_across))


class GemmSplitKIdentityThreadblockSwizzle(GemmIdentityThreadblockSwizzle):
    """The identity swizzle, as CUTLASS's parallel split-K kernel names it."""


class GemmHorizontalThreadblockSwizzle(ThreadblockSwizzle):
    """Blocks walk along whole rows of tiles."""

    _horizontal = True


class GemmSplitKHorizontalThreadblockSwizzle(GemmHorizontalThreadblockSwizzle):
    """The horizontal swizzle, as CUTLASS's parallel split-K kernel names it."""


class GemmBatchedIdentityThreadblockSwizzle(ThreadblockSwizzle):
    """Blocks walk down columns of tiles, and `blockIdx.z` is the batch. CUTLASS takes the batch count modulo 2^16."""

    def schedule(self, problem: Sequence[int], tile: Sequence[int], split_k: int = 1) -> Schedule:
        tiles = super().schedule(problem, tile, split_k).tiled_shape
        return Schedule(tiles._replace(k=tiles.k % 2**16), log_tile=0, horizontal=False)
