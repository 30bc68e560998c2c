"""Layouts: functions from coordinates to offsets, under CUTLASS's names."""

from cutlass_nb.layout.base import Layout
from cutlass_nb.layout.matrix import ColumnMajor, ColumnMajorInterleaved, RowMajor, RowMajorInterleaved
from cutlass_nb.layout.parser import parse
from cutlass_nb.layout.pitch_linear import PitchLinear
from cutlass_nb.layout.tensor_op import (
    ColumnMajorTensorOpMultiplicandCrosswise,
    RowMajorTensorOpMultiplicandCrosswise,
    TensorOpMultiplicand,
    TensorOpMultiplicandCrosswise,
)

__all__ = [
    "ColumnMajor",
    "ColumnMajorInterleaved",
    "ColumnMajorTensorOpMultiplicandCrosswise",
    "Layout",
    "PitchLinear",
    "RowMajor",
    "RowMajorInterleaved",
    "RowMajorTensorOpMultiplicandCrosswise",
    "TensorOpMultiplicand",
    "TensorOpMultiplicandCrosswise",
    "parse",
]
