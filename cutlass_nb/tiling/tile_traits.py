"""The thread maps of CUTLASS 1.x. The tile `Shape(1, h, w, c)` stands for `(w * c, h), elements_per_access=c`."""

from abc import abstractmethod
from dataclasses import dataclass

from cutlass_nb.errors import Error
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.tiling.shapes import Shape
from cutlass_nb.tiling.thread_maps import Pair, ThreadMap, Walk


@dataclass(frozen=True)
class TileTraits(ThreadMap):
    """A thread map whose threads must share the tile's accesses equally."""

    shape: Pair
    threads: int
    elements_per_access: int = 1

    def __post_init__(self) -> None:
        if isinstance(tile := self.shape, Shape):
            if tile.d != 1:
                raise Error(f"Tile traits cover one image, but {tile} has {tile.d}. Fold d into h.")
            if self.elements_per_access not in (1, tile.c):
                raise Error(f"An access to {tile} is its c scalars. Use reshape_tile({self.elements_per_access}).")
            self._set("shape", (tile.w * tile.c, tile.h))
            self._set("elements_per_access", tile.c)
        super().__post_init__()

    def _plan(self, across: int, lines: int) -> Walk:
        self._require_multiple("the accesses in the tile", across * lines, "the number of threads", self.threads)
        return self._arrange(across, lines)

    @abstractmethod
    def _arrange(self, across: int, lines: int) -> Walk: ...


class TileTraitsStrideMajor(TileTraits):
    """For narrow tiles: the threads span one or more whole lines, and move down."""

    def _arrange(self, across: int, lines: int) -> Walk:
        return self._stack_lines(across, lines)


class TileTraitsContiguousMajor(TileTraits):
    """For wide tiles: all the threads move along one line, then along the next."""

    def _arrange(self, across: int, lines: int) -> Walk:
        return self._sweep_lines(across, lines)


class TileTraitsWarpRake(TileTraits):
    """Each warp moves along its own stretch of a line. Warps take turns at the lines."""

    def _arrange(self, across: int, lines: int) -> Walk:
        self._require_multiple("the number of threads", self.threads, "a warp", WARP_SIZE)
        walk = self._rake(across, lines, (WARP_SIZE, 1))
        warps_down = min(self.threads // WARP_SIZE, lines)
        return walk._replace(delta=(walk.delta[0], warps_down), team_pitch=(walk.team_pitch[0], 1))


class TileTraitsStandard(TileTraitsWarpRake):
    """Stride-major if a line is narrower than a warp, a rake if it is whole warps wide, else contiguous-major."""

    def _arrange(self, across: int, lines: int) -> Walk:
        if across < WARP_SIZE:
            return self._stack_lines(across, lines)
        return self._sweep_lines(across, lines) if across % WARP_SIZE else super()._arrange(across, lines)
