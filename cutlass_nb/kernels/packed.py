"""`pack` and `Packed`: matrices stored in a CUTLASS layout, and copies to and from them."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.kernels.operands import as_matrix, require_values_fit
from cutlass_nb.layout import parse
from cutlass_nb.layout.base import Layout, ceil_div, integers, round_up
from cutlass_nb.layout.cutlass import CutlassLayout
from cutlass_nb.layout.matrix import ColumnMajor, ColumnMajorInterleaved, RowMajor, RowMajorInterleaved
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array, Kind
from cutlass_nb.tiling.packing import pack_bits, unpack_bits

CHUNK_BITS = 256  # the interleaved kernels take K in chunks of 32 bytes
VECTOR_BITS = 128
_SLACK = 128  # items allocated past a buffer's end, since TMA reads whole rows of 128 bytes
_SPARSE_ITEMS = 2**32  # the most that a buffer may take if less than 1/64 of it is the matrix
_GROUPS_OF_COLUMNS = (ColumnMajor, ColumnMajorInterleaved)
_GROUPS_OF_ROWS = (RowMajor, RowMajorInterleaved)


@dataclass(frozen=True)
class Format:
    """How a `Packed` matrix is stored: its shape, element type and layout, and whether its columns are reordered."""

    shape: tuple[int, int]
    dtype: np.dtype
    layout: Layout
    reordered: bool

    @classmethod
    def of(cls, shape: tuple[int, int], dtype: np.dtype, layout: Layout | str, reorder: bool | None = None) -> "Format":
        """The format of a matrix of this shape and type in `layout`, which is resized to fit.

        `reorder` says whether the columns are permuted by `reorder_column`. By default they are if the type and layout
        are those of an interleaved kernel's B.
        """
        layout = parse(layout) if isinstance(layout, str) else layout
        if not isinstance(layout, Layout) or layout.rank != 2:
            raise Error(f"{layout!r} is not the layout of a matrix. Use one such as 'ColumnMajorInterleaved<32>'.")
        interleave = layout.interleave if isinstance(layout, RowMajorInterleaved) else 0
        if reorder is None:
            reorder = dtype in (dtypes.INT8, dtypes.INT4) and interleave * dtypes.bits(dtype) == CHUNK_BITS
        if reorder and (interleave == 0 or interleave % 8):
            raise Error(
                f"Only a B in RowMajorInterleaved<8, 16, 32, ...> can have its columns reordered, not {layout}."
            )
        extent = (shape[0], round_up(shape[1], interleave)) if reorder else shape
        layout = _with_extent(layout, extent)
        if dtype == dtypes.BIT and isinstance(layout, RowMajor | ColumnMajor):
            layout = _in_whole_vectors(layout)
        return cls(shape, dtype, layout, bool(reorder))

    def __str__(self) -> str:
        return f"{self.dtype} in {self.layout}" + (" with reordered columns" if self.reordered else "")

    @property
    def is_grouped(self) -> bool:
        """Whether the layout is row-major, column-major or interleaved, so that a strided copy can fill it."""
        return isinstance(self.layout, _GROUPS_OF_COLUMNS + _GROUPS_OF_ROWS)

    def view(self, matrix: "Packed | Array") -> "Packed | None":
        """`matrix` if it is packed in this format, or differs only by a longer, 16-byte aligned stride; else None."""
        if not isinstance(matrix, Packed):
            return None
        given, stride = matrix._format, getattr(matrix.layout, "stride", None)
        if given.is_grouped and stride and not stride[0] * dtypes.bits(given.dtype) % VECTOR_BITS:
            given = dataclasses.replace(given, layout=dataclasses.replace(given.layout, stride=None))  # type: ignore[type-var]
        return matrix if given == self else None

    def allocate(self, kind: Kind, zeroed: bool = True) -> "Packed":
        """A new matrix in this format. Unless it is `zeroed`, its padding is undefined until it is written."""
        capacity, bits = self.layout.capacity, dtypes.bits(self.dtype)
        length, dtype = (ceil_div(capacity * bits, 8), np.dtype("u1")) if bits < 8 else (capacity, self.dtype)
        if length > max(_SPARSE_ITEMS, 64 * math.prod(self.shape)):
            raise Error(
                f"{self.layout} spreads this {self.shape[0]}×{self.shape[1]} matrix over {capacity:,} elements, "
                "nearly all of them padding. Choose a smaller stride."
            )
        try:
            memory = arrays.new(kind.module, (length + _SLACK,), dtype, zeroed)
        except MemoryError:
            raise Error(f"There is not enough memory for {capacity:,} elements of {self}.") from None
        return Packed(memory[:length], self, kind)

    def rows(self, matrix: "Packed") -> Array:
        """A 2-D uint8 view of an interleaved matrix, with one row for each group of `interleave` columns (or rows).

        The view leaves out any padding between the groups.
        """
        layout, bits = matrix.layout, dtypes.bits(self.dtype)
        assert isinstance(layout, RowMajorInterleaved | ColumnMajorInterleaved)
        size, depth = layout.extent[::-1] if isinstance(layout, RowMajorInterleaved) else layout.extent
        shape = (ceil_div(depth, layout.interleave), size * layout.interleave * bits // 8)
        return arrays.strided(matrix.buffer.view(np.uint8), shape, (layout.stride[0] * bits // 8, 1))


def _with_extent(layout: Layout, extent: tuple[int, int]) -> Layout:
    """`layout` for a matrix of this extent. One with the default stride is resized; any other must already fit."""
    if layout.extent != extent:
        if not isinstance(layout, CutlassLayout) or layout != dataclasses.replace(layout, stride=None):  # type: ignore[arg-type]
            raise Error(f"The matrix needs a layout of extent {extent}, but that of {layout} is {layout.extent}.")
        layout = dataclasses.replace(layout, extent=extent, stride=None)  # type: ignore[arg-type]
    if isinstance(layout, _GROUPS_OF_COLUMNS + _GROUPS_OF_ROWS):
        overlaps = layout.stride < layout._packed_stride(*extent)
    else:
        offsets = layout.offsets()
        overlaps = np.unique(offsets[(offsets >= 0) & (offsets < layout.capacity)]).size < offsets.size
    if overlaps:
        raise Error(f"{layout!r} has no place of its own for each element. Change its stride or its extent.")
    return layout


def _in_whole_vectors(layout: RowMajor | ColumnMajor) -> Layout:
    """`layout` with its default stride rounded up to 128 bits, as the 1-bit kernel needs. An explicit stride stays."""
    if layout.stride != layout._packed_stride(*layout.extent):
        return layout
    return dataclasses.replace(layout, stride=(round_up(layout.stride[0], VECTOR_BITS),))


class Packed:
    """A matrix stored in a flat `buffer` according to a `layout`. Made by `cn.pack`, or by `cn.gemm` with `out_layout`.

    Element (row, column) is `buffer[layout(row, column)]`, with two exceptions: 4-bit and bool elements share bytes,
    lowest bits first, and if `reordered`, a column is where `reorder_column` put it. Padding holds zeros.

    Examples
    --------
    >>> packed = cn.pack([[1, 2], [3, 4]], "ColumnMajor", "int8")
    >>> packed, packed.buffer.tolist(), packed.unpack().tolist()
    (Packed(2×2 int8 in ColumnMajor), [1, 3, 2, 4], [[1, 2], [3, 4]])
    """

    def __init__(self, buffer: Array, format: Format, kind: Kind) -> None:
        self.buffer = buffer
        self._format = format
        self._kind = kind

    @property
    def shape(self) -> tuple[int, int]:
        return self._format.shape

    @property
    def dtype(self) -> np.dtype:
        return self._format.dtype

    @property
    def layout(self) -> Layout:
        return self._format.layout

    @property
    def reordered(self) -> bool:
        return self._format.reordered

    def __repr__(self) -> str:
        return f"Packed({self.shape[0]}×{self.shape[1]} {self._format})"

    def unpack(self) -> Any:
        """The matrix as an ordinary array of the library that it came from. Outside NumPy, int4 comes back as int8."""
        with self._kind.framework.active():
            matrix, present = self._kind.empty(self.shape, self.dtype)
            copy(self, matrix)
            return present()

    def _elements(self) -> Array:
        """The buffer with one array item for each element: itself or, for 4-bit and 1-bit elements, a widened copy."""
        if dtypes.bits(self.dtype) >= 8:
            return self.buffer
        return unpack_bits(self.buffer, dtypes.bits(self.dtype), signed=self.dtype == dtypes.INT4)

    def _logical_view(self, elements: Array) -> tuple[Array, tuple[int, int], bool]:
        """Views the flat buffer `elements` in logical order. Returns (view, padded shape, transposed).

        Reshaping the view to the padded shape gives the matrix, padded to whole interleaved groups; or its transpose if
        `transposed`, which holds for the RowMajor layouts. The view itself has more axes, so that it needs no copy.
        """
        assert isinstance(self.layout, CutlassLayout)
        transposed = isinstance(self.layout, _GROUPS_OF_ROWS)
        size, depth = self.layout.extent[::-1] if transposed else self.layout.extent
        interleave = getattr(self.layout, "interleave", 1)
        groups = ceil_div(depth, interleave)
        cells = elements[: self.layout.capacity].reshape(groups, *self.layout.stride)[:, : size * interleave]
        cells = cells.reshape(groups, size, interleave).transpose(1, 0, 2)
        cells = _in_source_order(cells, interleave) if self.reordered else cells
        return cells, (size, groups * interleave), transposed

    def _write(self, matrix: Array) -> None:
        """Stores `matrix`, an array on the same device, in the buffer."""
        module, elements = self._kind.module, self._elements()
        matrix, bits = map(arrays.as_unsigned, (matrix.astype(elements.dtype, copy=False), elements))
        if self._format.is_grouped:
            cells, padded_shape, transposed = self._logical_view(bits)
            padded = matrix = matrix.T if transposed else matrix
            if matrix.shape != padded_shape:
                padded = module.zeros(padded_shape, matrix.dtype)
                padded[: matrix.shape[0], : matrix.shape[1]] = matrix
            arrays.assign(cells, padded.reshape(cells.shape))
        else:
            bits[module.asarray(self.layout.offsets())] = matrix
        if elements is not self.buffer:
            self.buffer[...] = pack_bits(elements, dtypes.bits(self.dtype))

    def _read(self, matrix: Array) -> None:
        """Copies the elements out into `matrix`, an array on the same device."""
        elements = self._elements()
        if elements.dtype == matrix.dtype:
            elements, matrix = map(arrays.as_unsigned, (elements, matrix))
        if not self._format.is_grouped:
            matrix[...] = elements[self._kind.module.asarray(self.layout.offsets())]
            return
        cells, padded_shape, transposed = self._logical_view(elements)
        matrix = matrix.T if transposed else matrix
        if matrix.shape == padded_shape:
            arrays.assign(matrix.reshape(cells.shape), cells)  # splitting axes never copies
        else:
            matrix[...] = cells.reshape(padded_shape)[: matrix.shape[0], : matrix.shape[1]]


Matrix = Packed | Array


def _in_source_order(stored: Array, interleave: int) -> Array:
    """Undoes `reorder_column` along the first axis of `stored`, as a view in which that axis is split into four.

    Flattening those four axes gives the columns in their original order. A tensor core gives each of four threads a
    pair of columns from every tile of eight. Columns are stored as (tile, thread, pair) but mean (thread, tile, pair),
    so that all the pairs of one thread are adjacent columns of D.
    """
    return stored.reshape(len(stored) // interleave, interleave // 8, 4, 2, *stored.shape[1:]).swapaxes(1, 2)


def reorder_column(columns: int, interleave: int) -> np.ndarray:
    """The permutation that `pack` applies to the columns of an interleaved B, as CUTLASS's `reorder_column` does.

    It lets each thread of the epilogue store adjacent columns of D without going through shared memory.

    Parameters
    ----------
    columns : int
        The number of columns, a multiple of `interleave`.
    interleave : int
        The layout's interleave, a multiple of 8.

    Returns
    -------
    numpy.ndarray
        For each stored column, the column of the original matrix that it holds.

    Examples
    --------
    >>> cn.kernels.reorder_column(16, 16).tolist()
    [0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15]
    """
    columns, interleave = integers("reorder_column's columns and interleave", (columns, interleave), 2)
    if interleave == 0 or interleave % 8 or columns % interleave:
        raise Error(f"interleave ({interleave}) must be a multiple of 8, and columns ({columns}) a multiple of it.")
    return np.argsort(_in_source_order(np.arange(columns), interleave).ravel())


def copy(source: Matrix, target: Matrix) -> None:
    """Copies `source` into `target`, whatever their layouts and devices. If either is on a GPU, it does the work."""
    if 0 in source.shape:
        return
    if not isinstance(source, Packed) and not isinstance(target, Packed):
        return arrays.assign(target, _moved(source, arrays.on_gpu(target)))
    on_gpu = arrays.on_gpu(memory_of(source)) or arrays.on_gpu(memory_of(target))
    near = _moved(target, on_gpu)
    source = _moved(source, on_gpu)
    if isinstance(source, Packed):
        module, widened = Kind(on_gpu).module, dtypes.widened(source.dtype)
        matrix = arrays.new(module, source.shape, widened) if isinstance(near, Packed) else near
        source._read(matrix)
        source = matrix
    if isinstance(near, Packed):
        near._write(source)
    if near is not target:
        memory_of(target)[...] = arrays.move(memory_of(near), to_gpu=False)


def as_array(matrix: Matrix) -> Array | None:
    """`matrix` as a strided array over the same memory, or None if strides cannot express its packing."""
    if not isinstance(matrix, Packed):
        return matrix
    if not isinstance(matrix.layout, RowMajor | ColumnMajor) or dtypes.bits(matrix.dtype) < 8:
        return None
    order = -1 if isinstance(matrix.layout, ColumnMajor) else 1
    count, length = matrix.shape[::order]
    return matrix.buffer.reshape(count, *matrix.layout.stride)[:, :length].transpose((0, 1)[::order])


def memory_of(matrix: Matrix) -> Array:
    """The array that holds a matrix's elements: its buffer if it is packed, else itself."""
    return matrix.buffer if isinstance(matrix, Packed) else matrix


