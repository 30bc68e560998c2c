"""The layouts of matrices in global memory. Coordinates are (row, column)."""

from dataclasses import dataclass
from enum import Enum
from numbers import Integral
from typing import Any

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Index, ceil_div
from cutlass_nb.layout.cutlass import CutlassLayout


@dataclass(frozen=True)
class RowMajor(CutlassLayout):
    """Each row's elements are adjacent."""

    def _offset(self, row: Index, column: Index) -> Index:
        return row * self.stride[0] + column

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (columns,)

    def _capacity(self, rows: int, columns: int) -> int:
        return rows * self.stride[0]


@dataclass(frozen=True)
class ColumnMajor(CutlassLayout):
    """Each column's elements are adjacent."""

    def _offset(self, row: Index, column: Index) -> Index:
        return column * self.stride[0] + row

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (rows,)

    def _capacity(self, rows: int, columns: int) -> int:
        return columns * self.stride[0]


@dataclass(frozen=True)
class RowMajorInterleaved(CutlassLayout):
    """Rows in groups of `interleave`; within a group, each column's elements are adjacent."""

    interleave: int

    def _offset(self, row: Index, column: Index) -> Index:
        group, within = divmod(row, self.interleave)
        return group * self.stride[0] + column * self.interleave + within

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (columns * self.interleave,)

    def _capacity(self, rows: int, columns: int) -> int:
        return ceil_div(rows, self.interleave) * self.stride[0]

    def _default_extent(self) -> tuple[int, ...]:
        return (2 * self.interleave, 8)


@dataclass(frozen=True)
class ColumnMajorInterleaved(CutlassLayout):
    """Columns in groups of `interleave`; within a group, each row's elements are adjacent."""

    interleave: int

    def _offset(self, row: Index, column: Index) -> Index:
        group, within = divmod(column, self.interleave)
        return group * self.stride[0] + row * self.interleave + within

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (rows * self.interleave,)

    def _capacity(self, rows: int, columns: int) -> int:
        return ceil_div(columns, self.interleave) * self.stride[0]

    def _default_extent(self) -> tuple[int, ...]:
        return (8, 2 * self.interleave)


@dataclass(frozen=True)
class _BlockLinear(CutlassLayout):
    """Each block's elements are adjacent. CUTLASS's packed stride allows a block for each line, so leaves gaps."""

    block_rows: int
    block_columns: int

    @property
    def _block_size(self) -> int:
        return self.block_rows * self.block_columns

    def _default_extent(self) -> tuple[int, ...]:
        return (2 * self.block_rows, 2 * self.block_columns)


class RowMajorBlockLinear(_BlockLinear):
    """A row-major matrix of row-major blocks."""

    def _offset(self, row: Index, column: Index) -> Index:
        block_row, row = divmod(row, self.block_rows)
        block_column, column = divmod(column, self.block_columns)
        return block_row * self.stride[0] + block_column * self._block_size + row * self.block_columns + column

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (columns * self._block_size,)

    def _capacity(self, rows: int, columns: int) -> int:
        return ceil_div(rows, self.block_rows) * self.stride[0]


class ColumnMajorBlockLinear(_BlockLinear):
    """A column-major matrix of column-major blocks."""

    def _offset(self, row: Index, column: Index) -> Index:
        block_row, row = divmod(row, self.block_rows)
        block_column, column = divmod(column, self.block_columns)
        return block_column * self.stride[0] + block_row * self._block_size + column * self.block_rows + row

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (rows * self._block_size,)

    def _capacity(self, rows: int, columns: int) -> int:
        return ceil_div(columns, self.block_columns) * self.stride[0]


class Matrix(Enum):
    """Row-major or column-major, as a value. `Matrix("kRowMajor")` and `Matrix("RowMajor")` work too."""

    kColumnMajor = 0
    kRowMajor = 1

    @classmethod
    def _missing_(cls, value: object) -> "Matrix":
        name = "k" + value.rpartition("::")[2].strip().removeprefix("k") if isinstance(value, str) else ""
        if name not in cls.__members__:
            raise Error(
                f"A matrix's order must be Matrix.kRowMajor or Matrix.kColumnMajor, or its name, not {value!r}."
            )
        return cls[name]

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Matrix.{self.name}"


