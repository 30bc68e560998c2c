"""CuTe's `shape:stride` layouts, whose shape is a nested tuple of sizes with a stride for each."""

import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout.base import MAX_OFFSET, Index, Layout, broadcastable, checked_index, parsed
from cutlass_nb.layout.int_tuples import (
    IntTuple,
    congruent,
    cpp_type,
    int_tuple,
    leaves,
    nested_like,
    notation,
    product,
    sliced,
    wrap,
)


class Cute(Layout):
    """The base class of CuTe's layouts: plain, swizzled and composed. Their shapes may be nested.

    A nested mode can be indexed by one integer, which runs through its sizes in column-major order.
    """

    shape: IntTuple

    @cached_property
    def extent(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(map(product, wrap(self.shape)))

    def __call__(self, *coordinate: Index) -> Index:
        """The offset of `L(i)`, `L(row, column)` or a nested `L((r0, r1), column)`. Integers may be arrays."""
        given = coordinate[0] if len(coordinate) == 1 else coordinate
        if any(part is None for part in leaves(given)):
            return self._sliced(given)[0]
        if isinstance(given, list) and len(given) == self.rank > 1:
            raise Error(f"{given!r:.80} may be one coordinate or several indices. Give a tuple, or a NumPy array.")
        if not isinstance(given, tuple) or (self.rank == 1 and len(given) > 1 and len(coordinate) == 1):
            return self._at(_flat_index(given, self.shape if self.rank > 1 else wrap(self.shape)[0]))
        if len(given) != self.rank:
            raise Error(f"{self} takes one index or {self.rank} coordinates, not {len(given)}.")
        return super().__call__(*map(_flat_index, given, wrap(self.shape)))

    def _at(self, index: Index) -> Index:
        """Returns the offset of a flat (column-major) index. An index past the end continues along the last mode."""
        return self._offset(*digits(index, self.extent))

    def _sliced(self, coordinate: Any) -> tuple["Cute", int]:
        """Returns the modes at which the coordinate has None, and the offset at which that slice starts."""
        raise Error(f"{self} has no modes to slice. Compose it with a layout first.")

    def to_cute(self) -> "Cute":
        return self


@dataclass(frozen=True, repr=False)
class CuteLayout(Cute):
    """CuTe's `shape:stride`. An offset is the sum of each part of the coordinate times its stride.

    Call it with one flat index (the first mode runs fastest), with an index for each mode, or with a coordinate that
    is nested as the shape is. None in place of an index keeps that mode, and gives a slice.

    Parameters
    ----------
    shape : int or tuple
        The size of each mode. A mode may itself be a tuple of sizes.
    stride : int or tuple, optional
        A stride for each size, in the same brackets. By default the layout is compact and column-major.
    element_bits : int, optional
        The width of an element, in bits. It is ignored when layouts are compared.

    Examples
    --------
    >>> layout = cn.layout.CuteLayout((4, (2, 2)), (2, (1, 8)))
    >>> layout(13), layout(1, 3), layout(1, (1, 1))
    (11, 11, 11)
    >>> print(layout(0, None))
    ((2,2)):((1,8))
    """

    shape: IntTuple
    stride: IntTuple = None
    element_bits: int | None = field(default=None, kw_only=True, compare=False)
    memory: str | None = field(default=None, kw_only=True, compare=False)
    overhangs: tuple[str, ...] = field(default=(), kw_only=True, compare=False)

    def __post_init__(self) -> None:
        shape = int_tuple("A shape", self.shape)
        if min(leaves(shape)) < 1 or product(shape) > MAX_OFFSET:
            raise Error("A shape's integers must be positive, and their product at most 2^62.")
        stride = _compact(shape, range(len(leaves(shape)))) if self.stride is None else self.stride
        stride = int_tuple("A stride", stride)
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "stride", stride)
        if self.element_bits is not None:
            object.__setattr__(self, "element_bits", dtypes.width(self.element_bits))
        if max(map(abs, leaves(stride))) > MAX_OFFSET:
            raise Error("A stride must lie between -2^62 and 2^62.")
        if not congruent(shape, stride):
            raise Error(f"In {self}, shape and stride must have the same brackets, with a stride for each size.")
        if self.capacity > MAX_OFFSET:
            raise Error(f"The offsets of {self} pass 2^62, which is the limit.")

    def _offset(self, *coordinate: Any, **unused: Any) -> Index:
        offset = 0
        for index, shape, stride in zip(coordinate, wrap(self.shape), wrap(self.stride), strict=True):
            for digit, step in zip(digits(index, leaves(shape)), leaves(stride), strict=True):
                offset = offset + digit * step
        return offset

    def _sliced(self, coordinate: Any) -> tuple["CuteLayout", int]:
        shape, stride = sliced(self.shape, coordinate), sliced(self.stride, coordinate)
        start = self(slice_origin(coordinate))
        if not isinstance(start, int):
            raise Error("A slice is taken at one coordinate, so its other parts must be integers and not arrays.")
        return replace(self, shape=shape or 1, stride=stride if shape else 0), start

    @property
    def capacity(self) -> int:
        """The number of elements from the lowest offset to the highest, both included: CuTe's `cosize`."""
        return 1 + sum((size - 1) * abs(step) for size, step in self._leaves)

    @property
    def _floor(self) -> int:
        return sum((size - 1) * min(step, 0) for size, step in self._leaves)

    @property
    def modes(self) -> tuple["CuteLayout", ...]:
        """The top-level modes, each as a layout."""
        return tuple(map(CuteLayout, wrap(self.shape), wrap(self.stride)))

    @property
    def _leaves(self) -> list[tuple[int, int]]:
        """The (size, stride) pairs, in order, with the nesting removed."""
        return list(zip(leaves(self.shape), leaves(self.stride), strict=True))

    def to_cpp(self) -> str:
        return f"Layout<{cpp_type(self.shape, 'Shape')}, {cpp_type(self.stride, 'Stride')}>"

    def __str__(self) -> str:
        return f"{notation(self.shape)}:{notation(self.stride)}"

    def __repr__(self) -> str:
        return f"CuteLayout({self.shape}, {self.stride})"


