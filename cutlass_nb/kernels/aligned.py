"""Plain row-major and column-major matrices, as the kernels that take them need them stored."""

from dataclasses import dataclass

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.kernels.packed import Packed
from cutlass_nb.layout import ColumnMajor, RowMajor
from cutlass_nb.layout.base import round_up
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array, Kind

VECTOR_BYTES = 16


@dataclass(frozen=True)
class Lines:
    """A matrix, or a batch of them, whose lines start on 16-byte boundaries and are whole vectors long.

    A line is a row, or a column if `column_major`. One that is too short is padded with zeros.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    column_major: bool

    def __str__(self) -> str:
        return f"{self.dtype} in {'columns' if self.column_major else 'rows'} of whole, aligned 16-byte vectors"

    def view(self, matrix: Packed | Array) -> Array | None:
        array = as_array(matrix)
        if array is None or array.dtype != self.dtype:
            return None
        lines = transposed(array) if self.column_major else array
        length, steps = lines.shape[-1] * lines.itemsize, strides(lines)
        aligned = not any(each % VECTOR_BYTES for each in (arrays.address(lines), length, *steps))
        apart = min(steps) >= 0 and steps[0] >= length
        return array if aligned and apart and lines.strides[-1] == lines.itemsize else None

    def allocate(self, kind: Kind, zeroed: bool = True) -> Array:
        *batch, count, length = (*self.shape[:-2], *self.shape[:-3:-1]) if self.column_major else self.shape
        padded = round_up(length, VECTOR_BYTES // self.dtype.itemsize)
        make = kind.module.zeros if zeroed or padded > length else kind.module.empty
        lines = make((*batch, count, padded), self.dtype)[..., :length]
        return transposed(lines) if self.column_major else lines


def as_array(matrix: Packed | Array) -> Array | None:
    """The same memory as an array, if an array can describe it."""
    if not isinstance(matrix, Packed):
        return matrix
    if not isinstance(matrix.layout, RowMajor | ColumnMajor) or dtypes.bits(matrix.dtype) < 8:
        return None
    by_columns = isinstance(matrix.layout, ColumnMajor)
    count, length = matrix.shape[::-1] if by_columns else matrix.shape
    lines = matrix.buffer.reshape(count, *matrix.layout.stride)[:, :length]
    return transposed(lines) if by_columns else lines


def is_column_major(matrix: Packed | Array | None, otherwise: bool) -> bool:
    """Whether a column's elements are nearer each other than a row's. A single column is, and a single row is not."""
    array = as_array(matrix)
    if array is None or max(array.shape[-2:]) <= 1:
        return otherwise
    if 1 in array.shape[-2:]:
        return array.shape[-1] == 1
    return abs(array.strides[-2]) < abs(array.strides[-1])


def transposed(array: Array) -> Array:
    return array.swapaxes(-1, -2)


def strides(lines: Array) -> tuple[int, int]:
    """The bytes from one line to the next, and from one matrix of a batch to the next, or 0 if there is only one."""
    line = lines.strides[-2] if lines.shape[-2] > 1 else round_up(lines.shape[-1] * lines.itemsize, VECTOR_BYTES)
    return line, lines.strides[0] if lines.ndim == 3 and len(lines) > 1 else 0


def element_strides(lines: Array) -> list[int]:
    return [step // lines.itemsize for step in strides(lines)]
