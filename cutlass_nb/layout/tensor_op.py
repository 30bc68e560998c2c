"""The shared-memory layouts that feed `ldmatrix` on Turing and Ampere."""

from dataclasses import dataclass
from typing import ClassVar

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Index
from cutlass_nb.layout.pitch_linear import AsColumnMajor, AsRowMajor, PitchLinear

LINE_VECTORS = 8  # the 16-byte vectors in a 128-byte line of shared memory, which spans the 32 banks


@dataclass(frozen=True)
class Multiplicand(PitchLinear):
    """A tensor-core operand's tile in shared memory. Vectors of elements are permuted, to avoid bank conflicts."""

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
    """The swizzled tile in shared memory from which `ldmatrix` reads an operand without bank conflicts.

    Memory is seen as 128-byte lines, each of which crosses all 32 banks and holds eight 16-byte vectors. The position
    of each vector in its line is XORed with the number of the line. Rows shorter than a line share one.

    Parameters
    ----------
    element_size : int
        The width of an element, in bits.
    crosswise : int
        The tile's size along the contiguous dimension, in elements: from 16 to 128 bytes.
    extent : tuple of int, optional
        The size along (contiguous, strided).
    stride : int, optional
        The leading dimension, in elements. By default there is no padding.

    Examples
    --------
    >>> cn.layout.TensorOpMultiplicand(16, 64)(0, np.arange(4))  # each row starts one vector further along
    array([  0,  72, 144, 216])
    >>> print(cn.layout.TensorOpMultiplicand(16, 64).to_cute())
    Sw<3,3,3> o 0 o (64,16):(1,64)
    """

    crosswise: int

    @property
    def _rows_per_line(self) -> int:
        """How many rows of `crosswise` elements share one 128-byte line of shared memory: CUTLASS's `kFactor`."""
        return LINE_VECTORS * self._vector_size // self.crosswise

    def _offset(self, contiguous: Index, strided: Index) -> Index:
        run_vectors = LINE_VECTORS // self._rows_per_line
        vector, within = divmod(contiguous, self._vector_size)
        run, slot = divmod(vector, run_vectors)
        line, folded = divmod(strided, self._rows_per_line)
        permuted = (folded * run_vectors + slot) ^ (line % max(run_vectors, 4))
        return (
            line * self._rows_per_line * self.stride[0] + (run * LINE_VECTORS + permuted) * self._vector_size + within
        )

    def _check(self) -> None:
        super()._check()
        if not 1 <= self._rows_per_line <= LINE_VECTORS:
            raise Error(
                f"In {self}, a run of `crosswise` elements must take from 16 to 128 bytes: "
                f"choose a power of two from {self._vector_size} to {LINE_VECTORS * self._vector_size}."
            )

    def _default_extent(self) -> tuple[int, ...]:
        return (self.crosswise, max(16, 4 * self._rows_per_line))


class TensorOpMultiplicandCrosswise(TensorOpMultiplicand):
    """`TensorOpMultiplicand` for a K-major operand: one whose elements are adjacent along K.

    Parameters
    ----------
    element_size : int
        The width of an element, in bits.
    crosswise : int
        The tile's size along the contiguous dimension, in elements: from 16 to 128 bytes.
    extent : tuple of int, optional
        The size along (contiguous, strided).
    stride : int, optional
        The leading dimension, in elements. By default there is no padding.

    Examples
    --------
    >>> print(cn.layout.TensorOpMultiplicandCrosswise(16, 32).to_cute())
    Sw<2,3,3> o 0 o (32,16):(1,32)
    """


class RowMajorTensorOpMultiplicandCrosswise(AsRowMajor, TensorOpMultiplicandCrosswise):
    """`TensorOpMultiplicandCrosswise` for a row-major A (M×K), indexed by (row, column).

    Parameters
    ----------
    element_size, crosswise, extent, stride
        As for `TensorOpMultiplicandCrosswise`, but the extent is (rows, columns).

    Examples
    --------
    >>> cn.layout.RowMajorTensorOpMultiplicandCrosswise(16, 64)(np.arange(4), 0)  # the starts of four rows
    array([  0,  72, 144, 216])
    """


class ColumnMajorTensorOpMultiplicandCrosswise(AsColumnMajor, TensorOpMultiplicandCrosswise):
    """`TensorOpMultiplicandCrosswise` for a column-major B (K×N), indexed by (row, column).

    Parameters
    ----------
    element_size, crosswise, extent, stride
        As for `TensorOpMultiplicandCrosswise`, but the extent is (rows, columns).

    Examples
    --------
    >>> cn.layout.ColumnMajorTensorOpMultiplicandCrosswise(16, 64)(0, np.arange(4))  # the starts of four columns
    array([  0,  72, 144, 216])
    """