def make_layout(shape: Any, *others: Any, stride: Any = None) -> CuteLayout:
    """Returns a CuTe layout from a shape and a stride, or from other layouts as its modes.

    Parameters
    ----------
    shape : int, tuple, CuteLayout or str
        The shape, or the first mode.
    *others
        The stride, or the further modes.
    stride : int, tuple or str, optional
        The stride, as a keyword. "LayoutLeft" (the default) makes it compact and column-major, "LayoutRight" row-major.

    Examples
    --------
    >>> print(cn.layout.make_layout((4, 8), "LayoutRight"))
    (4,8):(8,1)
    >>> print(cn.layout.make_layout(cn.layout.make_layout(4, 2), cn.layout.make_layout(3, 8)))
    (4,3):(2,8)
    """
    parts = (shape, *others) if stride is None else (shape, *others, stride)
    parts = tuple(parsed(part) if isinstance(part, str) and re.search(r"[\d)]\s*:|<", part) else part for part in parts)
    if all(isinstance(part, CuteLayout) for part in parts):
        return CuteLayout([part.shape for part in parts], [part.stride for part in parts])
    if len(parts) > 2 or any(isinstance(part, Layout) for part in parts):
        raise Error("make_layout takes a shape and a stride, or CuTe layouts without swizzles to use as modes.")
    return make_ordered_layout(*parts) if isinstance(parts[-1], str) and len(parts) == 2 else CuteLayout(*parts)


