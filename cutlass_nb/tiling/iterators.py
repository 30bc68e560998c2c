"""Tile iterators: a thread map laid on a matrix, moving a tile between memory and fragments."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb.errors import Error
from cutlass_nb.hardware import IDLE, WARP_SIZE
from cutlass_nb.hardware.lanes import ACCESS_WIDTHS
from cutlass_nb.layout import ColumnMajor, Layout, PitchLinear, RowMajor
from cutlass_nb.layout.base import MAX_OFFSET, adjacent_axis, ceil_div, integers
from cutlass_nb.tiling.fragments import as_elements
from cutlass_nb.tiling.predicates import PredicateVector
from cutlass_nb.tiling.shapes import Coord
from cutlass_nb.tiling.tensors import TensorRef
from cutlass_nb.tiling.thread_maps import ThreadMap

_DIRECTIONS = ("contiguous", "strided")


@dataclass(frozen=True)
class TileIterator:
    """The accesses to the tile of `view` that begins at `origin`. Coordinates are in the order of the view's layout.

    `contiguous_axis` is the axis that the thread map's vectors lie along; by default, the one adjacent in memory.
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
        object.__setattr__(self, "contiguous_axis", axis)
        object.__setattr__(self, "origin", Coord(integers("origin", self.origin, 2, least=-MAX_OFFSET)))

    @property
    def tile(self) -> Coord:
        """The tile's extent."""
        return Coord(self.thread_map.shape[self._order])

    @property
    def width(self) -> int:
        """The bytes in an access."""
        return ceil_div(self._access_bits, 8)

    @property
    def element_coordinates(self) -> np.ndarray:
        """[step, thread, element, 2]: every element of each access, within the view or not."""
        return self.thread_map.element_coordinates[..., self._order] + self.origin

    @property
    def element_predicates(self) -> np.ndarray:
        """[step, thread, element]: whether the element is moved. An access that straddles the far edge is cut short."""
        points = self.element_coordinates
        end = np.array((self.tile + self.origin).min(self.view.extent))
        inside = np.asarray(((points >= 0) & (points < end)).all(axis=-1))
        return inside & inside[..., :1]

    @property
    def coordinates(self) -> np.ndarray:
        """[step, thread, 2]: the first element of each access."""
        return self.element_coordinates[:, :, 0]

    @property
    def predicates(self) -> np.ndarray:
        """[step, thread]: whether the access is made, which it is if it begins within both the tile and the view."""
        return self.element_predicates[..., 0]

    @property
    def predicate_vector(self) -> PredicateVector:
        """[thread, step]: the predicates as each thread keeps them."""
        return PredicateVector(self.predicates.T)

    @property
    def offsets(self) -> np.ndarray:
        """[step, thread]: where each access begins in the view's `data`, in elements; -1 if predicated off."""
        return self._element_offsets[..., 0].copy()

    @property
    def addresses(self) -> np.ndarray:
        """[step, warp, 32]: the same in bytes, warp by warp, as `cn.wavefronts` takes them. Idle lanes hold -1."""
        offsets = self.offsets
        addresses = np.where(offsets == IDLE, IDLE, offsets * self.view.element_bits // 8)
        whole_warps = np.pad(addresses, [(0, 0), (0, -self.thread_map.threads % WARP_SIZE)], constant_values=IDLE)
        return whole_warps.reshape(len(offsets), -1, WARP_SIZE)

    def advanced(self, tiles: int = 1) -> Self:
        """The iterator that many tiles further on."""
        (tiles,) = integers("tiles", tiles, 1, least=-MAX_OFFSET)
        direction = (1, 0) if self._advance_axis == 0 else (0, 1)
        return replace(self, origin=self.tile * direction * tiles + self.origin)

    def __iter__(self) -> Iterator[Self]:
        """This tile and each after it, up to the view's edge."""
        axis = self._advance_axis
        return map(self.advanced, range(ceil_div(self.view.extent[axis] - self.origin[axis], self.tile[axis])))

    @property
    def _order(self) -> slice:
        """Turns (contiguous, strided) into the view's order."""
        return slice(None, None, -1 if self.contiguous_axis else 1)

    @property
    def _advance_axis(self) -> int:
        return _DIRECTIONS[self._order].index(self.advance)

    @property
    def _access_bits(self) -> int:
        return self.thread_map.elements_per_access * self.view.element_bits

    @cached_property
    def _element_offsets(self) -> np.ndarray:
        """[step, thread, element], once each access is known to be one that a GPU can make."""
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
    """Reads a tile into fragments."""

    def load(self) -> np.ndarray:
        """[thread, value]: each thread's accesses, one after another. What is predicated off reads as 0."""
        offsets = _by_thread(self._element_offsets)
        fragment = np.zeros(offsets.shape, self.view.dtype)
        fragment[offsets != IDLE] = self.view.data[offsets[offsets != IDLE]]
        return fragment


class TileStoreIterator(TileIterator):
    """Writes fragments to a tile."""

    def store(self, fragment: ArrayLike) -> None:
        """Writes [thread, value], leaving out what is predicated off."""
        offsets, values = _by_thread(self._element_offsets), as_elements(fragment, self.view.dtype)
        if values.shape != offsets.shape:
            raise Error(f"{self.thread_map} stores a [thread, value] fragment of {offsets.shape}, not {values.shape}.")
        if not self.view.data.flags.writeable:
            raise Error(f"The memory of {self.view} is read-only. Store to a copy.")
        self.view.data[offsets[offsets != IDLE]] = values[offsets != IDLE]


def _by_thread(accesses: np.ndarray) -> np.ndarray:
    return accesses.swapaxes(0, 1).reshape(accesses.shape[1], -1)


def _vector_axis(layout: Layout) -> int:
    if type(layout) in (RowMajor, ColumnMajor, PitchLinear):  # known even for a single row or column
        return int(type(layout) is RowMajor)
    return adjacent_axis(layout)