class TensorOpMultiplicandCongruous(TensorOpMultiplicand):
    """`TensorOpMultiplicand` for an operand whose elements are adjacent along M or N, which `ldmatrix.trans` reads.

    `ldmatrix` cannot transpose 32-bit elements, so they have a pattern of their own, which ignores `crosswise`.

    Parameters
    ----------
    element_size : int
        The width of an element, in bits.
    crosswise : int
        The tile's size along the contiguous dimension, in elements: from 16 to 128 bytes.
    extent : tuple of int, optional
        The size along (contiguous, strided).
    stride : int, optional
        The leading dimension, in elements. By default there is no padding.

    Examples
    --------
    >>> print(cn.layout.TensorOpMultiplicandCongruous(32, 32).to_cute())
    Sw<2,3,2> o 0 o (32,8):(1,32)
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
    """`TensorOpMultiplicandCongruous` for a row-major B (K×N), indexed by (row, column).

    Parameters
    ----------
    element_size, crosswise, extent, stride
        As for `TensorOpMultiplicandCongruous`, but the extent is (rows, columns).

    Examples
    --------
    >>> cn.layout.RowMajorTensorOpMultiplicandCongruous(16, 64)(np.arange(4), 0)  # the starts of four rows
    array([  0,  72, 144, 216])
    """


class ColumnMajorTensorOpMultiplicandCongruous(AsColumnMajor, TensorOpMultiplicandCongruous):
    """`TensorOpMultiplicandCongruous` for a column-major A (M×K), indexed by (row, column).

    Parameters
    ----------
    element_size, crosswise, extent, stride
        As for `TensorOpMultiplicandCongruous`, but the extent is (rows, columns).

    Examples
    --------
    >>> cn.layout.ColumnMajorTensorOpMultiplicandCongruous(16, 64)(0, np.arange(4))  # the starts of four columns
    array([  0,  72, 144, 216])
    """


@dataclass(frozen=True)
class _InterleavedMultiplicand(Multiplicand):
    """The shared-memory tile of an operand that is interleaved in global memory.

    It is cut into lines of 128 elements, and in odd lines neighbouring vectors of 16 elements change places. As in
    CUTLASS, an element's offset is rounded down to a multiple of 16, and ignores stride and element size.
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
    """The tile in shared memory for an operand that is `ColumnMajorInterleaved` in global memory.

    As in CUTLASS, each offset is that of the vector of 16 that holds the element, so 16 elements share it.

    Parameters
    ----------
    element_size : int
        The width of an element, in bits.
    interleaved_k : int
        The interleave of the operand in global memory.
    extent : tuple of int, optional
        The size along (contiguous, strided).
    stride : int, optional
        It changes the capacity, but no offset.

    Examples
    --------
    >>> cn.layout.TensorOpMultiplicandColumnMajorInterleaved(8, 32)(0, np.arange(8))
    array([  0,  32,  64,  96, 144, 176, 208, 240])
    """

    def _packed_stride(self, contiguous: int, strided: int) -> tuple[int, ...]:
        return (contiguous * self.interleaved_k,)

    def _capacity(self, contiguous: int, strided: int) -> int:
        return strided // self.interleaved_k * self.stride[0]


class TensorOpMultiplicandRowMajorInterleaved(_InterleavedMultiplicand):
    """The tile in shared memory for an operand that is `RowMajorInterleaved` in global memory.

    As in CUTLASS, each offset is that of the vector of 16 that holds the element, so 16 elements share it.

    Parameters
    ----------
    element_size : int
        The width of an element, in bits.
    interleaved_k : int
        The interleave of the operand in global memory.
    extent : tuple of int, optional
        The size along (contiguous, strided).
    stride : int, optional
        It changes the capacity, but no offset.

    Examples
    --------
    >>> cn.layout.TensorOpMultiplicandRowMajorInterleaved(8, 32)(0, np.arange(8))
    array([  0,  32,  64,  96, 144, 176, 208, 240])
    """

    def _packed_stride(self, contiguous: int, strided: int) -> tuple[int, ...]:
        return (strided * self.interleaved_k,)

    def _capacity(self, contiguous: int, strided: int) -> int:
        return contiguous // self.interleaved_k * self.stride[0]
