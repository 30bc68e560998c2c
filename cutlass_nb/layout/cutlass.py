"""The base class of CUTLASS 2.x's layouts, which are formulas with template arguments and a leading dimension."""

from abc import abstractmethod
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import MAX_ENUMERATED, Layout, integers
from cutlass_nb.layout.bounds import AtMost
from cutlass_nb.layout.equivalence import FormulaLayout, fit_strides, fit_swizzles
from cutlass_nb.layout.swizzle import ComposedLayout


@dataclass(frozen=True)
class CutlassLayout(FormulaLayout):
    """The base of the classes of `cutlass::layout`. Each takes its template arguments, then `extent=` and `stride=`.

    The default extent is a small one that shows the layout's pattern. The default stride is that of CUTLASS's
    `packed(extent)`.
    """

    axes: ClassVar[tuple[str, ...]] = ("row", "column")

    extent: tuple[int, ...] = field(default=None, kw_only=True)  # type: ignore[arg-type]
    stride: tuple[int, ...] = field(default=None, kw_only=True)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        name = type(self).__name__
        for argument, value in self._arguments().items():
            self._set(argument, self._checked_argument(argument, value))
        self._check()
        self._set("extent_is_guessed", self.extent is None)
        extent = self._default_extent() if self.extent is None else self.extent
        self._set("extent", integers(f"{name}'s extent ({', '.join(self.axes)})", extent, len(self.axes)))
        packed = self._packed_stride(*self.extent)
        self._set("stride", integers(f"{name}'s stride", packed if self.stride is None else self.stride, len(packed)))

    def _checked_argument(self, name: str, value: Any) -> Any:
        """Returns the template argument `name` as a positive integer that fits C++'s `int`, or raises `Error`."""
        what = f"{type(self).__name__}'s {name}"
        (number,) = integers(what, value, count=1, least=1)
        if number >= 2**31:
            raise Error(f"{what} is an `int` in C++, so it must be below 2^31, not {number}.")
        return number

    def _arguments(self) -> dict[str, Any]:
        """Returns the template arguments, by name."""
        return {each.name: getattr(self, each.name) for each in fields(self) if not each.kw_only}

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check(self) -> None:
        """Refuses template arguments with which CUTLASS would not compile, or would divide by zero."""

    def _check_int64(self) -> None:
        if int(self._offset(*(AtMost(max(size - 1, 0)) for size in self.extent))) >= 2**63:
            raise Error(
                f"With extent {self.extent} and stride {self.stride}, the offsets of {self} may not fit in an int64 "
                "array. Call it on single coordinates, or give it a smaller extent or stride."
            )

    def _default_extent(self) -> tuple[int, ...]:
        return (8,) * len(self.axes)

    @abstractmethod
    def _packed_stride(self, *extent: Any, **unused: Any) -> tuple[int, ...]: ...

    @abstractmethod
    def _capacity(self, *extent: Any, **unused: Any) -> int: ...

    @property
    def capacity(self) -> int:
        return self._capacity(*self.extent)

    def _guess_cute(self, table: np.ndarray) -> Layout | None:
        """Returns a CuTe layout that may have the offsets in `table`, or None. It also tries swizzles with padding.

        A `Swizzle` only describes the packed layout, so that is composed with a second layout that adds the padding.
        """
        if found := super()._guess_cute(table):
            return found
        extent = tuple(1 << (size - 1).bit_length() for size in map(max, self.extent, self._default_extent()))
        unpadded = replace(self, extent=extent, stride=None)  # type: ignore[arg-type]
        if unpadded.size > MAX_ENUMERATED or (packed := unpadded.offsets()).max() >= unpadded.size:
            return None
        padded = np.zeros(unpadded.size, np.int64)
        padded[packed] = replace(self, extent=extent).offsets()
        outer, inner = fit_strides(padded), fit_swizzles(packed[tuple(map(slice, self.extent))])
        return outer and inner and ComposedLayout(outer, 0, inner)

    def to_cpp(self) -> str:
        """The C++ type, which holds neither the extent nor the stride."""
        return f"cutlass::layout::{self}"

    def __str__(self) -> str:
        arguments = ", ".join(map(str, self._arguments().values()))
        return type(self).__name__ + (f"<{arguments}>" if arguments else "")
