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
    """A matrix that is stored row after row, so that each row's elements are adjacent.

    Parameters
    ----------
    extent : tuple of int, optional
        The size along (row, column).
    stride : int, optional
        The leading dimension, in elements. By default there is no padding.

    Examples
    --------
    >>> cn.layout.RowMajor(extent=(2, 3), stride=4).offsets()
    array([[0, 1, 2],
           [4, 5, 6]])
    """

    def _offset(self, row: Index, column: Index) -> Index:
        return row * self.stride[0] + column

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (columns,)

    def _capacity(self, rows: int, columns: int) -> int:
        return rows * self.stride[0]


@dataclass(frozen=True)
class ColumnMajor(CutlassLayout):
    """A matrix that is stored column after column, so that each column's elements are adjacent.

    Parameters
    ----------
    extent : tuple of int, optional
        The size along (row, column).
    stride : int, optional
        The leading dimension, in elements. By default there is no padding.

    Examples
    --------
    >>> cn.layout.ColumnMajor(extent=(2, 3)).offsets()
    array([[0, 2, 4],
           [1, 3, 5]])
    """

    def _offset(self, row: Index, column: Index) -> Index:
        return column * self.stride[0] + row

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (rows,)

    def _capacity(self, rows: int, columns: int) -> int:
        return columns * self.stride[0]


@dataclass(frozen=True)
class RowMajorInterleaved(CutlassLayout):
    """A matrix that is stored in groups of rows. Within a group, each column's elements are adjacent.

    Parameters
    ----------
    interleave : int
        The number of rows in a group.
    extent : tuple of int, optional
        The size along (row, column).
    stride : int, optional
        The distance between groups, in elements. By default there is no padding.

    Examples
    --------
    >>> cn.layout.RowMajorInterleaved(2, extent=(4, 3)).offsets()
    array([[ 0,  2,  4],
           [ 1,  3,  5],
           [ 6,  8, 10],
           [ 7,  9, 11]])
    """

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
    """A matrix that is stored in groups of columns. Within a group, each row's elements are adjacent.

    Parameters
    ----------
    interleave : int
        The number of columns in a group.
    extent : tuple of int, optional
        The size along (row, column).
    stride : int, optional
        The distance between groups, in elements. By default there is no padding.

    Examples
    --------
    >>> cn.layout.ColumnMajorInterleaved(2, extent=(3, 4)).offsets()
    array([[ 0,  1,  6,  7],
           [ 2,  3,  8,  9],
           [ 4,  5, 10, 11]])
    """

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
    """A matrix cut into blocks, each of which is contiguous in memory."""

    block_rows: int
    block_columns: int

    @property
    def _block_size(self) -> int:
        return self.block_rows * self.block_columns

    def _default_extent(self) -> tuple[int, ...]:
        return (2 * self.block_rows, 2 * self.block_columns)


class RowMajorBlockLinear(_BlockLinear):
    """A matrix cut into blocks. The blocks are in row-major order, and so are the elements of each.

    Parameters
    ----------
    block_rows, block_columns : int
        The size of a block.
    extent : tuple of int, optional
        The size along (row, column).
    stride : int, optional
        The distance between rows of blocks, in elements. The default is CUTLASS's: the number of columns times the
        elements in a block, which is `block_columns` times more than is needed.

    Examples
    --------
    >>> cn.layout.RowMajorBlockLinear(2, 2, extent=(4, 4), stride=8).offsets()
    array([[ 0,  1,  4,  5],
           [ 2,  3,  6,  7],
           [ 8,  9, 12, 13],
           [10, 11, 14, 15]])
    """

    def _offset(self, row: Index, column: Index) -> Index:
        block_row, row = divmod(row, self.block_rows)
        block_column, column = divmod(column, self.block_columns)
        return block_row * self.stride[0] + block_column * self._block_size + row * self.block_columns + column

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (columns * self._block_size,)

    def _capacity(self, rows: int, columns: int) -> int:
        return ceil_div(rows, self.block_rows) * self.stride[0]


