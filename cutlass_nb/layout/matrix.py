"""The layouts of matrices in global memory. Coordinates are (row, column)."""

from dataclasses import dataclass

from cutlass_nb.layout.base import CutlassLayout, Index, ceil_div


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

    def _telling_extent(self) -> tuple[int, ...]:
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

    def _telling_extent(self) -> tuple[int, ...]:
        return (8, 2 * self.interleave)