@dataclass(frozen=True)
class _OrderedAtRunTime(CutlassLayout):
    """A class whose arguments go to its constructor in C++, and not to a template."""

    layout: Matrix | str = Matrix.kColumnMajor
    interleave = 1

    def _checked_argument(self, name: str, value: Any) -> Any:
        return Matrix(value) if name == "layout" else super()._checked_argument(name, value)

    def _as_pitch_linear(self, row: Index, column: Index) -> tuple[Index, Index]:
        return (column, row) if self.layout is Matrix.kRowMajor else (row, column)

    def _offset(self, row: Index, column: Index) -> Index:
        contiguous, strided = self._as_pitch_linear(row, column)
        group, within = divmod(strided, self.interleave)
        return group * self.stride[0] + contiguous * self.interleave + within

    def _capacity(self, rows: int, columns: int) -> int:
        return ceil_div(self._as_pitch_linear(rows, columns)[1], self.interleave) * self.stride[0]

    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self._arguments().values()))})"


class ContiguousMatrix(_OrderedAtRunTime):
    """RowMajor or ColumnMajor, chosen at run time. Takes (layout) or, as in C++, (leading dimension, layout)."""

    def __init__(
        self, *arguments: Any, layout: Matrix | str = Matrix.kColumnMajor, extent: Any = None, stride: Any = None
    ) -> None:
        if arguments and isinstance(arguments[0], Integral):
            stride, arguments = arguments[0] if stride is None else stride, arguments[1:]
        if len(arguments) > 1:
            raise Error("ContiguousMatrix takes (layout) or (leading dimension, layout), then extent= and stride=.")
        super().__init__(arguments[0] if arguments else layout, extent=extent, stride=stride)

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return self._as_pitch_linear(rows, columns)[:1]

    def to_cpp(self) -> str:
        """A call of the constructor, since the type alone does not tell the order."""
        return f"cutlass::layout::ContiguousMatrix({self.stride[0]}, cutlass::layout::Matrix::{self.layout})"


@dataclass(frozen=True, init=False)
class GeneralMatrix(_OrderedAtRunTime):
    """RowMajorInterleaved or ColumnMajorInterleaved, chosen at run time.

    Takes (layout, interleave) or, as in C++, (layout, leading dimension, interleave). Its stride is (leading dimension,
    interleave), so the interleave may be given there instead. It is otherwise 1.
    """

    interleave: int = 1

    def __init__(
        self,
        layout: Matrix | str = Matrix.kColumnMajor,
        *numbers: int,
        interleave: int | None = None,
        extent: Any = None,
        stride: Any = None,
    ) -> None:
        if len(numbers) > 2:
            raise Error("GeneralMatrix takes (layout, interleave) or (layout, leading dimension, interleave).")
        stride = numbers[0] if stride is None and len(numbers) == 2 else stride
        parts = () if stride is None else tuple(stride) if np.iterable(stride) else (stride,)
        if interleave is None:
            interleave = (numbers or parts[1:] or (1,))[-1]
        self._set("interleave", interleave)
        super().__init__(layout, extent=extent, stride=(*parts, interleave) if len(parts) == 1 else stride)
        if self.stride[1] != self.interleave:
            raise Error(f"The stride of {self} is (leading dimension, {self.interleave}), so cannot be {self.stride}.")

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (self._as_pitch_linear(rows, columns)[0] * self.interleave, self.interleave)

    def _default_extent(self) -> tuple[int, ...]:
        return self._as_pitch_linear(8, max(8, 2 * self.interleave))

    def to_cpp(self) -> str:
        """A call of the constructor, since the type alone tells neither the order nor the interleave."""
        order = f"cutlass::layout::Matrix::{self.layout}"
        return f"cutlass::layout::GeneralMatrix({order}, {self.stride[0]}, {self.interleave})"


def LayoutTranspose(layout: Any) -> Any:
    """ColumnMajor for RowMajor and the reverse. Given a layout and not its class: the same memory, transposed."""
    for one, other in ((RowMajor, ColumnMajor), (ColumnMajor, RowMajor)):
        if layout is one:
            return other
        if isinstance(layout, one):
            return other(extent=layout.extent[::-1], stride=layout.stride)
    raise Error(f"LayoutTranspose takes RowMajor or ColumnMajor, as in CUTLASS, not {layout}.")
