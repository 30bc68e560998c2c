"""The shared-memory layouts that feed `ldmatrix` on Turing and Ampere."""

from dataclasses import dataclass
from typing import ClassVar

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Index
from cutlass_nb.layout.pitch_linear import AsColumnMajor, AsRowMajor, PitchLinear

LINE_VECTORS = 8  # a line of 128 bytes crosses the 32 banks once


@dataclass(frozen=True)
class Multiplicand(PitchLinear):
    """An operand of the tensor cores in shared memory. Whole vectors move; the elements in one keep their order."""

    vector_bits: ClassVar[int] = 128  # what one thread moves at once

    element_size: int  # in bits

    @property
    def element_bits(self) -> int:
        return self.element_size

    @property
    def _vector_size(self) -> int:
        return self.vector_bits // self.element_size

    def _check(self) -> None:
        if self.element_size > self.vector_bits:
            raise Error(f"In {self}, the first argument is an element's width in bits, at most {self.vector_bits}.")


@dataclass(frozen=True)
class TensorOpMultiplicand(Multiplicand):
    """Runs of `crosswise` elements are folded into 128-byte lines, whose vectors are XORed with the line's number."""

    crosswise: int

    @property
    def _fold(self) -> int:
        """The number of runs in a line."""
        return LINE_VECTORS * self._vector_size // self.crosswise

    def _offset(self, contiguous: Index, strided: Index) -> Index:
        run_vectors = LINE_VECTORS // self._fold
        vector, within = divmod(contiguous, self._vector_size)
        run, slot = divmod(vector, run_vectors)
        line, folded = divmod(strided, self._fold)
        permuted = (folded * run_vectors + slot) ^ (line % max(run_vectors, 4))
        return line * self._fold * self.stride[0] + (run * LINE_VECTORS + permuted) * self._vector_size + within

    def _check(self) -> None:
        super()._check()
        if not 1 <= self._fold <= LINE_VECTORS:
            raise Error(
                f"In {self}, a run of `crosswise` elements must take from 16 to 128 bytes: "
                f"choose a power of two from {self._vector_size} to {LINE_VECTORS * self._vector_size}."
            )

    def _default_extent(self) -> tuple[int, ...]:
        return (self.crosswise, max(16, 4 * self._fold))


class TensorOpMultiplicandCrosswise(TensorOpMultiplicand):
    """The base layout, for an operand whose K is the contiguous dimension."""


class RowMajorTensorOpMultiplicandCrosswise(AsRowMajor, TensorOpMultiplicandCrosswise):
    """Crosswise, for an M×K operand A."""


class ColumnMajorTensorOpMultiplicandCrosswise(AsColumnMajor, TensorOpMultiplicandCrosswise):
    """Crosswise, for a K×N operand B."""


class TensorOpMultiplicandCongruous(TensorOpMultiplicand):
    """The base layout, for an operand whose K is the strided dimension.

    `ldmatrix` cannot transpose 32-bit elements, so they have a pattern of their own, which ignores `crosswise`.
    """

    def _offset(self, contiguous: Index, strided: Index) -> Index:
        if self.element_size == 32:
            return strided * self.stride[0] + (contiguous ^ (strided % 4 * 8))
        return super()._offset(contiguous, strided)

    def _check(self) -> None:
        if self.element_size != 32:
            super()._check()

    def _default_extent(self) -> tuple[int, ...]:
        return (32, 8) if self.element_size == 32 else super()._default_extent()


class RowMajorTensorOpMultiplicandCongruous(AsRowMajor, TensorOpMultiplicandCongruous):
    """Congruous, for a K×N operand B."""


class ColumnMajorTensorOpMultiplicandCongruous(AsColumnMajor, TensorOpMultiplicandCongruous):
    """Congruous, for an M×K operand A."""


@dataclass(frozen=True)
class _InterleavedMultiplicand(Multiplicand):
    """Runs of `interleaved_k` elements are folded into lines of 128, and odd lines swap their vectors in pairs.

    As in CUTLASS, the offset is that of the element's vector of 16, and depends on neither stride nor element size.
    """

    interleaved_k: int

    def _offset(self, contiguous: Index, strided: Index) -> Index:
        line, folded = divmod(strided, 128 // self.interleaved_k)
        vector = (folded * self.interleaved_k + contiguous) // 16
        return line * 128 + (vector ^ (line % 2)) * 16

    def _check(self) -> None:
        if self.interleaved_k > 128:
            raise Error(f"In {self}, a run of `interleaved_k` elements must fit in a line, so be at most 128.")

    def _default_extent(self) -> tuple[int, ...]:
        return (self.interleaved_k, max(self.interleaved_k, 256 // self.interleaved_k))


class TensorOpMultiplicandColumnMajorInterleaved(_InterleavedMultiplicand):
    """For an operand that is ColumnMajorInterleaved in global memory. Each offset is that of a vector of 16."""

    def _packed_stride(self, contiguous: int, strided: int) -> tuple[int, ...]:
        return (contiguous * self.interleaved_k,)

    def _capacity(self, contiguous: int, strided: int) -> int:
        return strided // self.interleaved_k * self.stride[0]


class TensorOpMultiplicandRowMajorInterleaved(_InterleavedMultiplicand):
    """For an operand that is RowMajorInterleaved in global memory. Each offset is that of a vector of 16."""

    def _packed_stride(self, contiguous: int, strided: int) -> tuple[int, ...]:
        return (strided * self.interleaved_k,)

    def _capacity(self, contiguous: int, strided: int) -> int:
        return contiguous // self.interleaved_k * self.stride[0]