def make_ordered_layout(shape: IntTuple, order: IntTuple = "LayoutLeft") -> CuteLayout:
    """Returns the layout with no gaps whose modes lie in memory in a given order.

    Parameters
    ----------
    shape : int or tuple
    order : tuple or str, optional
        A number for each mode. The mode with the least has stride 1, so (1, 0) is row-major, as "LayoutRight" is.
        The default, "LayoutLeft", is column-major.

    Examples
    --------
    >>> print(cn.layout.make_ordered_layout((128, 64, 3), (1, 0, 2)))
    (128,64,3):(64,1,8192)
    """
    shape = CuteLayout(shape).shape
    count = len(leaves(shape))
    if not isinstance(order, str):
        order = int_tuple("An order", order)
        spread = _spread(order, shape)
        owners = _spread(nested_like(order, range(count)), shape)  # which of the order's integers each leaf has
        moving = {owner: place for owner, place, size in zip(owners, spread, leaves(shape), strict=True) if size > 1}
        if len(set(moving.values())) < len(moving):
            raise Error(f"The order {notation(order)} has a tie, for which CuTe's modes overlap. Number them apart.")
        return CuteLayout(shape, _compact(shape, spread))
    if order not in ("LayoutLeft", "LayoutRight"):
        raise Error(f"{order!r} is not an order. Use 'LayoutLeft', 'LayoutRight', or a tuple such as (1, 0).")
    return CuteLayout(shape, _compact(shape, range(count) if order == "LayoutLeft" else range(count, 0, -1)))


def flat_layout(pairs: list[tuple[int, int]]) -> CuteLayout:
    """Returns the layout with a mode for each (size, stride) pair. One pair gives `size:stride`, and none `1:0`."""
    return CuteLayout(*zip(*pairs, strict=True)) if len(pairs) > 1 else CuteLayout(*(pairs or [(1, 0)])[0])


def digits(index: Index, sizes: tuple[int, ...]) -> list[Index]:
    """Splits a flat index into one coordinate for each of `sizes`, the first running fastest.

    7 with sizes (2, 4) gives [1, 3]. The last coordinate does not wrap, so 9 gives [1, 4].
    """
    found = []
    for size in sizes[:-1]:
        index, digit = divmod(index, size)
        found.append(digit)
    return [*found, index]


def slice_origin(coordinate: Any) -> IntTuple:
    """Returns the first coordinate of a slice: `coordinate` with 0 in place of each None."""
    return nested_like(coordinate, (0 if part is None else part for part in leaves(coordinate)))


def _flat_index(coordinate: Any, shape: IntTuple) -> Index:
    """Returns the column-major index of a coordinate, which may be nested, in `shape`. Raises if it lies outside."""
    if not isinstance(coordinate, tuple):
        return checked_index(coordinate, product(shape))
    if not isinstance(shape, tuple) and len(coordinate) == 1 and not isinstance(coordinate[0], tuple):
        return _flat_index(coordinate[0], shape)
    if not isinstance(shape, tuple) or len(coordinate) != len(shape):
        raise Error(f"A coordinate of {len(coordinate)} parts does not fit the shape {notation(shape)}.")
    index = 0
    for part, mode in zip(broadcastable(list(map(_flat_index, coordinate, shape)))[::-1], shape[::-1], strict=True):
        index = index * product(mode) + part
    return index


def _spread(order: IntTuple, shape: IntTuple) -> list[int]:
    """Expands `order` to one number for each integer of `shape`: (1, 0) with the shape ((2, 3), 4) gives [1, 1, 0]."""
    if not isinstance(order, tuple):
        return [order] * len(leaves(shape))
    if not isinstance(shape, tuple) or len(order) != len(shape):
        raise Error(f"The order {notation(order)} must have a part for each mode of {notation(shape)}.")
    return [each for part, mode in zip(order, shape, strict=True) for each in _spread(part, mode)]


def _compact(shape: IntTuple, order: Any) -> IntTuple:
    """Returns the strides of a layout of this shape that has no gaps. As in CuTe, a size of 1 gets stride 0.

    `order` has a number for each integer of the shape. The one with the lowest number gets stride 1, and so on up.
    """
    sizes = leaves(shape)
    queue = sorted(range(len(sizes)), key=order.__getitem__)
    strides = {leaf: math.prod(sizes[earlier] for earlier in queue[:place]) for place, leaf in enumerate(queue)}
    return nested_like(shape, (strides[leaf] if size > 1 else 0 for leaf, size in enumerate(sizes)))
