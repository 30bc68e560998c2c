"""What every layout can do, given its extent and its formula."""

import math
import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from cutlass_nb.errors import Error

Index = Any  # an integer, or an array of them

MAX_ENUMERATED = 2**26  # elements; the offsets of that many take half a gigabyte
MAX_OFFSET = 2**62


class Layout(ABC):
    """A function from coordinates to offsets, counted in elements. Immutable, hashable and vectorised."""

    extent: tuple[int, ...]

    @property
    def element_bits(self) -> int | None:
        """The width of an element, if the layout knows it."""
        return None

    @abstractmethod
    def _offset(self, *coordinate: Any, **unused: Any) -> Index:
        """The formula, for a coordinate known to lie within the extent."""

    @property
    @abstractmethod
    def capacity(self) -> int:
        """The number of elements to allocate."""

    @property
    def rank(self) -> int:
        return len(self.extent)

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return math.prod(self.extent)

    def __call__(self, *coordinate: Index) -> Index:
        """The offset of a coordinate. Its parts are integers, or arrays of them that broadcast together."""
        if len(coordinate) == 1 and isinstance(coordinate[0], tuple):
            coordinate = coordinate[0]
        if len(coordinate) != self.rank:
            raise Error(f"{self} has extent {self.extent}, so it takes {self.rank} coordinates, not {len(coordinate)}.")
        return self._offset(*map(checked_index, coordinate, self.extent))

    def offsets(self) -> np.ndarray:
        """The offset of every coordinate, as an int64 array shaped like the extent."""
        if self.size > MAX_ENUMERATED:
            raise Error(
                f"{self} has {self.size:,} elements, and at most {MAX_ENUMERATED:,} can be listed. "
                "Call it on the coordinates that you need, or give it a smaller extent."
            )
        table = self._offset(*np.indices(self.extent, dtype=np.int64, sparse=True))
        return table if np.shape(table) == self.extent else np.broadcast_to(table, self.extent).astype(np.int64)

    def inverse(self, offset: Index) -> tuple[Index, ...]:
        """The coordinate that is stored at an offset, or at each of an array of offsets."""
        table = self.offsets().ravel()
        order = np.argsort(table, kind="stable")
        first, end = (np.searchsorted(table, offset, side, sorter=order) for side in ("left", "right"))
        if np.any(end - first != 1):
            raise Error(f"{self} has no single coordinate at offset {np.extract(end - first != 1, offset)[0]}.")
        coordinate = np.unravel_index(order[first], self.extent)
        return tuple(part if np.ndim(offset) else int(part) for part in coordinate)


@dataclass(frozen=True)
class CutlassLayout(Layout):
    """A class of `cutlass::layout`: its template arguments, then `extent=` and `stride=`.

    Without an extent it takes one that shows its pattern; without a stride, that of CUTLASS's `packed(extent)`.
    """

    axes: ClassVar[tuple[str, ...]] = ("row", "column")

    extent: tuple[int, ...] = field(default=None, kw_only=True)  # type: ignore[arg-type]
    stride: tuple[int, ...] = field(default=None, kw_only=True)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        name = type(self).__name__
        for argument, value in self._arguments().items():
            self._set(argument, *integers(f"{name}'s {argument}", value, count=1, least=1))
        self._check()
        extent = self._telling_extent() if self.extent is None else self.extent
        self._set("extent", integers(f"{name}'s extent ({', '.join(self.axes)})", extent, len(self.axes)))
        packed = self._packed_stride(*self.extent)
        self._set("stride", integers(f"{name}'s stride", packed if self.stride is None else self.stride, len(packed)))

    def _arguments(self) -> dict[str, int]:
        return {each.name: getattr(self, each.name) for each in fields(self) if not each.kw_only}

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check(self) -> None:
        """Refuses template arguments that CUTLASS would not compile."""

    def _telling_extent(self) -> tuple[int, ...]:
        return (8,) * len(self.axes)

    @abstractmethod
    def _packed_stride(self, *extent: Any, **unused: Any) -> tuple[int, ...]: ...

    @abstractmethod
    def _capacity(self, *extent: Any, **unused: Any) -> int: ...

    @property
    def capacity(self) -> int:
        return self._capacity(*self.extent)

    def __str__(self) -> str:
        arguments = ", ".join(map(str, self._arguments().values()))
        return type(self).__name__ + (f"<{arguments}>" if arguments else "")


def integers(what: str, value: Any, count: int, least: int = 0) -> tuple[int, ...]:
    """`value` as a tuple of `count` Python integers; a single one may come bare."""
    try:
        parts = tuple(map(operator.index, value if np.iterable(value) else [value]))
    except TypeError:
        parts = ()
    if len(parts) != count or not all(least <= part <= MAX_OFFSET for part in parts):
        wanted = "an integer" if count == 1 else f"{count} integers"
        raise Error(f"{what} must be {wanted} from {least} to 2^62, not {value!r}.")
    return parts


def checked_index(value: Any, size: int) -> Index:
    """`value` as a Python integer or an int64 array, once it is known to lie in range(size)."""
    index = value if isinstance(value, int) else np.asarray(value)
    if isinstance(index, int):
        least = greatest = index
    elif index.size == 0:
        return index.astype(np.int64)
    elif index.dtype.kind in "iu":
        least, greatest = int(index.min()), int(index.max())
    else:
        raise Error(f"A coordinate must be an integer or an array of integers, not {index.dtype} such as {value!r}.")
    if least < 0 or greatest >= size:
        raise Error(f"Coordinate {least if least < 0 else greatest} is outside its extent of {size}.")
    return index.astype(np.int64, copy=False) if isinstance(index, np.ndarray) and index.ndim else int(index)


def ceil_div(dividend: Index, divisor: Index) -> Index:
    return -(-dividend // divisor)


def round_up(value: Index, multiple: Index) -> Index:
    return ceil_div(value, multiple) * multiple
