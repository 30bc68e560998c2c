"""Tensors: a flat array of memory, addressed by coordinates through a layout."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout.base import MAX_ENUMERATED, Index, Layout, ceil_div, checked_index, from_text, integers
from cutlass_nb.layout.matrix import RowMajor
from cutlass_nb.layout.pitch_linear import PitchLinear
from cutlass_nb.tiling.fragments import as_elements, element_type, numbers
from cutlass_nb.tiling.shapes import Coord, Shape

MAX_BATCHES = 2**16


class TensorRef:
    """Memory addressed through a layout: `ref[coordinate]` is `data[start + layout(coordinate)]`.

    Parameters
    ----------
    data : ndarray
        The memory: a flat array, which is shared and not copied.
    layout : Layout or str
        The map from coordinates to offsets.
    start : int
        The index in `data` of offset 0.

    Examples
    --------
    >>> ref = cn.tiling.TensorRef(np.arange(12), cn.layout.ColumnMajor(extent=(3, 4)))
    >>> int(ref[1, 2])
    7
    """

    def __init__(self, data: np.ndarray, layout: Layout | str, start: int = 0) -> None:
        self.data = numbers(data)
        self.layout = _layout(layout)
        (self.start,) = integers("start", start, 1)
        self.origin = Coord([0] * self.layout.rank)
        self.extent = Coord(self.layout.extent)
        if self.data.ndim != 1:
            raise Error(f"Memory is flat, but data has shape {self.data.shape}. Use data.ravel(), or TensorView.of.")
        if self.layout.element_bits not in (None, self.element_bits):
            raise Error(
                f"{self.layout} is for elements of {self.layout.element_bits} bits, but {self.dtype} has "
                f"{self.element_bits}. Change the type or the layout."
            )

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def element_bits(self) -> int:
        """The width of an element on a GPU: 4 for int4 and 1 for bool, though NumPy gives each a byte."""
        return dtypes.bits(self.dtype)

    def offset(self, *coordinate: Index) -> Index:
        """The index in `data` of a coordinate, whose parts are integers or arrays that broadcast together."""
        parts = map(checked_index, self._parts(coordinate), self.extent)
        offsets = self.start + self.layout(*(part + first for part, first in zip(parts, self.origin, strict=True)))
        if np.any(outside := (offsets < 0) | (offsets >= self.data.size)):
            raise Error(
                f"{self} reaches offset {np.extract(outside, offsets)[0]:,}, outside its {self.data.size:,} elements "
                "of memory. Give it more, or check the layout's stride."
            )
        return offsets

    def __getitem__(self, coordinate: Any) -> Any:
        return self.data[self.offset(coordinate)]

    def __setitem__(self, coordinate: Any, values: ArrayLike) -> None:
        offsets, elements = self.offset(coordinate), as_elements(values, self.dtype)
        try:
            self.data[offsets] = elements
        except ValueError as error:
            raise Error(f"The values cannot be written to {self}: {error}.") from None

    def batches(self, count: int, stride: int | None = None) -> list[Self]:
        """Returns the `count` tensors of a strided batch: this one, and others `stride` elements apart in its memory.

        By default `stride` is the layout's capacity, so that the tensors lie end to end.
        """
        (count,) = integers("count", count, 1)
        (stride,) = integers("stride", self.layout.capacity if stride is None else stride, 1)
        if count > MAX_BATCHES:
            raise Error(f"{count:,} batches are too many to list; the limit is {MAX_BATCHES:,}.")
        if count and self.start + (count - 1) * stride >= self.data.size:
            raise Error(f"{count} batches {stride:,} apart do not fit in {self.data.size:,} elements. Give it more.")
        return [self._with(start=self.start + batch * stride) for batch in range(count)]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {'×'.join(map(str, self.extent))} {self.dtype} in {self.layout}>"

    def _parts(self, coordinate: tuple[Index, ...]) -> tuple[Index, ...]:
        """A coordinate's part for each axis, whether the parts were passed separately or as one tuple."""
        parts = coordinate[0] if len(coordinate) == 1 and isinstance(coordinate[0], tuple) else coordinate
        if len(parts) != len(self.extent) or any(isinstance(part, slice) for part in parts):
            raise Error(f"{self} takes {len(self.extent)} integers or arrays of them. For a window, use subview().")
        return parts

    def _with(self, **changes: Any) -> Self:
        """A copy of this tensor, on the same memory, with some attributes replaced."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


class TensorView(TensorRef):
    """A `TensorRef` that can also be cut down to a window, and read or written as a whole.

    Parameters
    ----------
    data : ndarray
        The memory: a flat array, which is shared and not copied.
    layout : Layout or str
        The map from coordinates to offsets.
    start : int
        The index in `data` of offset 0.

    Examples
    --------
    >>> view = cn.tiling.TensorView.of(np.arange(12).reshape(3, 4), "ColumnMajor")
    >>> view.data[:4].tolist(), view.subview((1, 2)).read().tolist()
    ([0, 4, 8, 1], [[6, 7], [10, 11]])
    """

    @staticmethod
    def of(values: ArrayLike, layout: Layout | str | None = None, dtype: Any = None) -> "TensorView":
        """Copies `values` into new memory with the given layout, row-major by default.

        A layout given as text with no extent takes the shape of `values`.
        """
        array = numbers(values)
        layout = RowMajor(extent=array.shape) if layout is None else _layout(layout, array.shape)
        if layout.rank != array.ndim or np.greater(array.shape, layout.extent).any():
            raise Error(f"{layout} has extent {layout.extent}, which cannot hold {array.shape}. Pass it extent=.")
        memory = TileAllocation(array.dtype if dtype is None else dtype, layout).data
        view = TensorView(memory, layout).subview([0] * array.ndim, array.shape)
        view.write(array)
        return view

    def subview(self, origin: Sequence[int], extent: Sequence[int] | None = None) -> Self:
        """Returns a window of size `extent` onto the same memory, from `origin`, clipped to this view's edges.

        By default the window reaches those edges.
        """
        first = Coord(integers("origin", origin, len(self.extent)))
        left = (self.extent - first).max(0)
        size = left if extent is None else left.min(integers("extent", extent, len(self.extent)))
        return self._with(origin=self.origin + first, extent=size)

    def contains(self, *coordinate: Index) -> Any:
        """Whether a coordinate lies within the extent. Arrays of coordinates give an array of booleans."""
        try:
            points = np.stack(np.broadcast_arrays(*map(numbers, self._parts(coordinate))), axis=-1)
        except ValueError as error:
            raise Error(f"Arrays of coordinates must broadcast together: {error}") from None
        return ((points >= 0) & (points < np.array(self.extent))).all(axis=-1)

    def read(self) -> np.ndarray:
        """Returns a copy of the elements, as an array shaped like the extent."""
        return self[self._all_coordinates()]

    def write(self, values: ArrayLike) -> None:
        """Sets every element from `values`, which are broadcast to the extent."""
        coordinates = self._all_coordinates()
        if (np.diff(np.sort(self.offset(coordinates), axis=None)) == 0).any():
            raise Error(f"{self.layout} gives two elements one offset, so one would be lost. Check its stride.")
        self[coordinates] = values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(), dtype)

    def _all_coordinates(self) -> tuple[np.ndarray, ...]:
        """Index arrays that together list every coordinate of the view."""
        _require_listable(self, math.prod(max(size, 1) for size in self.extent))
        return tuple(np.broadcast_arrays(*np.indices(self.extent, sparse=True)))


class TileAllocation(TensorView):
    """A `TensorView` of newly allocated, zeroed memory, such as a tile in shared memory.

    Parameters
    ----------
    dtype : dtype or str
        The element type.
    layout : Layout, Shape or str
        The layout, whose `capacity` elements are allocated. A `Shape(d, h, w, c)` stands for d·h rows of w·c elements.

    Examples
    --------
    >>> cn.tiling.TileAllocation("int4", cn.layout.RowMajor(extent=(16, 64))).nbytes
    512
    """

    def __init__(self, dtype: Any, layout: Layout | Shape | str) -> None:
        if isinstance(layout, Shape):
            layout = PitchLinear(extent=(layout.w * layout.c, layout.d * layout.h))
        layout = _layout(layout)
        _require_listable(layout, layout.capacity)
        super().__init__(np.zeros(layout.capacity, element_type(dtype)), layout)

    @property
    def nbytes(self) -> int:
        """The bytes that the tile takes on a GPU, where narrow elements are packed."""
        return ceil_div(self.data.size * self.element_bits, 8)


def _layout(layout: Layout | str, extent: tuple[int, ...] | None = None) -> Layout:
    if isinstance(layout, str):
        return from_text(layout, extent)
    if not isinstance(layout, Layout):
        raise Error(f"{layout!r} is not a layout. Use one such as cn.layout.RowMajor(extent=(8, 16)), or its text.")
    return layout


def _require_listable(owner: object, elements: int) -> None:
    if elements > MAX_ENUMERATED:
        raise Error(f"{owner} has {elements:,} elements, and the limit is {MAX_ENUMERATED:,}. Use a smaller extent.")
