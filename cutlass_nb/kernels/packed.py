"""Matrices stored in a layout, as kernels read and write them."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.kernels.operands import as_matrix, require_values_fit
from cutlass_nb.layout import ColumnMajor, ColumnMajorInterleaved, Layout, RowMajor, RowMajorInterleaved, parse
from cutlass_nb.layout.base import ceil_div, integers, round_up
from cutlass_nb.layout.cutlass import CutlassLayout
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array, Kind
from cutlass_nb.tiling.packing import pack_bits, unpack_bits

CHUNK_BITS = 256  # the interleaved kernels take K in chunks of 32 bytes
VECTOR_BITS = 128
_SLACK = 128  # items allocated past a buffer's end, since TMA reads whole rows of 128 bytes
_GROUPS_OF_COLUMNS = (ColumnMajor, ColumnMajorInterleaved)
_GROUPS_OF_ROWS = (RowMajor, RowMajorInterleaved)


@dataclass(frozen=True)
class Format:
    """Everything about a packed matrix but its values."""

    shape: tuple[int, int]
    dtype: np.dtype
    layout: Layout
    reordered: bool

    @classmethod
    def of(cls, shape: tuple[int, int], dtype: np.dtype, layout: Layout | str, reorder: bool | None = None) -> "Format":
        """Fits `layout` to a matrix. By default, columns are reordered if the layout is that of a kernel's B."""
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
        """Whether the layout is rows or columns in groups, of one or more: then copies are strided, not gathered."""
        return isinstance(self.layout, _GROUPS_OF_COLUMNS + _GROUPS_OF_ROWS)

    def view(self, matrix: "Packed | Array") -> "Packed | None":
        """`matrix`, if it has this format but for a longer stride that keeps vectors aligned."""
        if not isinstance(matrix, Packed):
            return None
        given, stride = matrix._format, getattr(matrix.layout, "stride", None)
        if given.is_grouped and stride and not stride[0] * dtypes.bits(given.dtype) % VECTOR_BITS:
            given = dataclasses.replace(given, layout=dataclasses.replace(given.layout, stride=None))  # type: ignore[type-var]
        return matrix if given == self else None

    def allocate(self, kind: Kind, zeroed: bool = True) -> "Packed":
        capacity, bits = self.layout.capacity, dtypes.bits(self.dtype)
        length, dtype = (ceil_div(capacity * bits, 8), np.uint8) if bits < 8 else (capacity, self.dtype)
        memory = (kind.module.zeros if zeroed else kind.module.empty)(length + _SLACK, dtype)
        return Packed(memory[:length], self, kind)


def _with_extent(layout: Layout, extent: tuple[int, int]) -> Layout:
    """A layout with a packed stride is resized to the matrix; any other must fit it as it is."""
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
    """Rounds up the packed stride of a matrix of bits, as the 1-bit kernel needs. A chosen stride stays."""
    if layout.stride != layout._packed_stride(*layout.extent):
        return layout
    return dataclasses.replace(layout, stride=(round_up(layout.stride[0], VECTOR_BITS),))


