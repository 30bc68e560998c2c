"""CUTLASS 1.x's thread maps, which it calls tile traits."""

from dataclasses import dataclass

from cutlass_nb.errors import Error
from cutlass_nb.hardware.lanes import WARP_SIZE
from cutlass_nb.tiling.shapes import Shape
from cutlass_nb.tiling.thread_maps import Pair, ThreadArrangement, ThreadMap


@dataclass(frozen=True)
class TileTraits(ThreadMap):
    """Base class of CUTLASS 1.x's thread maps, in which every thread must make the same number of accesses.

    `shape` is the tile's (contiguous, strided) size in elements. It may also be a `Shape(1, h, w, c)`, for `h` rows of
    `w` accesses of `c` elements each, which stands for `(w * c, h)` with `elements_per_access=c`.
    """

    shape: Pair
    threads: int
    elements_per_access: int = 1

    def __post_init__(self) -> None:
        if isinstance(tile := self.shape, Shape):
            if tile.d != 1:
                raise Error(f"Tile traits cover one image, but {tile} has {tile.d}. Fold d into h.")
            if self.elements_per_access not in (1, tile.c):
                raise Error(f"An access to {tile} is its c scalars. Use reshape_tile({self.elements_per_access}).")
            vars(self).update(shape=(tile.w * tile.c, tile.h), elements_per_access=tile.c)
        super().__post_init__()
        accesses = self.shape[0] // self.elements_per_access * self.shape[1]
        self._require_multiple("the accesses in the tile", accesses, "the number of threads", self.threads)


class TileTraitsStrideMajor(TileTraits):
    """CUTLASS 1.x's thread map for narrow tiles: the threads span one or more whole rows, and move down.

    Parameters
    ----------
    shape : (int, int) or Shape
        The tile's (contiguous, strided) size, or a `Shape(1, h, w, c)` whose `c` is the length of an access.
    threads : int
        The number of threads that share the tile.
    elements_per_access : int
        The contiguous elements that a thread moves at once.

    Examples
    --------
    >>> cn.tiling.TileTraitsStrideMajor((8, 16), 32).coordinates[:, 9].tolist()  # thread 9
    [[1, 1], [1, 5], [1, 9], [1, 13]]
    """

    _arrange = ThreadMap._stride_major


class TileTraitsContiguousMajor(TileTraits):
    """CUTLASS 1.x's thread map for wide tiles: all the threads move along one row, and then along the next.

    Parameters
    ----------
    shape : (int, int) or Shape
        The tile's (contiguous, strided) size, or a `Shape(1, h, w, c)` whose `c` is the length of an access.
    threads : int
        The number of threads that share the tile.
    elements_per_access : int
        The contiguous elements that a thread moves at once.

    Examples
    --------
    >>> cn.tiling.TileTraitsContiguousMajor((64, 2), 32).coordinates[:, 9].tolist()  # thread 9
    [[9, 0], [41, 0], [9, 1], [41, 1]]
    """

    _arrange = ThreadMap._contiguous_major


class TileTraitsWarpRake(TileTraits):
    """CUTLASS 1.x's thread map in which each warp moves along a row of its own, and the warps take rows in turn.

    Parameters
    ----------
    shape : (int, int) or Shape
        The tile's (contiguous, strided) size, or a `Shape(1, h, w, c)` whose `c` is the length of an access.
    threads : int
        The number of threads that share the tile.
    elements_per_access : int
        The contiguous elements that a thread moves at once.

    Examples
    --------
    >>> cn.tiling.TileTraitsWarpRake((64, 4), 64).coordinates[:, 32].tolist()  # warp 1's first lane
    [[0, 1], [32, 1], [0, 3], [32, 3]]
    """

    def _arrange(self, across: int, rows: int) -> ThreadArrangement:
        self._require_multiple("the number of threads", self.threads, "a warp", WARP_SIZE)
        raked = self._rake(across, rows, (WARP_SIZE, 1))
        warps_down = min(self.threads // WARP_SIZE, rows)
        return raked._replace(delta=(raked.delta[0], warps_down), group_pitch=(raked.group_pitch[0], 1))


class TileTraitsStandard(TileTraitsWarpRake):
    """CUTLASS 1.x's default thread map, which picks a pattern by the number of accesses in a row of the tile.

    It is `TileTraitsStrideMajor` below 32, `TileTraitsWarpRake` at multiples of 32, and `TileTraitsContiguousMajor`
    otherwise.

    Parameters
    ----------
    shape : (int, int) or Shape
        The tile's (contiguous, strided) size, or a `Shape(1, h, w, c)` whose `c` is the length of an access.
    threads : int
        The number of threads that share the tile.
    elements_per_access : int
        The contiguous elements that a thread moves at once.

    Examples
    --------
    >>> cn.tiling.TileTraitsStandard(cn.tiling.Shape(1, 8, 8), 32).iterations
    (1, 2)
    """

    def _arrange(self, across: int, rows: int) -> ThreadArrangement:
        if across < WARP_SIZE:
            return self._stride_major(across, rows)
        return self._contiguous_major(across, rows) if across % WARP_SIZE else super()._arrange(across, rows)
