"""The family `b1`: the configuration of cuda/b1.cu, and the packing of bool operands into bits."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.kernels.configuration import Configuration, Storage, TileParameters
from cutlass_nb.kernels.packed import VECTOR_BITS, Format, Packed
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.layout.matrix import ColumnMajor, RowMajor
from cutlass_nb.runtime.arrays import Array, Kind
from cutlass_nb.tiling.threadblock_swizzles import GemmShape

_WORD_BITS = 32


@dataclass(frozen=True, kw_only=True)
class BinaryGemm(TileParameters, Configuration):
    """The 1-bit kernel for `mma.sync.m8n8k128`, which combines a row of A with a column of B and counts the ones.

    Turing has only XOR and Hopper only AND, so each makes the other operation from several instructions.

    Parameters
    ----------
    threadblock, warp : (m, n, k), optional
        The tile of a block, and a warp's part of it. Powers of two; K counts bits.
    swizzle, split_k_slices, split_k_serial : optional
        The order in which blocks take the tiles of D; how many blocks share each tile's K; and whether those add
        their results to a running total in turn, rather than the last to finish adding them all.
    operation : {"and", "xor"}
        "and" gives the product of bool matrices as integers, and "xor" their Hamming distances.

    Examples
    --------
    >>> a = np.tri(3, 8, dtype=bool)
    >>> cn.gemm(a, a.T, kernel=cn.kernels.BinaryGemm(operation="xor"))[0].tolist()
    [0, 1, 2]
    """

    name = "b1"
    elements = (dtypes.BIT,)
    element_accumulator = dtypes.INT32
    priority = 10
    _emulated_work = (0.3, 30)

    threadblock: Any = (128, 128, 512)
    operation: str = "and"

    def _default_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return (min(tile.m, 64), 32, tile.k)

    def _check_rules(self) -> None:
        self._require_one_of("operation", ("and", "xor"))
        self._require(128 <= self.threadblock.k <= 1024, "K must be 128 to 1024 bits")
        self._require(min(self.warp) >= 32, "a warp must take at least 32×32")
        self._require_registers()

    def shared_bytes(self, problem: Problem) -> int:
        m, n, k = self.threadblock
        return 2 * (m + n) * k // 8

    def _needs_k_major(self, problem: Problem) -> bool:
        return True

    def storage(self, operand: str, shape: tuple[int, ...], problem: Problem) -> Storage:
        if operand not in ("A", "B"):
            return super().storage(operand, shape, problem)
        return _BitMatrix(shape, operand == "B", problem.n if operand == "B" else problem.m)

    def _macros(self, problem: Problem) -> dict[str, object]:
        return {"TILE_K": self.threadblock.k // _WORD_BITS, "IS_XOR": self.operation == "xor"}

    def _arguments(self, problem: Problem, *others: Any) -> tuple[Any, ...]:
        """The base class's kernel arguments, but with K counted in 32-bit words and not in bits."""
        return super()._arguments(replace(problem, k=ceil_div(problem.k, _WORD_BITS)), *others)


@dataclass(frozen=True)
class _BitMatrix:
    """The storage of A or B: rows (columns, if `column_major`) of bits, padded to whole 16-byte vectors.

    A batch is stored as one tall matrix, with the rows of each member after those of the last.
    """

    shape: tuple[int, ...]
    column_major: bool
    size: int  # the rows (or columns) of one matrix of the batch

    def __str__(self) -> str:
        return f"eight bits to a byte, as cn.pack(matrix, '{self._layout.__name__}') stores them"

    @property
    def _layout(self) -> type[ColumnMajor] | type[RowMajor]:
        return ColumnMajor if self.column_major else RowMajor

    def view(self, matrix: Packed | Array) -> Packed | None:
        if not isinstance(matrix, Packed) or not isinstance(matrix.layout, self._layout):
            return None
        return None if _stride(matrix) % VECTOR_BITS else matrix

    def allocate(self, kind: Kind, zeroed: bool = True) -> Packed:
        count, (rows, columns) = math.prod(self.shape[:-2]), self.shape[-2:]
        shape = (rows, count * columns) if self.column_major else (count * rows, columns)
        stack = Format.of(shape, dtypes.BIT, self._layout.__name__)
        return _Stack(stack.allocate(kind, zeroed).buffer, stack, kind)

    def rows(self, matrix: Packed) -> Array:
        """Views the bits of `matrix` as uint32 words, shaped [matrix of the batch, row or column, word along K]."""
        count = matrix.shape[self.column_major] // max(self.size, 1)
        return matrix.buffer.view(np.uint32).reshape(count, self.size, _stride(matrix) // _WORD_BITS)


class _Stack(Packed):
    """A batch of bool matrices, packed eight elements to a byte and stored one after another as a single matrix.

    Writing a [..., rows, columns] array to it packs the whole batch. That also zeroes the bits that pad each row (or
    column, if it is column-major) to whole 16-byte vectors, so that they add nothing to the kernel's counts.
    """

    def _write(self, matrix: Array) -> None:
        module, rows = self._kind.module, matrix.swapaxes(-1, -2) if isinstance(self.layout, ColumnMajor) else matrix
        padded = module.zeros((*rows.shape[:-1], _stride(self)), np.uint8)
        padded[..., : rows.shape[-1]] = rows
        self.buffer[...] = module.packbits(padded.ravel(), bitorder="little")


def _stride(packed: Packed) -> int:
    assert isinstance(packed.layout, RowMajor | ColumnMajor)
    return packed.layout.stride[0]
