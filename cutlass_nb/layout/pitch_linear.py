"""Layouts whose coordinates are (contiguous, strided), and the two ways to read one as a matrix."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Index
from cutlass_nb.layout.cutlass import CutlassLayout


def _elementwise(operation: Callable[[Index, Index], Index]) -> Any:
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
    """A coordinate of a pitch-linear layout: a tuple whose arithmetic is elementwise."""

    __slots__ = ()
    __add__ = __radd__ = _elementwise(operator.add)
    __mul__ = __rmul__ = _elementwise(operator.mul)
    __sub__ = _elementwise(operator.sub)
    __rsub__ = _elementwise(lambda own, other: other - own)
    __floordiv__ = _elementwise(operator.floordiv)

    def __neg__(self) -> "PitchLinearCoord":
        return self * -1


class PitchLinearShape(NamedTuple):
    """An extent of a pitch-linear layout."""

    contiguous: int
    strided: int

    @property
    def count(self) -> int:  # type: ignore[override]
        """The number of elements."""
        return self.contiguous * self.strided


@dataclass(frozen=True)
class PitchLinear(CutlassLayout):
    """Lines of adjacent elements, a stride apart, with no opinion on whether they are rows or columns."""

    axes: ClassVar[tuple[str, ...]] = ("contiguous", "strided")

    def _offset(self, contiguous: Index, strided: Index) -> Index:
        return strided * self.stride[0] + contiguous

    def _packed_stride(self, contiguous: int, strided: int) -> tuple[int, ...]:
        return (contiguous,)

    def _capacity(self, contiguous: int, strided: int) -> int:
        return strided * self.stride[0]


class AsColumnMajor:
    """Listed before a pitch-linear base class, makes it a matrix whose lines are columns."""

    axes: ClassVar[tuple[str, ...]] = ("row", "column")


class AsRowMajor:
    """Listed before a pitch-linear base class, makes it a matrix whose lines are rows."""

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
