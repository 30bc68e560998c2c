"""CUTLASS's pitch-linear layout, indexed by (contiguous, strided), and its row-major and column-major adapters."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Index
from cutlass_nb.layout.cutlass import CutlassLayout


def _elementwise(operation: Callable[[Index, Index], Index]) -> Any:
    """Returns an operator method that applies `operation` to each part, with a pair or a number as the operand."""

    def apply(self: "PitchLinearCoord", other: Any) -> "PitchLinearCoord":
        parts = other if isinstance(other, tuple | list) else (other, other)
        if len(parts) != 2:
            raise Error(f"A PitchLinearCoord combines with a number or a pair (contiguous, strided), not {other!r}.")
        return PitchLinearCoord(*map(operation, self, parts))

    return apply


class _Pair(NamedTuple):
    contiguous: Index = 0
    strided: Index = 0


class PitchLinearCoord(_Pair):
    """A position in a pitch-linear layout. It is a tuple whose arithmetic works on each part.

    Parameters
    ----------
    contiguous : int
        The position along the dimension whose elements are adjacent.
    strided : int
        The position along the other dimension.

    Examples
    --------
    >>> cn.layout.PitchLinearCoord(8, 1) * 2 + (0, 4)
    PitchLinearCoord(contiguous=16, strided=6)
    """

    __slots__ = ()
    __add__ = __radd__ = _elementwise(operator.add)
    __mul__ = __rmul__ = _elementwise(operator.mul)
    __sub__ = _elementwise(operator.sub)
    __rsub__ = _elementwise(lambda own, other: other - own)
    __floordiv__ = _elementwise(operator.floordiv)

    def __neg__(self) -> "PitchLinearCoord":
        return self * -1


class PitchLinearShape(NamedTuple):
    """The size of a pitch-linear tile.

    Parameters
    ----------
    contiguous : int
        The size of the dimension whose elements are adjacent.
    strided : int
        The size of the other dimension.

    Examples
    --------
    >>> cn.layout.PitchLinearShape(64, 8).count
    512
    """

    contiguous: int
    strided: int

    @property
    def count(self) -> int:  # type: ignore[override]
        """The number of elements."""
        return self.contiguous * self.strided


@dataclass(frozen=True)
class PitchLinear(CutlassLayout):
    """A 2-D array whose first coordinate runs along adjacent elements, and whose second moves by the stride.

    CUTLASS uses it to treat row-major and column-major matrices alike.

    Parameters
    ----------
    extent : tuple of int, optional
        The size along (contiguous, strided).
    stride : int, optional
        The leading dimension, in elements. By default there is no padding.

    Examples
    --------
    >>> cn.layout.PitchLinear(extent=(64, 8), stride=72)(3, 2)
    147
    """

    axes: ClassVar[tuple[str, ...]] = ("contiguous", "strided")

    def _offset(self, contiguous: Index, strided: Index) -> Index:
        return strided * self.stride[0] + contiguous

    def _packed_stride(self, contiguous: int, strided: int) -> tuple[int, ...]:
        return (contiguous,)

    def _capacity(self, contiguous: int, strided: int) -> int:
        return strided * self.stride[0]


class AsColumnMajor:
    """A mixin that reads a pitch-linear layout's (contiguous, strided) as a matrix's (row, column)."""

    axes: ClassVar[tuple[str, ...]] = ("row", "column")


class AsRowMajor:
    """A mixin that reads a pitch-linear layout's (contiguous, strided) as a matrix's (column, row)."""

    axes: ClassVar[tuple[str, ...]] = ("row", "column")

    @property
    def _base(self) -> Any:
        return super()

    def _offset(self, *coordinate: Any, **unused: Any) -> Index:
        return self._base._offset(*coordinate[::-1])

    def _packed_stride(self, *extent: Any, **unused: Any) -> tuple[int, ...]:
        return self._base._packed_stride(*extent[::-1])

    def _capacity(self, *extent: Any, **unused: Any) -> int:
        return self._base._capacity(*extent[::-1])

    def _default_extent(self) -> tuple[int, ...]:
        return self._base._default_extent()[::-1]
