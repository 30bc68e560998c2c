"""The shared-memory layouts that feed Volta's tensor cores, which have no `ldmatrix` and use plain loads."""

from dataclasses import dataclass
from typing import ClassVar

from cutlass_nb.layout.base import Index
from cutlass_nb.layout.pitch_linear import AsColumnMajor, AsRowMajor
from cutlass_nb.layout.tensor_op import LINE_VECTORS, Multiplicand


class VoltaTensorOpMultiplicandCongruous(Multiplicand):
    """Volta's tile in shared memory for an operand A whose elements are adjacent along M.

    The 16-byte vectors are permuted within groups of four 128-byte lines, so that neither the stores that fill the
    tile nor the loads that feed `mma.m8n8k4` have bank conflicts.

    Parameters
    ----------
    element_size : int
        The width of an element, in bits.
    extent : tuple of int, optional
        The size along (contiguous, strided).
    stride : int, optional
        The leading dimension, in elements. By default there is no padding.

    Examples
    --------
    >>> cn.layout.VoltaTensorOpMultiplicandCongruous(16)(8 * np.arange(8), 0)  # where one row's vectors go
    array([  0,  32,  72, 104, 144, 176, 216, 248])
    """

    def _offset(self, contiguous: Index, strided: Index) -> Index:
        vector, within = divmod(contiguous, self._vector_size)
        tile, slot = divmod(vector, LINE_VECTORS)
        line, half = self._line_and_half(slot)
        permuted = half * 4 + ((strided % 4) ^ line)
        return (
            (strided // 4 * 4 + line) * self.stride[0] + (tile * LINE_VECTORS + permuted) * self._vector_size + within
        )

    def _line_and_half(self, slot: Index) -> tuple[Index, Index]:
        """Returns which of four 128-byte lines, and which half of it, receives vector `slot` (0 to 7) of a row."""
        return slot // 2, slot % 2

    def _default_extent(self) -> tuple[int, ...]:
        return (LINE_VECTORS * self._vector_size, 8)


class VoltaTensorOpMultiplicandBCongruous(VoltaTensorOpMultiplicandCongruous):
    """Volta's tile in shared memory for an operand B whose elements are adjacent along N.

    It permutes 16-byte vectors as `VoltaTensorOpMultiplicandCongruous` does, in the order in which B is loaded.

    Parameters
    ----------
    element_size : int
        The width of an element, in bits.
    extent : tuple of int, optional
        The size along (contiguous, strided).
    stride : int, optional
        The leading dimension, in elements. By default there is no padding.

    Examples
    --------
    >>> cn.layout.VoltaTensorOpMultiplicandBCongruous(16)(8 * np.arange(8), 0)  # where one row's vectors go
    array([  0,  72, 144, 216,  32, 104, 176, 248])
    """

    def _line_and_half(self, slot: Index) -> tuple[Index, Index]:
        return slot % 4, slot // 4


@dataclass(frozen=True)
class VoltaTensorOpMultiplicandCrosswise(Multiplicand):
    """Volta's tile in shared memory for a K-major operand: one whose elements are adjacent along K.

    The tile is stored transposed, in 8-byte vectors: first the first vector of every row, then the second, and so on.
    The rows are permuted in groups of 16.

    Parameters
    ----------
    element_size : int
        The width of an element, in bits.
    k_block : int
        The tile's size along K. It changes no offset.
    extent : tuple of int, optional
        The size along (contiguous, strided).
    stride : int, optional
        The distance in memory between a row's consecutive vectors, in vectors. By default, the number of rows.

    Examples
    --------
    >>> cn.layout.VoltaTensorOpMultiplicandCrosswise(16, 32)(0, np.arange(4))
    array([ 0, 16, 32, 48])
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
    """`VoltaTensorOpMultiplicandCongruous` for a row-major matrix, indexed by (row, column).

    Parameters
    ----------
    element_size, extent, stride
        As for `VoltaTensorOpMultiplicandCongruous`, but the extent is (rows, columns).

    Examples
    --------
    >>> cn.layout.RowMajorVoltaTensorOpMultiplicandCongruous(16)(np.arange(4), 0)  # the starts of four rows
    array([ 0,  8, 16, 24])
    """


class ColumnMajorVoltaTensorOpMultiplicandCongruous(AsColumnMajor, VoltaTensorOpMultiplicandCongruous):
    """`VoltaTensorOpMultiplicandCongruous` for a column-major A (M×K), indexed by (row, column).

    Parameters
    ----------
    element_size, extent, stride
        As for `VoltaTensorOpMultiplicandCongruous`, but the extent is (rows, columns).

    Examples
    --------
    >>> cn.layout.ColumnMajorVoltaTensorOpMultiplicandCongruous(16)(0, np.arange(4))  # the starts of four columns
    array([ 0,  8, 16, 24])
    """


class RowMajorVoltaTensorOpMultiplicandBCongruous(AsRowMajor, VoltaTensorOpMultiplicandBCongruous):
    """`VoltaTensorOpMultiplicandBCongruous` for a row-major B (K×N), indexed by (row, column).

    Parameters
    ----------
    element_size, extent, stride
        As for `VoltaTensorOpMultiplicandBCongruous`, but the extent is (rows, columns).

    Examples
    --------
    >>> cn.layout.RowMajorVoltaTensorOpMultiplicandBCongruous(16)(np.arange(4), 0)  # the starts of four rows
    array([ 0,  8, 16, 24])
    """


class ColumnMajorVoltaTensorOpMultiplicandBCongruous(AsColumnMajor, VoltaTensorOpMultiplicandBCongruous):
    """`VoltaTensorOpMultiplicandBCongruous` for a column-major matrix, indexed by (row, column).

    Parameters
    ----------
    element_size, extent, stride
        As for `VoltaTensorOpMultiplicandBCongruous`, but the extent is (rows, columns).

    Examples
    --------
    >>> cn.layout.ColumnMajorVoltaTensorOpMultiplicandBCongruous(16)(0, np.arange(4))  # the starts of four columns
    array([ 0,  8, 16, 24])
    """


class RowMajorVoltaTensorOpMultiplicandCrosswise(AsRowMajor, VoltaTensorOpMultiplicandCrosswise):
    """`VoltaTensorOpMultiplicandCrosswise` for a row-major A (M×K), indexed by (row, column).

    Parameters
    ----------
    element_size, k_block, extent, stride
        As for `VoltaTensorOpMultiplicandCrosswise`, but the extent is (rows, columns).

    Examples
    --------
    >>> cn.layout.RowMajorVoltaTensorOpMultiplicandCrosswise(16, 32)(np.arange(4), 0)  # the starts of four rows
    array([ 0, 16, 32, 48])
    """


class ColumnMajorVoltaTensorOpMultiplicandCrosswise(AsColumnMajor, VoltaTensorOpMultiplicandCrosswise):
    """`VoltaTensorOpMultiplicandCrosswise` for a column-major B (K×N), indexed by (row, column).

    Parameters
    ----------
    element_size, k_block, extent, stride
        As for `VoltaTensorOpMultiplicandCrosswise`, but the extent is (rows, columns).

    Examples
    --------
    >>> cn.layout.ColumnMajorVoltaTensorOpMultiplicandCrosswise(16, 32)(0, np.arange(4))  # the starts of four columns
    array([ 0, 16, 32, 48])
    """
