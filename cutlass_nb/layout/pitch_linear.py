"""Layouts whose coordinates are (contiguous, strided), and the two ways to read one as a matrix."""

from dataclasses import dataclass
from typing import Any, ClassVar

from cutlass_nb.layout.base import CutlassLayout, Index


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

    def _telling_extent(self) -> tuple[int, ...]:
        return self._base._telling_extent()[::-1]