def _moved(matrix: Matrix, to_gpu: bool) -> Matrix:
    if arrays.on_gpu(memory_of(matrix)) == to_gpu:
        return matrix
    if isinstance(matrix, Packed):
        return type(matrix)(arrays.move(matrix.buffer, to_gpu), matrix._format, Kind(to_gpu))
    return arrays.move(matrix.astype(dtypes.widened(dtypes.resolve(matrix.dtype)), copy=False), to_gpu)


def pack(matrix: Any, layout: Layout | str, dtype: Any = None, reorder: bool | None = None) -> Packed:
    """Stores a matrix in a layout, on the device where it already is.

    Parameters
    ----------
    matrix : array or Packed
        The values.
    layout : Layout or str
        Any layout of rank 2, such as "ColumnMajorInterleaved<32>". With its default stride, it is resized to fit.
    dtype : optional
        The element type to convert to. Values that it cannot hold are refused, though floats are rounded.
    reorder : bool, optional
        Whether to permute the columns with `reorder_column`, as the interleaved kernels need of B. By default that
        is done for int8 in RowMajorInterleaved<32> and int4 in <64>. `gemm` is right either way.

    Examples
    --------
    >>> cn.pack(np.arange(8).reshape(2, 4), "ColumnMajorInterleaved<2>", "int8").buffer.tolist()
    [0, 1, 4, 5, 2, 3, 6, 7]
    """
    kind = matrix._kind if isinstance(matrix, Packed) else Kind.of(matrix)
    source = matrix if isinstance(matrix, Packed) else as_matrix(matrix, "The matrix")
    element = dtypes.resolve(source.dtype if dtype is None else dtype)
    with kind.framework.active():
        packed = Format.of(source.shape, element, layout, reorder).allocate(kind)
        if element != source.dtype:
            require_values_fit(arrays.view(source.unpack()) if isinstance(source, Packed) else source, element)
        copy(source, packed)
    return packed
