"""The shared-memory layouts that feed Volta's tensor cores, which have no `ldmatrix` and use plain loads."""

from dataclasses import dataclass
from typing import ClassVar

from cutlass_nb.layout.base import Index
from cutlass_nb.layout.pitch_linear import AsColumnMajor, AsRowMajor
from cutlass_nb.layout.tensor_op import LINE_VECTORS, Multiplicand


class VoltaTensorOpMultiplicandCongruous(Multiplicand):
    """For operand A. In a tile of 8×4 vectors, each pair of vectors goes to a line of its own, one to each half."""

    def _offset(self, contiguous: Index, strided: Index) -> Index:
        vector, within = divmod(contiguous, self._vector_size)
        tile, slot = divmod(vector, LINE_VECTORS)
        line, half = self._line_and_half(slot)
        permuted = half * 4 + ((strided % 4) ^ line)
        return (
            (strided // 4 * 4 + line) * self.stride[0] + (tile * LINE_VECTORS + permuted) * self._vector_size + within
        )

    def _line_and_half(self, slot: Index) -> tuple[Index, Index]:
        return slot // 2, slot % 2

    def _default_extent(self) -> tuple[int, ...]:
        return (LINE_VECTORS * self._vector_size, 8)


class VoltaTensorOpMultiplicandBCongruous(VoltaTensorOpMultiplicandCongruous):
    """For operand B. As for A, but each vector stays in its half, and four neighbours go to four lines."""

    def _line_and_half(self, slot: Index) -> tuple[Index, Index]:
        return slot % 4, slot // 4


@dataclass(frozen=True)
class VoltaTensorOpMultiplicandCrosswise(Multiplicand):
    """Transposes 64-bit vectors: a line holds one vector of every strided index, shuffled in groups of 16.

    So the stride counts vectors, and its packed value is the strided extent. `k_block` moves no element.
    """

    vector_bits: ClassVar[int] = 64

    k_block: int

    def _offset(self, contiguous: Index, strided: Index) -> Index:
        vector, within = divmod(contiguous, self._vector_size)
        group, member = divmod(strided, 16)
        permuted = member % 4 * 4 + ((member // 4) ^ (group % 2 * 2) ^ (vector // 2 % 4))
        return (vector * self.stride[0] + group * 16 + permuted) * self._vector_size + within

    def _packed_stride(self, contiguous: int, strided: int) -> tuple[int, ...]:
        return (strided,)

    def _capacity(self, contiguous: int, strided: int) -> int:
        return contiguous * self.stride[0]

    def _default_extent(self) -> tuple[int, ...]:
        return (8 * self._vector_size, 32)


class RowMajorVoltaTensorOpMultiplicandCongruous(AsRowMajor, VoltaTensorOpMultiplicandCongruous):
    """Volta's Congruous, as a matrix whose rows are contiguous."""


class ColumnMajorVoltaTensorOpMultiplicandCongruous(AsColumnMajor, VoltaTensorOpMultiplicandCongruous):
    """Volta's Congruous, for an M×K operand A."""


class RowMajorVoltaTensorOpMultiplicandBCongruous(AsRowMajor, VoltaTensorOpMultiplicandBCongruous):
    """Volta's BCongruous, for a K×N operand B."""


class ColumnMajorVoltaTensorOpMultiplicandBCongruous(AsColumnMajor, VoltaTensorOpMultiplicandBCongruous):
    """Volta's BCongruous, as a matrix whose columns are contiguous."""


class RowMajorVoltaTensorOpMultiplicandCrosswise(AsRowMajor, VoltaTensorOpMultiplicandCrosswise):
    """Volta's Crosswise, for an M×K operand A."""


class ColumnMajorVoltaTensorOpMultiplicandCrosswise(AsColumnMajor, VoltaTensorOpMultiplicandCrosswise):
    """Volta's Crosswise, for a K×N operand B."""
