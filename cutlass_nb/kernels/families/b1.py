"""The configuration of cuda/b1.cu, and the packing of its operands."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.kernels.aligned import transposed
from cutlass_nb.kernels.configuration import Call, Storage
from cutlass_nb.kernels.packed import VECTOR_BITS, Format, Packed
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.kernels.tiled import TiledGemm
from cutlass_nb.layout import ColumnMajor, RowMajor
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.runtime.arrays import Array, Kind
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import GemmShape

_WORD_BITS = 32


@dataclass(frozen=True, kw_only=True)
class BinaryGemm(TiledGemm):
    """bool matrices on `mma.sync.m8n8k128`, which counts the ones in a row of A combined with a column of B.

    With `operation` "and" that is the matrix product, and with "xor" the Hamming distance. Shapes count bits.
    Turing has only XOR and Hopper only AND, so each makes the other from several instructions.
    """

    name = "b1"
    elements = (dtypes.BIT,)
    element_accumulator = dtypes.INT32

    threadblock: Any = (128, 128, 512)
    operation: str = "and"

    def _usual_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return (min(tile.m, 64), 32, tile.k)

    def _check_rules(self) -> None:
        self._require(self.operation in ("and", "xor"), f"operation must be 'and' or 'xor', not {self.operation!r}")
        self._require(128 <= self.threadblock.k <= 1024, "K must be 128 to 1024 bits")
        self._require(min(self.warp) >= 32, "a warp must take at least 32×32")
        self._require_registers(self.warp.m * self.warp.n // 32)

    def shared_bytes(self, problem: Problem) -> int:
        m, n, k = self.threadblock
        return 2 * (m + n) * k // 8

    def _needs_k_major(self, problem: Problem) -> bool:
        return True

    def storage(self, operand: str, shape: tuple[int, ...], problem: Problem) -> Storage:
        return _BitLines(shape, operand == "B") if operand in ("A", "B") else super().storage(operand, shape, problem)

    def macros(self, problem: Problem) -> dict[str, object]:
        in_words = {"TILE_K": self.threadblock.k // _WORD_BITS}
        return {**super().macros(problem), **in_words, "IS_XOR": self.operation == "xor"}

    def call(self, problem: Problem, device: Device, a: Any, b: Any, c: Any, d: Any) -> Call:
        in_words = replace(problem, k=ceil_div(problem.k, _WORD_BITS))
        return super().call(in_words, device, _words(a, problem.m), transposed(_words(b, problem.n)), c, d)


@dataclass(frozen=True)
class _BitLines:
    """Rows, or columns if `column_major`, of whole vectors of bits. A batch is one matrix with all of its lines."""

    shape: tuple[int, ...]
    column_major: bool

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


class _Stack(Packed):
    """Takes a batch as well as one matrix, and writes its own padding."""

    def _write(self, matrix: Array) -> None:
        module, lines = self._kind.module, transposed(matrix) if isinstance(self.layout, ColumnMajor) else matrix
        padded = module.zeros((*lines.shape[:-1], _stride(self)), np.uint8)
        padded[..., : lines.shape[-1]] = lines
        self.buffer[...] = module.packbits(padded.ravel(), bitorder="little")


def _stride(packed: Packed) -> int:
    assert isinstance(packed.layout, RowMajor | ColumnMajor)
    return packed.layout.stride[0]


def _words(packed: Packed, lines: int) -> Array:
    """The buffer as [matrix of the batch, line, word]."""
    count = packed.shape[isinstance(packed.layout, ColumnMajor)] // max(lines, 1)
    return packed.buffer.view(np.uint32).reshape(count, lines, _stride(packed) // _WORD_BITS)