class Packed:
    """A matrix in a flat `buffer`, arranged by a `layout`. Made by `pack`, or by `gemm` with `out_layout`.

    Element (row, column) is `buffer[layout(row, column)]`, with two exceptions: 4-bit and bool elements share bytes,
    lowest bits first, and if `reordered`, the column is where `reorder_column` put it. Padding holds zeros.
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
        """The matrix, as the kind of array that was packed. Only NumPy has int4; other kinds hold it in int8."""
        matrix = self._kind.module.empty(self.shape, self._kind.holder(self.dtype))
        copy(self, matrix)
        return self._kind.wrap(matrix)

    def _elements(self) -> Array:
        """The buffer with an item for each element: itself, or a widened copy."""
        if dtypes.bits(self.dtype) >= 8:
            return self.buffer
        return unpack_bits(self.buffer, dtypes.bits(self.dtype), signed=self.dtype == dtypes.INT4)

    def _cells(self, elements: Array) -> tuple[Array, tuple[int, int], bool]:
        """A view of `elements` that reshapes to the padded matrix, its shape, and whether it is transposed."""
        assert isinstance(self.layout, CutlassLayout)
        transposed = isinstance(self.layout, _GROUPS_OF_ROWS)
        lines, depth = self.layout.extent[::-1] if transposed else self.layout.extent
        interleave = getattr(self.layout, "interleave", 1)
        groups = ceil_div(depth, interleave)
        cells = elements[: self.layout.capacity].reshape(groups, *self.layout.stride)[:, : lines * interleave]
        cells = cells.reshape(groups, lines, interleave).transpose(1, 0, 2)
        return (
            _in_source_order(cells, interleave) if self.reordered else cells,
            (lines, groups * interleave),
            transposed,
        )

    def _write(self, matrix: Array) -> None:
        module, elements = self._kind.module, self._elements()
        matrix = matrix.astype(elements.dtype, copy=False)
        if self._format.is_grouped:
            cells, padded_shape, transposed = self._cells(elements)
            padded = matrix = matrix.T if transposed else matrix
            if matrix.shape != padded_shape:
                padded = module.zeros(padded_shape, matrix.dtype)
                padded[: matrix.shape[0], : matrix.shape[1]] = matrix
            arrays.assign(cells, padded.reshape(cells.shape))
        else:
            elements[module.asarray(self.layout.offsets())] = matrix
        if elements is not self.buffer:
            self.buffer[...] = pack_bits(elements, dtypes.bits(self.dtype))

    def _read(self, matrix: Array) -> None:
        if not self._format.is_grouped:
            matrix[...] = self._elements()[self._kind.module.asarray(self.layout.offsets())]
            return
        cells, padded_shape, transposed = self._cells(self._elements())
        matrix = matrix.T if transposed else matrix
        if matrix.shape == padded_shape:
            arrays.assign(matrix.reshape(cells.shape), cells)  # splitting axes never copies
        else:
            matrix[...] = cells.reshape(padded_shape)[: matrix.shape[0], : matrix.shape[1]]


def _in_source_order(stored: Array, interleave: int) -> Array:
    """Splits and turns the first axis, of reordered columns, so that they come in their original order.

    A tensor core gives each of four threads a pair of columns from every tile of eight. Stored as (tile, thread, pair)
    but meaning (thread, tile, pair), the pairs of one thread are adjacent columns.
    """
    return stored.reshape(len(stored) // interleave, interleave // 8, 4, 2, *stored.shape[1:]).swapaxes(1, 2)


def reorder_column(columns: int, interleave: int) -> np.ndarray:
    """For each column of a reordered B, the column of the original that it holds."""
    columns, interleave = integers("reorder_column's columns and interleave", (columns, interleave), 2)
    if interleave == 0 or interleave % 8 or columns % interleave:
        raise Error(f"interleave ({interleave}) must be a multiple of 8, and columns ({columns}) a multiple of it.")
    return np.argsort(_in_source_order(np.arange(columns), interleave).ravel())


def copy(source: Packed | Array, target: Packed | Array) -> None:
    """Copies a matrix between any two forms and places. The rearranging is done on a GPU if either is on one."""
    if 0 in source.shape:
        return
    if not isinstance(source, Packed) and not isinstance(target, Packed):
        return arrays.assign(target, _moved(source, arrays.on_gpu(target)))
    on_gpu = arrays.on_gpu(memory_of(source)) or arrays.on_gpu(memory_of(target))
    near = _moved(target, on_gpu)
    source = _moved(source, on_gpu)
    if isinstance(source, Packed):
        matrix = (
            Kind(on_gpu).module.empty(source.shape, dtypes.widened(source.dtype)) if isinstance(near, Packed) else near
        )
        source._read(matrix)
        source = matrix
    if isinstance(near, Packed):
        near._write(source)
    if near is not target:
        memory_of(target)[...] = arrays.move(memory_of(near), to_gpu=False)


def memory_of(matrix: Packed | Array) -> Array:
    return matrix.buffer if isinstance(matrix, Packed) else matrix


def _moved(matrix: Packed | Array, to_gpu: bool) -> Packed | Array:
    if arrays.on_gpu(memory_of(matrix)) == to_gpu:
        return matrix
    if isinstance(matrix, Packed):
        return type(matrix)(arrays.move(matrix.buffer, to_gpu), matrix._format, Kind(to_gpu))
    return arrays.move(matrix.astype(dtypes.widened(dtypes.resolve(matrix.dtype)), copy=False), to_gpu)


def pack(matrix: Any, layout: Layout | str, dtype: Any = None, reorder: bool | None = None) -> Packed:
    """Stores a matrix in a layout, where it is: on the host or on its GPU.

    `dtype` converts the elements, and refuses values that are beyond that type. `reorder` permutes the columns
    as the interleaved kernels need of B; by default that is done for int8 in RowMajorInterleaved<32> and for int4 in
    RowMajorInterleaved<64>. The result remembers it, so `gemm` is right either way.
    """
    kind = matrix._kind if isinstance(matrix, Packed) else Kind.of(matrix)
    source = matrix if isinstance(matrix, Packed) else as_matrix(matrix, "The matrix")
    element = dtypes.resolve(source.dtype if dtype is None else dtype)
    packed = Format.of(source.shape, element, layout, reorder).allocate(kind)
    if element != source.dtype:
        require_values_fit(arrays.view(source.unpack()) if isinstance(source, Packed) else source, element)
    copy(source, packed)
    return packed
