"""Layouts: functions from coordinates to offsets, under CUTLASS's names."""

from typing import TYPE_CHECKING

from cutlass_nb.namespaces import import_on_demand

if TYPE_CHECKING:
    from cutlass_nb.layout.algebra import (
        blocked_product,
        coalesce,
        complement,
        composition,
        flat_divide,
        flat_product,
        left_inverse,
        logical_divide,
        logical_product,
        raked_product,
        right_inverse,
        tile_to_shape,
        tiled_divide,
        tiled_product,
        zipped_divide,
        zipped_product,
    )
    from cutlass_nb.layout.base import Layout
    from cutlass_nb.layout.cute import CuteLayout, make_layout, make_ordered_layout
    from cutlass_nb.layout.matrix import (
        ColumnMajor,
        ColumnMajorBlockLinear,
        ColumnMajorInterleaved,
        ContiguousMatrix,
        GeneralMatrix,
        LayoutTranspose,
        Matrix,
        RowMajor,
        RowMajorBlockLinear,
        RowMajorInterleaved,
    )
    from cutlass_nb.layout.parser import parse
    from cutlass_nb.layout.pitch_linear import PitchLinear, PitchLinearCoord, PitchLinearShape
    from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle, gmma_atom
    from cutlass_nb.layout.tensor import PackedVectorLayout, TensorCxRSKx, TensorNCHW, TensorNCxHWx, TensorNHWC
    from cutlass_nb.layout.tensor_op import (
        ColumnMajorTensorOpMultiplicandCongruous,
        ColumnMajorTensorOpMultiplicandCrosswise,
        RowMajorTensorOpMultiplicandCongruous,
        RowMajorTensorOpMultiplicandCrosswise,
        TensorOpMultiplicand,
        TensorOpMultiplicandColumnMajorInterleaved,
        TensorOpMultiplicandCongruous,
        TensorOpMultiplicandCrosswise,
        TensorOpMultiplicandRowMajorInterleaved,
    )
    from cutlass_nb.layout.volta import (
        ColumnMajorVoltaTensorOpMultiplicandBCongruous,
        ColumnMajorVoltaTensorOpMultiplicandCongruous,
        ColumnMajorVoltaTensorOpMultiplicandCrosswise,
        RowMajorVoltaTensorOpMultiplicandBCongruous,
        RowMajorVoltaTensorOpMultiplicandCongruous,
        RowMajorVoltaTensorOpMultiplicandCrosswise,
        VoltaTensorOpMultiplicandBCongruous,
        VoltaTensorOpMultiplicandCongruous,
        VoltaTensorOpMultiplicandCrosswise,
    )

import_on_demand(__name__)

__all__ = [
    "ColumnMajor",
    "ColumnMajorBlockLinear",
    "ColumnMajorInterleaved",
    "ColumnMajorTensorOpMultiplicandCongruous",
    "ColumnMajorTensorOpMultiplicandCrosswise",
    "ColumnMajorVoltaTensorOpMultiplicandBCongruous",
    "ColumnMajorVoltaTensorOpMultiplicandCongruous",
    "ColumnMajorVoltaTensorOpMultiplicandCrosswise",
    "ComposedLayout",
    "ContiguousMatrix",
    "CuteLayout",
    "GeneralMatrix",
    "Layout",
    "LayoutTranspose",
    "Matrix",
    "PackedVectorLayout",
    "PitchLinear",
    "PitchLinearCoord",
    "PitchLinearShape",
    "RowMajor",
    "RowMajorBlockLinear",
    "RowMajorInterleaved",
    "RowMajorTensorOpMultiplicandCongruous",
    "RowMajorTensorOpMultiplicandCrosswise",
    "RowMajorVoltaTensorOpMultiplicandBCongruous",
    "RowMajorVoltaTensorOpMultiplicandCongruous",
    "RowMajorVoltaTensorOpMultiplicandCrosswise",
    "Swizzle",
    "TensorCxRSKx",
    "TensorNCHW",
    "TensorNCxHWx",
    "TensorNHWC",
    "TensorOpMultiplicand",
    "TensorOpMultiplicandColumnMajorInterleaved",
    "TensorOpMultiplicandCongruous",
    "TensorOpMultiplicandCrosswise",
    "TensorOpMultiplicandRowMajorInterleaved",
    "VoltaTensorOpMultiplicandBCongruous",
    "VoltaTensorOpMultiplicandCongruous",
    "VoltaTensorOpMultiplicandCrosswise",
    "blocked_product",
    "coalesce",
    "complement",
    "composition",
    "flat_divide",
    "flat_product",
    "gmma_atom",
    "left_inverse",
    "logical_divide",
    "logical_product",
    "make_layout",
    "make_ordered_layout",
    "parse",
    "raked_product",
    "right_inverse",
    "tile_to_shape",
    "tiled_divide",
    "tiled_product",
    "zipped_divide",
    "zipped_product",
]
