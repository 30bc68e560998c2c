"""`Layout`, the base class of all layouts, and the checks on the integers and coordinates that users give them."""

import math
import operator
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import islice
from pkgutil import resolve_name
from typing import Any

import numpy as np

from cutlass_nb.errors import Error

Index = Any  # an integer, or an array of them

MAX_ENUMERATED = 2**26  # elements; the offsets of that many take half a gigabyte
MAX_OFFSET = 2**62
_WINDOW = 64  # how many rows and columns `adjacent_axis` samples


class Layout(ABC):
    """The base class of all layouts: a function from an element's coordinate to its offset in memory, in elements.

    A layout is immutable and hashable. Call it with integers, or with arrays of them to get many offsets at once.

    Attributes
    ----------
    extent : tuple of int
        The size along each axis.

    Examples
    --------
    >>> layout = cn.layout.RowMajor(extent=(4, 6))
    >>> layout(2, 1), layout.inverse(13), layout.capacity
    (13, (2, 1), 24)
    >>> layout.equals("(4,6):(6,1)")
    True
    """

    extent: tuple[int, ...]
    extent_is_guessed = False  # True if nobody gave an extent, and the class chose one that shows its pattern

    @property
    def memory(self) -> str | None:
        """For the layout of a parsed tensor, its memory space: "gmem", "smem", "rmem", "tmem" or "generic"."""
        return None

    @property
    def overhangs(self) -> tuple[str, ...]:
        """For the result of a divide, a warning for each mode that the tile size does not divide. Otherwise empty."""
        return ()

    @property
    def element_bits(self) -> int | None:
        """The width of an element in bits, or None if the layout does not know it."""
        return None

    @abstractmethod
    def _offset(self, *coordinate: Any, **unused: Any) -> Index:
        """Returns the offset of a coordinate that is known to lie within the extent. Each subclass has its formula."""

    @property
    @abstractmethod
    def capacity(self) -> int:
        """The number of elements to allocate."""

    @property
    def _floor(self) -> int:
        """A lower bound on the offsets, which is negative only if a stride or an offset is."""
        return 0

    def __getstate__(self) -> dict[str, Any]:
        """Returns the state to pickle, without the large table of offsets that `inverse` caches."""
        return {name: value for name, value in vars(self).items() if name != "_memory_order"}

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.extent)

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return math.prod(self.extent)

    def __call__(self, *coordinate: Index) -> Index:
        """Returns the offset of a coordinate, whose parts are integers or arrays that broadcast together."""
        if len(coordinate) == 1 and isinstance(coordinate[0], tuple if self.rank == 1 else tuple | list):
            coordinate = tuple(coordinate[0])
        if len(coordinate) != self.rank:
            raise Error(f"{self} has extent {self.extent}, so it takes {self.rank} coordinates, not {len(coordinate)}.")
        parts = list(map(checked_index, coordinate, self.extent))
        if any(isinstance(part, np.ndarray) for part in parts):
            self._check_int64()
        return self._offset(*broadcastable(parts))

    def offsets(self) -> np.ndarray:
        """Returns the offset of every coordinate, as an int64 array shaped like the extent."""
        if self.size > MAX_ENUMERATED:
            raise Error(
                f"{self} has {self.size:,} elements, and at most {MAX_ENUMERATED:,} can be listed. "
                "Call it on the coordinates that you need, or give it a smaller extent."
            )
        if self.size == 0:
            return np.empty(self.extent, np.int64)
        self._check_int64()
        table = self._offset(*np.indices(self.extent, dtype=np.int64, sparse=True))
        return table if np.shape(table) == self.extent else np.broadcast_to(table, self.extent).astype(np.int64)

    def _check_int64(self) -> None:  # noqa: B027
        """Raises `Error` if an offset might overflow int64. It is called before offsets are computed in arrays."""

    def inverse(self, offset: Index) -> tuple[Index, ...]:
        """Returns the coordinate stored at an offset, or arrays of coordinates for an array of offsets.

        Raises `Error` if no coordinate has that offset, or if several do.
        """
        wanted = _array(offset)
        if wanted.size and wanted.dtype.kind not in "iu":
            raise Error(f"An offset must be an integer of at most 64 bits, or an array of them, not {offset!r}.")
        order, table = self._memory_order
        first, end = (np.searchsorted(table, wanted.astype(np.int64), side) for side in ("left", "right"))
        if np.any(first == end):
            span = f"has offsets from {table[0]} to {table[-1]}" if table.size else "is empty"
            hole = np.extract(first == end, wanted)[0]
            where = "in a hole of" if table.size and table[0] < hole < table[-1] else "outside"
            raise Error(f"No coordinate is at offset {hole}: it is {where} {self}, which {span}.")
        if np.any(end - first > 1):
            shared = self._describe_overlap(np.extract(end - first > 1, first)[0])
            raise Error(f"{self} overlaps itself, so it has no inverse there: {shared}.")
        coordinate = np.unravel_index(order[first], self.extent)
        return tuple(part if wanted.ndim else int(part) for part in coordinate)

    @cached_property
    def _memory_order(self) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays: the row-major indices of all coordinates, sorted by offset, and the offset of each."""
        table = self.offsets().ravel()
        order = np.argsort(table, kind="stable")
        return order, table[order]

    def _describe_overlap(self, position: int) -> str:
        """Names, for an error, the two coordinates at `position` and `position + 1` in order of offset."""
        order, table = self._memory_order
        one, another = (tuple(map(int, np.unravel_index(each, self.extent))) for each in order[position : position + 2])
        return f"{one} and {another} are both at offset {table[position]}"

    @cached_property
    def _footprint(self) -> tuple[int, int, int]:
        """(lowest offset, highest offset, number of distinct offsets)."""
        table = np.sort(self.offsets(), axis=None)
        if not table.size:
            return 0, -1, 0
        return int(table[0]), int(table[-1]), 1 + int(np.count_nonzero(table[1:] != table[:-1]))

    @property
    def is_injective(self) -> bool:
        """Whether every coordinate has an offset of its own."""
        return self._footprint[2] == self.size

    @property
    def warnings(self) -> tuple[str, ...]:
        """Messages on likely mistakes, such as coordinates that share an offset, or offsets outside the allocation.

        They also report a divide whose last tile is partial, and a swizzle that may have been meant to act on bytes.
        """
        return self.overhangs + self._hazards() + self._other_reading()

    def _other_reading(self, bits: int | None = None) -> tuple[str, ...]:
        """Returns a warning if the layout's swizzle acts on element offsets but may have been meant for byte offsets.

        `bits` is the width of an element. The result is a tuple of messages, which is empty in this base class.
        """
        return ()

    def _hazards(self) -> tuple[str, ...]:
        """Returns warnings on shared offsets and on offsets outside the allocation; none if too large to list."""
        try:
            least, greatest, different = self._footprint
        except Error:
            return ()
        found = []
        if different < self.size:
            found.append(f"{self} overlaps itself: its {self.size:,} coordinates share {different:,} offsets.")
        if greatest >= self.capacity:
            found.append(f"{self} overruns its capacity of {self.capacity:,}: it reaches offset {greatest:,}.")
        if least < 0:
            found.append(f"{self} reaches offset {least:,}, before the start of its memory.")
        return tuple(found)

    def equals(self, other: "Layout | str") -> bool:
        """Returns whether `other` has the same extent and offsets.

        `other` may be text. If that gives no extent, as "RowMajor" does not, it is read with this layout's extent.
        """
        if isinstance(other, str):
            other = from_text(other, self.extent)
        if not isinstance(other, Layout):
            raise Error(f"A layout can be compared with a layout or the text of one, not with {other!r}.")
        return self == other or (self.extent == other.extent and np.array_equal(self.offsets(), other.offsets()))

    def to_cute(self) -> "Layout":
        """Returns the simplest CuTe layout with the same extent and offsets, or raises `Error` if there is none."""
        raise Error(f"{type(self).__name__} has no CuTe form. A subclass of FormulaLayout finds one from its offsets.")

    def to_cpp(self) -> str:
        """Returns the layout as a C++ type. One that has no class in C++ is written as its CuTe equivalent."""
        return self.to_cute().to_cpp()


def parsed(given: Any) -> Any:
    """Parses `given` as `cn.parse` does if it is text, and otherwise returns it unchanged."""
    return read_text(given) if isinstance(given, str) else given


def read_text(text: str, extent: tuple[int, ...] | None = None, parser: str = "reading:parse") -> Any:
    """Parses text into a layout or other object, with `extent` if the text allows that, and otherwise without.

    `parser` names the function to call, as "module:function" within `cutlass_nb.notation`. It is imported at the time
    of the call, because that package imports every layout class. This is how methods such as `Layout.equals` accept
    text.
    """
    parse = resolve_name(f"cutlass_nb.notation.{parser}")
    try:
        return parse(text, extent)
    except Error:
        return parse(text)


def from_text(text: str, extent: tuple[int, ...] | None = None) -> Layout:
    """Parses text into a `Layout`, with `extent` if it has none. Raises for other objects, such as a tiled copy."""
    return read_text(text, extent, "layouts:parse")


def integers(what: str, value: Any, count: int, least: int = 0) -> tuple[int, ...]:
    """Returns `value` as a tuple of `count` Python integers, each from `least` to 2^62. A lone integer counts as one.

    Otherwise it raises `Error`. `what` names the argument in the message, as in "The extent".
    """
    try:
        parts = tuple(map(operator.index, islice(value, count + 1) if np.iterable(value) else [value]))
    except TypeError:
        parts = ()
    if len(parts) != count or not all(least <= part <= MAX_OFFSET for part in parts):
        wanted = "an integer" if count == 1 else f"{count} integers"
        raise Error(f"{what} must be {wanted} from {least} to 2^62, not {value!r}.")
    return parts


def checked_index(value: Any, size: int) -> Index:
    """Returns `value` as a Python integer or an int64 array, after checking that it lies in range(size)."""
    index = value if isinstance(value, int) else _array(value)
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


def broadcastable(parts: list[Index]) -> list[Index]:
    """Returns the parts of a coordinate, after checking that those that are arrays broadcast together."""
    if shapes := [part.shape for part in parts if isinstance(part, np.ndarray)]:
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise Error(f"Arrays of coordinates must broadcast together, and shapes {shapes} do not.") from None
    return parts


def _array(value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:
        raise Error(f"{value!r:.80} is ragged. Give integers, or a rectangular array of them.") from None


def adjacent_axis(layout: Layout) -> int:
    """Returns the axis of a 2-D layout along which elements are adjacent in memory: 1 if row-major, 0 if column-major.

    It is the axis along which the offset most often changes by 1 or, in a tie, has the smallest non-zero step.
    """
    window = tuple(min(size, _WINDOW) for size in layout.extent)
    offsets = np.broadcast_to(layout(*np.indices(window, sparse=True)), window)

    def adjacency(axis: int) -> tuple[float, float]:
        steps = np.abs(np.diff(offsets, axis=axis))
        steps = steps[steps > 0]
        return (float((steps == 1).mean()), -float(steps.min())) if steps.size else (0, -np.inf)

    return max((1, 0), key=adjacency)


def ceil_div(dividend: Index, divisor: Index) -> Index:
    return -(-dividend // divisor)


def round_up(value: Index, multiple: Index) -> Index:
    return ceil_div(value, multiple) * multiple
