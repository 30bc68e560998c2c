"""Tile iterators, which place a thread map on a matrix and move its tiles between memory and threads' registers."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb.errors import Error
from cutlass_nb.hardware.lanes import ACCESS_WIDTHS, IDLE, by_warp
from cutlass_nb.layout.base import MAX_OFFSET, Layout, adjacent_axis, ceil_div, integers
from cutlass_nb.layout.matrix import ColumnMajor, RowMajor
from cutlass_nb.layout.pitch_linear import PitchLinear
from cutlass_nb.tiling.fragments import as_elements
from cutlass_nb.tiling.predicates import PredicateVector
from cutlass_nb.tiling.shapes import Coord
from cutlass_nb.tiling.tensors import TensorRef
from cutlass_nb.tiling.thread_maps import ThreadMap

_DIRECTIONS = ("contiguous", "strided")


@dataclass(frozen=True)
class TileIterator:
    """The accesses that a block's threads make to one tile of a matrix: their coordinates, addresses and predicates.

    An iterator is immutable. `advanced` returns one for a later tile, and a `for` loop visits each tile in turn.

    Parameters
    ----------
    view : TensorRef
        A matrix in memory. Coordinates are in the order of its layout's axes.
    thread_map : ThreadMap
        Which elements of a tile each thread accesses.
    origin : (int, int)
        The coordinate of the tile's first element.
    advance : "strided" or "contiguous"
        The axis along which the next tile lies.
    contiguous_axis : 0 or 1, optional
        The axis of the view that the thread map's vectors lie along. By default, the one that is contiguous in memory.

    Examples
    --------
    >>> view = cn.tiling.TensorView.of(np.arange(24, dtype=np.int32).reshape(3, 8))
    >>> threads = cn.tiling.PitchLinearStripminedThreadMap((8, 2), threads=4, elements_per_access=4)
    >>> [tile.offsets.tolist() for tile in cn.tiling.TileIterator(view, threads)]  # the last tile is half outside
    [[[0, 4, 8, 12]], [[16, 20, -1, -1]]]
    """

    view: TensorRef
    thread_map: ThreadMap
    origin: Sequence[int] = (0, 0)
    _: KW_ONLY
    advance: str = "strided"
    contiguous_axis: int = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if not isinstance(self.view, TensorRef) or len(self.view.extent) != 2:
            raise Error("A tile iterator needs a view with two axes, such as TensorView.of(matrix).")
        if not isinstance(self.thread_map, ThreadMap):
            raise Error(f"{self.thread_map!r} is not a thread map. Use one such as TileTraitsStandard((32, 8), 64).")
        if self.advance not in _DIRECTIONS:
            raise Error(f"advance must be 'strided' or 'contiguous', not {self.advance!r}.")
        if np.ndim(self.contiguous_axis) or self.contiguous_axis not in (None, 0, 1):
            raise Error(f"contiguous_axis must be 0 or 1, not {self.contiguous_axis!r}.")
        if self._access_bits not in (1, 2, 4, *(8 * width for width in ACCESS_WIDTHS)):
            raise Error(
                f"{self.thread_map.elements_per_access} elements of {self.view.dtype} are {self._access_bits} bits, "
                "but an access is a power of two up to 128. Change elements_per_access."
            )
        axis = _vector_axis(self.view.layout) if self.contiguous_axis is None else int(self.contiguous_axis)
        vars(self).update(contiguous_axis=axis, origin=Coord(integers("origin", self.origin, 2, least=-MAX_OFFSET)))

    @property
    def tile(self) -> Coord:
        """The tile's extent, in the order of the view's axes."""
        return Coord(self.thread_map.shape[self._order])

    @property
    def width(self) -> int:
        """The bytes that a thread moves in one access."""
        return ceil_div(self._access_bits, 8)

    @property
    def element_coordinates(self) -> np.ndarray:
        """The coordinate of every element of each access, even outside the view: [step, thread, element, 2]."""
        return self.thread_map.thread_values.by_step[..., self._order] + self.origin

    @property
    def element_predicates(self) -> np.ndarray:
        """Whether each element is loaded or stored, as booleans shaped [step, thread, element].

        It is if both it and the first element of its access lie inside the tile and the matrix.
        """
        points = self.element_coordinates
        end = np.array((self.tile + self.origin).min(self.view.extent))
        inside = np.asarray(((points >= 0) & (points < end)).all(axis=-1))
        return inside & inside[..., :1]

    @property
    def coordinates(self) -> np.ndarray:
        """The coordinate at which each access starts: [step, thread, 2]."""
        return self.element_coordinates[:, :, 0]

    @property
    def predicates(self) -> np.ndarray:
        """Whether each access is made, which it is if it starts inside both the tile and the view: [step, thread]."""
        return self.element_predicates[..., 0]

    @property
    def predicate_vector(self) -> PredicateVector:
        """The predicates packed as a kernel keeps them, one bit for each of a thread's accesses."""
        return PredicateVector(self.predicates.T)

    @property
    def offsets(self) -> np.ndarray:
        """The index in the view's `data` at which each access starts, or -1 if it is predicated off: [step, thread]."""
        return self._element_offsets[..., 0].copy()

    @property
    def addresses(self) -> np.ndarray:
        """The byte offset of each access in the view's `data`, shaped [step, warp, 32] as `cn.wavefronts` takes it.

        A lane that makes no access, as when it is predicated off, has -1.
        """
        return by_warp(np.where(self.offsets == IDLE, IDLE, self.offsets * self.view.element_bits // 8))

    def advanced(self, tiles: int = 1) -> Self:
        """Returns the iterator for the tile that lies `tiles` tiles further in the direction `advance`."""
        (tiles,) = integers("tiles", tiles, 1, least=-MAX_OFFSET)
        direction = (1, 0) if self._advance_axis == 0 else (0, 1)
        return replace(self, origin=self.tile * direction * tiles + self.origin)

    def __iter__(self) -> Iterator[Self]:
        """Yields an iterator for this tile and for each later one, up to the view's edge."""
        axis = self._advance_axis
        return map(self.advanced, range(ceil_div(self.view.extent[axis] - self.origin[axis], self.tile[axis])))

    @property
    def _order(self) -> slice:
        """The slice that reorders a (contiguous, strided) pair into the order of the view's axes."""
        return slice(None, None, -1 if self.contiguous_axis else 1)

    @property
    def _advance_axis(self) -> int:
        return _DIRECTIONS[self._order].index(self.advance)

    @property
    def _access_bits(self) -> int:
        return self.thread_map.elements_per_access * self.view.element_bits

    @cached_property
    def _element_offsets(self) -> np.ndarray:
        """The index in the view's `data` of each element, or -1 if it is predicated off: [step, thread, element].

        Raises if an access's elements are not adjacent in memory, or are misaligned.
        """
        moved, length = self.element_predicates, self.thread_map.elements_per_access
        offsets = np.full(moved.shape, IDLE)
        offsets[moved] = self.view.offset(*self.element_coordinates[moved].T)
        first = offsets[..., :1]
        for faulty, fault, remedy in [
            (offsets != first + np.arange(length), "are not adjacent in memory", "Change contiguous_axis"),
            (first % length != 0, f"do not begin at a multiple of {length}", "Pad the stride, move the origin"),
        ]:
            if (wrong := (faulty & moved).any(axis=-1)).any():
                raise Error(
                    f"The {length} elements from {tuple(self.coordinates[wrong][0].tolist())} of {self.view} {fault}, "
                    f"so no one access can move them. {remedy}, or lower elements_per_access."
                )
        return offsets


class TileLoadIterator(TileIterator):
    """A tile iterator that reads its tile into fragments: the values that each thread holds in registers.

    Parameters
    ----------
    view : TensorRef
        A matrix in memory. Coordinates are in the order of its layout's axes.
    thread_map : ThreadMap
        Which elements of a tile each thread accesses.
    origin : (int, int)
        The coordinate of the tile's first element.
    advance : "strided" or "contiguous"
        The axis along which the next tile lies.
    contiguous_axis : 0 or 1, optional
        The axis of the view that the thread map's vectors lie along. By default, the one that is contiguous in memory.

    Examples
    --------
    >>> view = cn.tiling.TensorView.of(np.arange(24, dtype=np.int32).reshape(3, 8))
    >>> threads = cn.tiling.PitchLinearStripminedThreadMap((8, 2), threads=4, elements_per_access=4)
    >>> cn.tiling.TileLoadIterator(view, threads).load()[3].tolist()  # thread 3
    [12, 13, 14, 15]
    """

    def load(self) -> np.ndarray:
        """Reads the tile into a [thread, value] array. Elements that are predicated off read as 0."""
        offsets = _by_thread(self._element_offsets)
        fragment = np.zeros(offsets.shape, self.view.dtype)
        fragment[offsets != IDLE] = self.view.data[offsets[offsets != IDLE]]
        return fragment


class TileStoreIterator(TileIterator):
    """A tile iterator that writes the threads' fragments to its tile.

    Parameters
    ----------
    view : TensorRef
        A matrix in memory. Coordinates are in the order of its layout's axes.
    thread_map : ThreadMap
        Which elements of a tile each thread accesses.
    origin : (int, int)
        The coordinate of the tile's first element.
    advance : "strided" or "contiguous"
        The axis along which the next tile lies.
    contiguous_axis : 0 or 1, optional
        The axis of the view that the thread map's vectors lie along. By default, the one that is contiguous in memory.

    Examples
    --------
    >>> view = cn.tiling.TensorView.of(np.arange(24, dtype=np.int32).reshape(3, 8))
    >>> threads = cn.tiling.PitchLinearStripminedThreadMap((8, 2), threads=4, elements_per_access=4)
    >>> cn.tiling.TileStoreIterator(view, threads).store(np.zeros((4, 4)))
    >>> view.read()[:, 1].tolist()
    [0, 0, 17]
    """

    def store(self, fragment: ArrayLike) -> None:
        """Writes a [thread, value] array to the tile, skipping the elements that are predicated off."""
        offsets, values = _by_thread(self._element_offsets), as_elements(fragment, self.view.dtype)
        if values.shape != offsets.shape:
            raise Error(f"{self.thread_map} stores a [thread, value] fragment of {offsets.shape}, not {values.shape}.")
        if not self.view.data.flags.writeable:
            raise Error(f"The memory of {self.view} is read-only. Store to a copy.")
        self.view.data[offsets[offsets != IDLE]] = values[offsets != IDLE]


def _by_thread(accesses: np.ndarray) -> np.ndarray:
    """Regroups [step, thread, element] as [thread, value], the order in which a fragment holds its values."""
    return accesses.swapaxes(0, 1).reshape(accesses.shape[1], -1)


def _vector_axis(layout: Layout) -> int:
    """The axis of a matrix layout that is contiguous in memory."""
    if type(layout) in (RowMajor, ColumnMajor, PitchLinear):  # known even for a single row or column
        return int(type(layout) is RowMajor)
    return adjacent_axis(layout)
