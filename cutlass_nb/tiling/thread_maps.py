"""CUTLASS 2.x's thread maps: which elements of a tile each thread accesses at each step.

Every pair here is (contiguous, strided), and a row is a run of the tile along its contiguous axis.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.hardware.thread_values import MAX_VALUES, ThreadValueMap, vectors_from
from cutlass_nb.layout.base import ceil_div, integers

Pair = tuple[int, ...]


class ThreadArrangement(NamedTuple):
    """How a thread map places its threads on the tile and moves them. Every pair is (contiguous, strided).

    Threads form groups, often warps, each a rectangle of `group_shape` threads that access adjacent vectors. The groups
    lie on a grid that is `groups_across` wide, and start `group_pitch` elements apart. Each thread makes `iterations`
    accesses along the two dimensions, `delta` elements apart.
    """

    iterations: Pair
    delta: Pair  # elements
    group_shape: Pair  # threads
    groups_across: int = 1
    group_pitch: Pair = (0, 0)  # elements


class ThreadMap(ABC):
    """Base class of the thread maps, which share a tile out among threads, one vector of contiguous elements at a time.

    Attributes
    ----------
    shape : (int, int)
        The tile's (contiguous, strided) size, in elements.
    threads, elements_per_access : int
        The number of threads, and the length of the vector that each moves at once.

    Examples
    --------
    >>> thread_map = cn.tiling.PitchLinearStripminedThreadMap((64, 32), threads=128, elements_per_access=8)
    >>> thread_map.iterations, thread_map.delta
    ((1, 2), (1, 16))
    >>> thread_map.coordinates[:, 9].tolist()  # thread 9, at each step
    [[8, 1], [8, 17]]
    """

    shape: Pair
    threads: int
    elements_per_access: int

    def __post_init__(self) -> None:
        name = type(self).__name__
        shape = integers(f"{name}'s shape (contiguous, strided)", self.shape, 2, least=1)
        (threads,) = integers(f"{name}'s threads", self.threads, 1, least=1)
        (vector,) = integers(f"{name}'s elements_per_access", self.elements_per_access, 1, least=1)
        vars(self).update(shape=shape, threads=threads, elements_per_access=vector)
        self._require_multiple("the contiguous size", shape[0], "elements_per_access", vector)
        if not self.steps:
            raise Error(f"{self} has more threads across than accesses to make. Use fewer threads or a wider tile.")
        if (touched := self.steps * threads * vector) > MAX_VALUES:
            raise Error(f"{self} touches {touched:,} elements, and the limit is {MAX_VALUES:,}. Use a smaller tile.")

    @abstractmethod
    def _arrange(self, across: int, rows: int) -> ThreadArrangement:
        """Places the threads on a tile of `rows` rows of `across` vectors. Raises if CUTLASS would reject it."""

    @cached_property
    def _arrangement(self) -> ThreadArrangement:
        return self._arrange(self.shape[0] // self.elements_per_access, self.shape[1])

    @property
    def iterations(self) -> Pair:
        """How many accesses each thread makes along the (contiguous, strided) dimensions."""
        return self._arrangement.iterations

    @property
    def delta(self) -> Pair:
        """The (contiguous, strided) distances between a thread's successive accesses, in elements."""
        return self._arrangement.delta

    @property
    def steps(self) -> int:
        """The number of accesses that each thread makes."""
        return math.prod(self.iterations)

    @property
    def initial_offsets(self) -> np.ndarray:
        """The (contiguous, strided) coordinate of each thread's first access, shaped [thread, 2]."""
        _, _, group_shape, groups_across, group_pitch = self._arrangement
        group, member = divmod(np.arange(self.threads), math.prod(group_shape))
        within = _on_grid(member, group_shape[0]) * (self.elements_per_access, 1)
        return _on_grid(group, groups_across) * group_pitch + within

    @property
    def coordinates(self) -> np.ndarray:
        """The (contiguous, strided) coordinate at which each access starts, shaped [step, thread, 2].

        A thread's steps go along the contiguous dimension first. Some accesses may lie outside the shape.
        """
        moves = _on_grid(np.arange(self.steps), self.iterations[0]) * self.delta
        return moves[:, None] + self.initial_offsets

    @cached_property
    def thread_values(self) -> ThreadValueMap:
        """This map as a `ThreadValueMap`, which gives the tile coordinate of each (thread, value).

        A thread's values are the elements of its first access, then those of its second, and so on.
        """
        return vectors_from(self.coordinates, self.shape, self.elements_per_access, axis=0)

    @property
    def element_coordinates(self) -> np.ndarray:
        """The (contiguous, strided) coordinate of every element of each access, shaped [step, thread, element, 2]."""
        return self.thread_values.by_step.copy()

    @property
    def covers_tile(self) -> bool:
        """Whether every element of the tile is accessed by some thread.

        It can be false for a `PitchLinearWarpRakedThreadMap` whose warps do not divide the tile, which CUTLASS also
        accepts.
        """
        return int(self.thread_values.inside.sum()) == math.prod(self.shape)  # no map repeats an access

    def _require_multiple(self, what: str, value: int, of: str, divisor: int) -> None:
        if value % divisor:
            raise Error(f"In {self}, {what} ({value}) must be a multiple of {of} ({divisor}).")

    def _stride_major(self, across: int, rows: int) -> ThreadArrangement:
        """Arranges threads for a narrow tile: together they span one or more whole rows, and move down.

        The tile has `rows` rows, each `across` vectors long.
        """
        self._require_multiple("the number of threads", self.threads, "the accesses in a row", across)
        at_once = self.threads // across
        return ThreadArrangement((1, ceil_div(rows, at_once)), (1, at_once), (across, at_once))

    def _contiguous_major(self, across: int, rows: int) -> ThreadArrangement:
        """Arranges threads for a wide tile: they all move along one row, and then along the next.

        The tile has `rows` rows, each `across` vectors long.
        """
        self._require_multiple("the accesses in a row", across, "the number of threads", self.threads)
        delta = (self.threads * self.elements_per_access, 1)
        return ThreadArrangement((across // self.threads, rows), delta, (self.threads, 1))

    def _rake(self, across: int, rows: int, warp: Pair) -> ThreadArrangement:
        """Arranges threads so that each warp works through its own rectangle of a tile of `rows` × `across` vectors.

        `warp` is the (contiguous, strided) shape of a warp's lanes. The rectangles are stacked along the strided
        dimension, and set side by side only if there are more warps than fit that way.
        """
        self._require_multiple("the accesses in a row", across, "a warp's width", warp[0])
        self._require_multiple("the strided size", rows, "a warp's height", warp[1])
        warps = self.threads // math.prod(warp)
        if not warps:
            raise Error(f"{self} needs at least one whole warp of {math.prod(warp)} threads.")
        warps_down = min(warps, rows // warp[1])
        warps_across = warps // warps_down
        iterations = (across // warp[0] // warps_across, rows // warp[1] // warps_down)
        delta = (warp[0] * self.elements_per_access, warp[1])
        pitch = (iterations[0] * delta[0], iterations[1] * delta[1])
        return ThreadArrangement(iterations, delta, warp, warps_across, pitch)


@dataclass(frozen=True)
class PitchLinearStripminedThreadMap(ThreadMap):
    """The thread map in which consecutive threads take consecutive vectors, row after row.

    If the threads do not divide the tile evenly, the last step reaches past its shape.

    Parameters
    ----------
    shape : (int, int)
        The tile's (contiguous, strided) size, in elements.
    threads : int
        The number of threads that share the tile.
    elements_per_access : int
        The contiguous elements that a thread moves at once.

    Examples
    --------
    >>> cn.tiling.PitchLinearStripminedThreadMap((16, 8), 8, 4).initial_offsets[:6].tolist()
    [[0, 0], [4, 0], [8, 0], [12, 0], [0, 1], [4, 1]]
    """

    shape: Pair
    threads: int
    elements_per_access: int = 1

    def _arrange(self, across: int, rows: int) -> ThreadArrangement:
        return self._stride_major(across, rows) if self.threads >= across else self._contiguous_major(across, rows)


@dataclass(frozen=True)
class PitchLinearWarpRakedThreadMap(ThreadMap):
    """The thread map in which each warp works through its own rectangle of the tile.

    Parameters
    ----------
    shape : (int, int)
        The tile's (contiguous, strided) size, in elements.
    threads : int
        The number of threads that share the tile.
    warp_arrangement : (int, int)
        How many of a warp's lanes lie along the (contiguous, strided) dimensions, such as (8, 4).
    elements_per_access : int
        The contiguous elements that a thread moves at once.

    Examples
    --------
    >>> cn.tiling.PitchLinearWarpRakedThreadMap((64, 32), 128, (8, 4), 8).initial_offsets[::32].tolist()  # each warp
    [[0, 0], [0, 8], [0, 16], [0, 24]]
    """

    shape: Pair
    threads: int
    warp_arrangement: Pair
    elements_per_access: int = 1

    def _arrange(self, across: int, rows: int) -> ThreadArrangement:
        arrangement = integers("warp_arrangement (contiguous, strided)", self.warp_arrangement, 2, least=1)
        vars(self).update(warp_arrangement=arrangement)
        return self._rake(across, rows, arrangement)


def _on_grid(index: np.ndarray, width: int) -> np.ndarray:
    """The (column, row) of each index on a grid that is `width` wide and filled row by row."""
    return np.stack([index % width, index // width], axis=-1)
