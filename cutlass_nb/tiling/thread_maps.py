"""Thread maps: which elements of a tile each thread touches at each step. Every pair is (contiguous, strided)."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import ceil_div, integers

MAX_TILE = 2**22  # elements that a thread map may touch

Pair = tuple[int, ...]


class Walk(NamedTuple):
    """Teams of threads, each a rectangle of adjacent accesses, that start `team_pitch` apart and move in step."""

    iterations: Pair
    delta: Pair  # elements
    team: Pair  # threads
    teams_across: int = 1
    team_pitch: Pair = (0, 0)  # elements


class ThreadMap(ABC):
    """Deals a tile of `shape` out to `threads` threads, `elements_per_access` contiguous elements at a time."""

    shape: Pair
    threads: int
    elements_per_access: int

    def __post_init__(self) -> None:
        name = type(self).__name__
        self._set("shape", integers(f"{name}'s shape (contiguous, strided)", self.shape, 2, least=1))
        for count in ("threads", "elements_per_access"):
            self._set(count, *integers(f"{name}'s {count}", getattr(self, count), 1, least=1))
        self._require_multiple("the contiguous size", self.shape[0], "elements_per_access", self.elements_per_access)
        if not self.steps:
            raise Error(f"{self} has more threads across than accesses to make. Use fewer threads or a wider tile.")
        if (touched := self.steps * self.threads * self.elements_per_access) > MAX_TILE:
            raise Error(f"{self} touches {touched:,} elements, and the limit is {MAX_TILE:,}. Use a smaller tile.")

    @abstractmethod
    def _plan(self, across: int, lines: int) -> Walk:
        """The walk over `lines` lines of `across` accesses each. Refuses what CUTLASS would not compile."""

    @cached_property
    def _walk(self) -> Walk:
        return self._plan(self.shape[0] // self.elements_per_access, self.shape[1])

    @property
    def iterations(self) -> Pair:
        """How many accesses each thread makes along each dimension."""
        return self._walk.iterations

    @property
    def delta(self) -> Pair:
        """The distance between a thread's accesses along each dimension, in elements."""
        return self._walk.delta

    @property
    def steps(self) -> int:
        return math.prod(self.iterations)

    @property
    def initial_offsets(self) -> np.ndarray:
        """[thread, 2]: where each thread starts."""
        walk = self._walk
        team, member = divmod(np.arange(self.threads), math.prod(walk.team))
        within = _on_grid(member, walk.team[0]) * (self.elements_per_access, 1)
        return _on_grid(team, walk.teams_across) * walk.team_pitch + within

    @property
    def coordinates(self) -> np.ndarray:
        """[step, thread, 2]: the first element of each access, contiguous iterations fastest. May pass the shape."""
        moves = _on_grid(np.arange(self.steps), self.iterations[0]) * self.delta
        return moves[:, None] + self.initial_offsets

    @property
    def element_coordinates(self) -> np.ndarray:
        """[step, thread, element, 2]: every element of each access."""
        return self.coordinates[:, :, None] + np.outer(np.arange(self.elements_per_access), (1, 0))

    @property
    def covers_tile(self) -> bool:
        """Whether every element is touched. CUTLASS compiles raked maps whose warps leave part of the tile out."""
        firsts = self.coordinates.reshape(-1, 2)
        inside = firsts[(firsts < self.shape).all(axis=1)]  # no map repeats an access
        return len(inside) * self.elements_per_access == math.prod(self.shape)

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _require_multiple(self, what: str, value: int, of: str, divisor: int) -> None:
        if value % divisor:
            raise Error(f"In {self}, {what} ({value}) must be a multiple of {of} ({divisor}).")

    def _stack_lines(self, across: int, lines: int) -> Walk:
        """The threads span whole lines, and move down together."""
        self._require_multiple("the number of threads", self.threads, "the accesses in a line", across)
        at_once = self.threads // across
        return Walk((1, ceil_div(lines, at_once)), (1, at_once), (across, at_once))

    def _sweep_lines(self, across: int, lines: int) -> Walk:
        """The threads move along one line, then along the next."""
        self._require_multiple("the accesses in a line", across, "the number of threads", self.threads)
        return Walk((across // self.threads, lines), (self.threads * self.elements_per_access, 1), (self.threads, 1))

    def _rake(self, across: int, lines: int, warp: Pair) -> Walk:
        """Each warp has a rectangle of the tile to itself. Warps are stacked first, and then set side by side."""
        self._require_multiple("the accesses in a line", across, "a warp's width", warp[0])
        self._require_multiple("the strided size", lines, "a warp's height", warp[1])
        warps = self.threads // math.prod(warp)
        if not warps:
            raise Error(f"{self} needs at least one whole warp of {math.prod(warp)} threads.")
        warps_down = min(warps, lines // warp[1])
        warps_across = warps // warps_down
        iterations = (across // warp[0] // warps_across, lines // warp[1] // warps_down)
        delta = (warp[0] * self.elements_per_access, warp[1])
        return Walk(iterations, delta, warp, warps_across, (iterations[0] * delta[0], iterations[1] * delta[1]))


@dataclass(frozen=True)
class PitchLinearStripminedThreadMap(ThreadMap):
    """Consecutive threads take consecutive accesses, line after line. The last step may reach past the shape."""

    shape: Pair
    threads: int
    elements_per_access: int = 1

    def _plan(self, across: int, lines: int) -> Walk:
        return self._stack_lines(across, lines) if self.threads >= across else self._sweep_lines(across, lines)


@dataclass(frozen=True)
class PitchLinearWarpRakedThreadMap(ThreadMap):
    """Each warp, its lanes set out as `warp_arrangement`, works through its own rectangle of the tile."""

    shape: Pair
    threads: int
    warp_arrangement: Pair
    elements_per_access: int = 1

    def _plan(self, across: int, lines: int) -> Walk:
        arrangement = integers("warp_arrangement (contiguous, strided)", self.warp_arrangement, 2, least=1)
        self._set("warp_arrangement", arrangement)
        return self._rake(across, lines, arrangement)


def _on_grid(index: np.ndarray, width: int) -> np.ndarray:
    """[..., 2]: the place of each index on a grid that is filled line by line."""
    return np.stack([index % width, index // width], axis=-1)
