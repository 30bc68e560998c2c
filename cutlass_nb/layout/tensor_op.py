"""The shared-memory layouts that feed `ldmatrix` on Turing and Ampere."""

from dataclasses import dataclass

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Index
from cutlass_nb.layout.pitch_linear import AsColumnMajor, AsRowMajor, PitchLinear

VECTOR_BITS = 128  # what one thread moves at once
LINE_VECTORS = 8  # a line of 128 bytes crosses the 32 banks once


@dataclass(frozen=True)
class TensorOpMultiplicand(PitchLinear):
    """Runs of `crosswise` elements are folded into 128-byte lines, whose vectors are XORed with the line's number."""

    element_size: int  # in bits
    crosswise: int

    def _offset(self, contiguous: Index, strided: Index) -> Index:
        vector_size = VECTOR_BITS // self.element_size
        run_vectors = self.crosswise // vector_size
        fold = LINE_VECTORS // run_vectors  # runs in a line

        vector, within = divmod(contiguous, vector_size)
        run, slot = divmod(vector, run_vectors)
        line, folded = divmod(strided, fold)
        permuted = (folded * run_vectors + slot) ^ (line % max(run_vectors, 4))
        return line * fold * self.stride[0] + (run * LINE_VECTORS + permuted) * vector_size + within

    def _check(self) -> None:
        if VECTOR_BITS % self.element_size or self.element_size * self.crosswise not in (128, 256, 512, 1024):
            raise Error(f"In {self}, a run of `crosswise` elements of that many bits must be 16, 32, 64 or 128 bytes.")

    def _telling_extent(self) -> tuple[int, ...]:
        return (self.crosswise, 16)


class TensorOpMultiplicandCrosswise(TensorOpMultiplicand):
    """The base layout, for an operand whose K is the contiguous dimension."""


class RowMajorTensorOpMultiplicandCrosswise(AsRowMajor, TensorOpMultiplicandCrosswise):
    """Crosswise, for an M×K operand A."""


class ColumnMajorTensorOpMultiplicandCrosswise(AsColumnMajor, TensorOpMultiplicandCrosswise):
    """Crosswise, for a K×N operand B."""
