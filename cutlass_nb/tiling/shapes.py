"""Coordinates and shapes: tuples of integers with elementwise arithmetic, under CUTLASS's names."""

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import MAX_OFFSET, Index, broadcastable, checked_index, integers


def _part(index: int) -> Any:
    """A read-only attribute that names one position of a tuple."""
    return property(operator.itemgetter(index))


def _elementwise(function: Callable[..., Any], on_arrays: np.ufunc | None = None) -> Callable[..., Any]:
    """Makes a binary method of `Coord` that applies `function` elementwise to the coordinate and another operand.

    If that operand is an array of coordinates, the result is an array, and `on_arrays`, if given, is used instead:
    `np.minimum` for `min`, say.
    """

    def method(self: "Coord", other: Any) -> Any:
        try:
            if isinstance(other, np.ndarray) and other.ndim > 1 and other.shape[-1] == len(self):
                with np.errstate(divide="raise"):
                    return (on_arrays or function)(np.array(self), other)
            return type(self)(*map(function, self, self._broadcast(other)))
        except (ZeroDivisionError, FloatingPointError):
            raise Error(f"{self} cannot be divided by {other}. No part of a divisor may be 0.") from None

    return method


class Coord(tuple[int, ...]):
    """A tuple of integers on which `+`, `-`, `*`, `//`, `%`, `min` and `max` act elementwise.

    The other operand may be an integer, a sequence of the same length, or an array of such sequences.

    Parameters
    ----------
    *parts : int
        The integers, or one sequence of them.

    Examples
    --------
    >>> cn.tiling.Coord(2, 3) * (128, 64) + 1
    Coord(257, 193)
    """

    _rank: ClassVar[int | None] = None

    def __new__(cls, *parts: Any) -> Self:
        if len(parts) == 1 and np.iterable(parts[0]):
            parts = tuple(parts[0])
        return super().__new__(cls, integers(f"A {cls.__name__}", parts, cls._rank or len(parts) or 1, -MAX_OFFSET))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self))})"

    __add__ = __radd__ = _elementwise(operator.add)
    __mul__ = __rmul__ = _elementwise(operator.mul)
    __sub__ = _elementwise(operator.sub)
    __rsub__ = _elementwise(lambda right, left: left - right)
    __floordiv__ = _elementwise(operator.floordiv)
    __rfloordiv__ = _elementwise(lambda right, left: left // right)
    __mod__ = _elementwise(operator.mod)
    min = _elementwise(min, np.minimum)
    max = _elementwise(max, np.maximum)

    def __neg__(self) -> Self:
        return self * -1

    def dot(self, other: Any) -> int:
        """The dot product with another coordinate. With strides as the other, it is an offset."""
        return sum(map(operator.mul, self, self._broadcast(other)))

    @property
    def count(self) -> int:  # type: ignore[override]
        """The product of the integers: for a shape, its number of elements."""
        return math.prod(self)

    def _broadcast(self, other: Any) -> tuple[int, ...]:
        """The other operand of an elementwise operation, as a tuple of this one's length."""
        parts = other if np.iterable(other) else [other] * len(self)
        return integers(f"The other operand of {self}", parts, len(self), -MAX_OFFSET)


class MatrixCoord(Coord):
    """A `Coord` of two integers, named `row` and `column`.

    Examples
    --------
    >>> (cn.tiling.MatrixCoord(130, 70) // 64).row
    2
    """

    _rank = 2
    row, column = _part(0), _part(1)


class Shape(Coord):
    """CUTLASS 1.x's four-dimensional tile shape, a `Coord` whose last dimension is the fastest.

    Parameters
    ----------
    d, h, w, c : int
        The number of images, rows in an image, elements in a row, and scalars in an element. Each defaults to 1.

    Examples
    --------
    >>> cn.tiling.Shape(1, 8, 64).reshape_tile(4)
    Shape(1, 8, 16, 4)
    """

    _rank = 4
    d, h, w, c = _part(0), _part(1), _part(2), _part(3)

    def __new__(cls, d: Any = 1, h: int = 1, w: int = 1, c: int = 1) -> Self:
        whole = np.iterable(d) and (h, w, c) == (1, 1, 1)
        return super().__new__(cls, d if whole else (d, h, w, c))

    def strides(self, elements_per_access: int = 1) -> "Shape":
        """The strides of a packed tile of this shape, in scalars: `Shape(h·w·c, w·c, c, elements_per_access)`.

        As in CUTLASS, `elements_per_access` only becomes the last part, and changes none of the others.
        """
        return Shape(self.h * self.w * self.c, self.w * self.c, self.c, elements_per_access)

    def offset(self, d: Index = 0, h: Index = 0, w: Index = 0, c: Index = 0) -> Index:
        """The offset of a scalar in a packed tile of this shape. The coordinates are integers, or arrays of them."""
        return sum(map(operator.mul, broadcastable([*map(checked_index, (d, h, w, c), self)]), self.strides()))

    def reshape_tile(self, access_size: int) -> "Shape":
        """Returns the same tile as vectors of `access_size` scalars: `w` is divided by it, and it becomes `c`.

        A shape whose `c` is already at least `access_size` is returned unchanged.
        """
        (size,) = integers("access_size", access_size, 1, least=1)
        if self.c >= size:
            return self
        if self.w < size or self.w % size:
            raise Error(f"The width of {self} must be a multiple of the access size, {size}.")
        if self.c != 1:
            raise Error(f"CUTLASS would reshape {self} to a tile of fewer scalars. Fold c into w first.")
        return Shape(self.d, self.h, self.w // size, size)


def ceil_div(dividend: Any, divisor: Any) -> Any:
    """Divide, rounding up: the number of tiles of size `divisor` that cover `dividend`.

    Parameters
    ----------
    dividend, divisor : int, sequence of int, or integer array
        Sequences and arrays are divided elementwise.

    Examples
    --------
    >>> cn.tiling.ceil_div((1000, 300), (128, 64))
    Coord(8, 5)
    """
    dividend, divisor = _signed(dividend), _signed(divisor)
    if not np.all(divisor):
        raise Error(f"{dividend} cannot be divided by {divisor}. No part of a divisor may be 0.")
    return -(-dividend // divisor)


def round_up(value: Any, multiple: Any) -> Any:
    """Round up to the nearest multiple.

    Parameters
    ----------
    value, multiple : int, sequence of int, or integer array
        Sequences and arrays are rounded elementwise.

    Examples
    --------
    >>> cn.tiling.round_up(1000, 128)
    1024
    """
    return ceil_div(value, multiple) * _signed(multiple)


def _signed(value: Any) -> Any:
    """Converts an integer, array or sequence to int, int64 or `Coord`. NumPy's other integers could wrap if negated."""
    if isinstance(value, Coord):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
        return value.astype(np.int64)
    return Coord(value) if np.iterable(value) else integers("An operand", value, 1, -MAX_OFFSET)[0]