class ColumnMajorBlockLinear(_BlockLinear):
    """A matrix cut into blocks. The blocks are in column-major order, and so are the elements of each.

    Parameters
    ----------
    block_rows, block_columns : int
        The size of a block.
    extent : tuple of int, optional
        The size along (row, column).
    stride : int, optional
        The distance between columns of blocks, in elements. The default is CUTLASS's: the number of rows times the
        elements in a block, which is `block_rows` times more than is needed.

    Examples
    --------
    >>> cn.layout.ColumnMajorBlockLinear(2, 2, extent=(4, 4), stride=8).offsets()
    array([[ 0,  2,  8, 10],
           [ 1,  3,  9, 11],
           [ 4,  6, 12, 14],
           [ 5,  7, 13, 15]])
    """

    def _offset(self, row: Index, column: Index) -> Index:
        block_row, row = divmod(row, self.block_rows)
        block_column, column = divmod(column, self.block_columns)
        return block_column * self.stride[0] + block_row * self._block_size + column * self.block_rows + row

    def _packed_stride(self, rows: int, columns: int) -> tuple[int, ...]:
        return (rows * self._block_size,)

    def _capacity(self, rows: int, columns: int) -> int:
        return ceil_div(columns, self.block_columns) * self.stride[0]


class Matrix(Enum):
    """The choice between row-major and column-major order, for `ContiguousMatrix` and `GeneralMatrix`.

    Examples
    --------
    >>> cn.layout.Matrix("RowMajor")
    Matrix.kRowMajor
    """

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
    """A matrix that is row-major or column-major by a run-time argument, `layout`, and not by its C++ type."""

    layout: Matrix | str = Matrix.kColumnMajor
    interleave = 1

    def _checked_argument(self, name: str, value: Any) -> Any:
        return Matrix(value) if name == "layout" else super()._checked_argument(name, value)

    def _as_pitch_linear(self, row: Index, column: Index) -> tuple[Index, Index]:
        """Returns (row, column) reordered as (contiguous, strided)."""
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
    """A row-major or column-major matrix, whose order is chosen at run time in C++.

    Parameters
    ----------
    *arguments
        The order; or, as in C++, the leading dimension and then the order.
    layout : Matrix or str, optional
        The order, as a keyword. It is column-major by default.
    extent : tuple of int, optional
        The size along (row, column).
    stride : int, optional
        The leading dimension, in elements. By default there is no padding.

    Examples
    --------
    >>> cn.layout.ContiguousMatrix("kRowMajor", extent=(2, 3)).offsets()
    array([[0, 1, 2],
           [3, 4, 5]])
    """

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
        """Returns a C++ constructor call, since the type alone does not say whether it is row-major."""
        return f"cutlass::layout::ContiguousMatrix({self.stride[0]}, cutlass::layout::Matrix::{self.layout})"


@dataclass(frozen=True, init=False)
class GeneralMatrix(_OrderedAtRunTime):
    """A `RowMajorInterleaved` or `ColumnMajorInterleaved` matrix, chosen at run time in C++.

    Parameters
    ----------
    layout : Matrix or str, optional
        The order. It is column-major by default.
    *numbers : int
        The interleave; or, as in C++, the leading dimension and then the interleave.
    interleave : int, optional
        The number of rows or columns in a group, as a keyword. It is 1 by default.
    extent : tuple of int, optional
        The size along (row, column).
    stride : int or tuple of int, optional
        The leading dimension, or (leading dimension, interleave).

    Examples
    --------
    >>> cn.layout.GeneralMatrix("kColumnMajor", 2, extent=(2, 4)).offsets()
    array([[0, 1, 4, 5],
           [2, 3, 6, 7]])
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
        """Returns a C++ constructor call, since the type alone gives neither the order nor the interleave."""
        order = f"cutlass::layout::Matrix::{self.layout}"
        return f"cutlass::layout::GeneralMatrix({order}, {self.stride[0]}, {self.interleave})"


def LayoutTranspose(layout: Any) -> Any:
    """Returns the layout of a matrix's transpose, over the same memory: column-major for row-major, and the reverse.

    Parameters
    ----------
    layout : RowMajor or ColumnMajor
        A layout, or one of the two classes, for which the other class is returned.

    Examples
    --------
    >>> cn.layout.LayoutTranspose(cn.layout.RowMajor(extent=(2, 3)))
    ColumnMajor(extent=(3, 2), stride=(3,))
    """
    for one, other in ((RowMajor, ColumnMajor), (ColumnMajor, RowMajor)):
        if layout is one:
            return other
        if isinstance(layout, one):
            return other(extent=layout.extent[::-1], stride=layout.stride)
    raise Error(f"LayoutTranspose takes RowMajor or ColumnMajor, as in CUTLASS, not {layout}.")
