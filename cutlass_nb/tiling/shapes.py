"""Coordinates and shapes: tuples of integers whose arithmetic acts part by part."""

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import MAX_OFFSET, Index, broadcastable, checked_index, integers


def _part(index: int) -> Any:
    return property(operator.itemgetter(index))


def _partwise(function: Callable[..., Any], on_arrays: np.ufunc | None = None) -> Callable[..., Any]:
    def method(self: "Coord", other: Any) -> Any:
        try:
            if isinstance(other, np.ndarray) and other.ndim > 1 and other.shape[-1] == len(self):
                with np.errstate(divide="raise"):
                    return (on_arrays or function)(np.array(self), other)
            return type(self)(*map(function, self, self._like(other)))
        except (ZeroDivisionError, FloatingPointError):
            raise Error(f"{self} cannot be divided by {other}. No part of a divisor may be 0.") from None

    return method


class Coord(tuple[int, ...]):
    """`+`, `-`, `*`, `//`, `%`, `min` and `max` take an integer, a sequence as long, or an array of those."""

    _rank: ClassVar[int | None] = None

    def __new__(cls, *parts: Any) -> Self:
        if len(parts) == 1 and np.iterable(parts[0]):
            parts = tuple(parts[0])
        return super().__new__(cls, integers(f"A {cls.__name__}", parts, cls._rank or len(parts) or 1, -MAX_OFFSET))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self))})"

    __add__ = __radd__ = _partwise(operator.add)
    __mul__ = __rmul__ = _partwise(operator.mul)
    __sub__ = _partwise(operator.sub)
    __rsub__ = _partwise(lambda right, left: left - right)
    __floordiv__ = _partwise(operator.floordiv)
    __rfloordiv__ = _partwise(lambda right, left: left // right)
    __mod__ = _partwise(operator.mod)
    min = _partwise(min, np.minimum)
    max = _partwise(max, np.maximum)

    def __neg__(self) -> Self:
        return self * -1

    def dot(self, other: Any) -> int:
        """The sum of the products of the parts. With strides, that is an offset."""
        return sum(map(operator.mul, self, self._like(other)))

    @property
    def count(self) -> int:  # type: ignore[override]
        """The product of the parts."""
        return math.prod(self)

    def _like(self, other: Any) -> tuple[int, ...]:
        parts = other if np.iterable(other) else [other] * len(self)
        return integers(f"The other operand of {self}", parts, len(self), -MAX_OFFSET)


class MatrixCoord(Coord):
    """(row, column)."""

    _rank = 2
    row, column = _part(0), _part(1)


class Shape(Coord):
    """A box of `d` images of `h` lines of `w` elements, each of `c` scalars. Parts left out are 1."""

    _rank = 4
    d, h, w, c = _part(0), _part(1), _part(2), _part(3)

    def __new__(cls, d: Any = 1, h: int = 1, w: int = 1, c: int = 1) -> Self:
        whole = np.iterable(d) and (h, w, c) == (1, 1, 1)
        return super().__new__(cls, d if whole else (d, h, w, c))

    def strides(self, elements_per_access: int = 1) -> "Shape":
        """The strides of the packed box. As in CUTLASS, the last is the size of an access."""
        return Shape(self.h * self.w * self.c, self.w * self.c, self.c, elements_per_access)

    def offset(self, d: Index = 0, h: Index = 0, w: Index = 0, c: Index = 0) -> Index:
        """The offset of a scalar in the packed box. The parts are integers, or arrays of them."""
        return sum(map(operator.mul, broadcastable([*map(checked_index, (d, h, w, c), self)]), self.strides()))

    def reshape_tile(self, access_size: int) -> "Shape":
        """The same tile with at least `access_size` scalars in an element, taken from its width."""
        (size,) = integers("access_size", access_size, 1, least=1)
        if self.c >= size:
            return self
        if self.w < size or self.w % size:
            raise Error(f"The width of {self} must be a multiple of the access size, {size}.")
        if self.c != 1:
            raise Error(f"CUTLASS would reshape {self} to a tile of fewer scalars. Fold c into w first.")
        return Shape(self.d, self.h, self.w // size, size)


def ceil_div(dividend: Any, divisor: Any) -> Any:
    """The quotient, rounded up: of integers, or part by part of sequences or arrays of them."""
    dividend, divisor = _signed(dividend), _signed(divisor)
    if not np.all(divisor):
        raise Error(f"{dividend} cannot be divided by {divisor}. No part of a divisor may be 0.")
    return -(-dividend // divisor)


def round_up(value: Any, multiple: Any) -> Any:
    """The least multiple that is not below `value`."""
    return ceil_div(value, multiple) * _signed(multiple)


def _signed(value: Any) -> Any:
    """In a type that can be negated. NumPy's narrow and unsigned integers would wrap around."""
    if isinstance(value, Coord):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
        return value.astype(np.int64)
    return Coord(value) if np.iterable(value) else integers("An operand", value, 1, -MAX_OFFSET)[0]
