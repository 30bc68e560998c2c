"""The storage of row-major and column-major operands: rows or columns that can be read in aligned 16-byte vectors."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cutlass_nb.hardware.tensor_maps import TENSOR_MAP_BYTES
from cutlass_nb.kernels.packed import Packed, as_array
from cutlass_nb.layout.base import round_up
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array, Kind
from cutlass_nb.runtime.tensor_map import TensorMap, tensor_map

VECTOR_BYTES = 16
CACHE_LINE_BYTES = 128


@dataclass(frozen=True)
class AlignedMatrix:
    """A storage requirement: a matrix, or a batch, with rows (or columns) made of whole, aligned 16-byte vectors.

    It describes the storage and holds no data. A row that falls short of a whole vector is padded with zeros, so
    kernels check bounds once for each vector. If a kernel needs neither alignment nor padding, as for the bias,
    `vector_bytes` is the size of an element.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    column_major: bool
    vector_bytes: int = VECTOR_BYTES

    def __str__(self) -> str:
        if self.vector_bytes < VECTOR_BYTES:
            return f"contiguous {self.dtype}"
        return f"{self.dtype} in {'columns' if self.column_major else 'rows'} of whole, aligned 16-byte vectors"

    def view(self, matrix: Packed | Array) -> Array | None:
        """`matrix` as an array over the same memory if it is stored this way, else None."""
        array = as_array(matrix)
        if array is None or array.dtype != self.dtype:
            return None
        rows = self.rows(array)
        length, steps = rows.shape[-1] * rows.itemsize, strides(rows)
        aligned = not any(each % self.vector_bytes for each in (arrays.address(rows), length, *steps))
        apart = min(steps) >= 0 and steps[0] >= length
        contiguous = rows.strides[-1] == rows.itemsize or rows.shape[-1] == 1
        return array if aligned and apart and contiguous else None

    @property
    def padding(self) -> int:
        """The number of zero elements that must follow each row (or column) to complete its last vector."""
        return -self.shape[-1 - self.column_major] % (self.vector_bytes // self.dtype.itemsize)

    def allocate(self, kind: Kind, zeroed: bool = True) -> Array:
        """A new array stored this way, on the host or the GPU as `kind` says. Unless `zeroed`, it is uninitialised.

        Rows of more than 512 bytes are padded to start on cache lines, which TMA reads fastest.
        """
        *batch, count, length = (*self.shape[:-2], *self.shape[:-3:-1]) if self.column_major else self.shape
        size = length * self.dtype.itemsize
        leading = round_up(size, CACHE_LINE_BYTES if size > 4 * CACHE_LINE_BYTES else VECTOR_BYTES)
        memory = (kind.module.zeros if zeroed else kind.module.empty)((*batch, count, leading), np.uint8)
        return self.rows(memory.view(self.dtype)[..., :length])

    def rows(self, matrix: Array) -> Array:
        """A view of `matrix` whose last axis is the contiguous one: its transpose if this storage is `column_major`."""
        return matrix.swapaxes(-1, -2) if self.column_major else matrix


def is_column_major(matrix: Packed | Array | None, otherwise: bool) -> bool:
    """Whether a column's elements lie closer together in memory than a row's.

    A single column counts as column-major, and a single row as row-major. The answer is `otherwise` for None, for a
    single element, and for a packing that strides cannot express.
    """
    array = as_array(matrix)
    if array is None or max(array.shape[-2:]) <= 1:
        return otherwise
    if 1 in array.shape[-2:]:
        return array.shape[-1] == 1
    return abs(array.strides[-2]) < abs(array.strides[-1])


def is_unaligned(matrix: Packed | Array | None, column_major: bool) -> bool:
    """Whether a matrix falls short of an `AlignedMatrix` only in the strides or the length of its rows (or columns).

    So its rows are contiguous, and the first starts on a 16-byte boundary.
    """
    if (array := as_array(matrix)) is None or arrays.address(array) % VECTOR_BYTES:
        return False
    strict = AlignedMatrix(array.shape, array.dtype, column_major)
    return strict.view(array) is None and replace(strict, vector_bytes=array.itemsize).view(array) is not None


def row_alignment(matrix: Packed | Array | None, column_major: bool) -> int:
    """The largest power of two, up to a cache line, that divides the bytes between a matrix's rows (or columns).

    The batch stride counts too, unless it is a multiple of 16 bytes.
    """
    if (array := as_array(matrix)) is None:
        return CACHE_LINE_BYTES
    leading, batch = strides(array.swapaxes(-1, -2) if column_major else array)
    return math.gcd(leading, batch % VECTOR_BYTES, CACHE_LINE_BYTES)


def strides(rows: Array) -> tuple[int, int]:
    """The leading dimension and the batch stride of a row-major array, in bytes. With one matrix, the latter is 0."""
    leading = rows.strides[-2] if rows.shape[-2] > 1 else round_up(rows.shape[-1] * rows.itemsize, VECTOR_BYTES)
    return leading, rows.strides[0] if rows.ndim == 3 and len(rows) > 1 else 0


def box_map(matrix: Array | None, height: int, width: int, pitch: int = 0) -> TensorMap | bytes:
    """The TMA tensor map for boxes of `height` rows of `width` bytes, or a blank one if there is nothing to copy.

    In shared memory the rows are `pitch` bytes apart, by default their width, and swizzled if that is 32, 64 or 128. A
    matrix that the whole batch shares is described as a batch of one.
    """
    if matrix is None or not matrix.size * height * width:
        return bytes(TENSOR_MAP_BYTES)
    batch = matrix[None] if matrix.ndim == 2 else matrix if strides(matrix)[1] else matrix[:1]
    pitch = pitch or width
    return tensor_map(batch, (1, height, width // matrix.itemsize), pitch if pitch in (32, 64, 128) else 0)
