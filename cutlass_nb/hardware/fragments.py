"""Tensor-core fragments: which element of A, B and C each thread holds in each of its values."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware.instructions import VOLTA, Instruction, read_instruction
from cutlass_nb.hardware.lanes import WARP_SIZE
from cutlass_nb.layout import CuteLayout

_REGISTER_BITS = 32


@dataclass(frozen=True)
class Mma:
    """A matrix instruction, D = A @ B + C, that chips have had since compute capability `capability`.

    `a`, `b`, `c` and `d` are indexed [thread, value] and hold (m, k), (k, n), (m, n) and (m, n). For `wgmma`, `b` is
    None, since B stays in shared memory, and `a` is where A lies if it comes from registers. Values count from the low
    bits of the first register. `threads` gives the thread that each row describes.
    """

    name: str
    shape: tuple[int, int, int] = field(repr=False)
    d_type: str = field(repr=False)
    a_type: str = field(repr=False)
    b_type: str = field(repr=False)
    c_type: str = field(repr=False)
    capability: int = field(repr=False)
    threads: np.ndarray = field(repr=False, compare=False)
    a: np.ndarray = field(repr=False, compare=False)
    b: np.ndarray | None = field(repr=False, compare=False)
    c: np.ndarray = field(repr=False, compare=False)
    d: np.ndarray = field(repr=False, compare=False)

    def __post_init__(self) -> None:
        for table in (self.threads, self.a, self.b, self.c, self.d):
            if table is not None:
                table.flags.writeable = False

    def bits(self, operand: str) -> int:
        """The width of an element of "a", "b", "c" or "d"."""
        return dtypes.width(getattr(self, f"{_letter(operand)}_type"))

    def registers(self, operand: str) -> np.ndarray:
        """[value, 2]: the 32-bit register that holds each value, and its lowest bit there. An f64 fills two."""
        first_bits = np.arange(self._fragment(operand).shape[1]) * self.bits(operand)
        return np.stack(divmod(first_bits, _REGISTER_BITS), axis=-1)

    def layout(self, operand: str) -> CuteLayout:
        """CuTe's map from (thread, value) to a column-major index into A as M×K, B as N×K, or C or D as M×N."""
        fragment = self._fragment(operand)
        index = fragment @ ((self.shape[1], 1) if _letter(operand) == "b" else (1, self.shape[0]))
        shape, stride = zip(_mode(index[:, 0]), _mode(index[0]), strict=True)
        return CuteLayout(shape, stride)

    def _fragment(self, operand: str) -> np.ndarray:
        fragment = getattr(self, _letter(operand))
        if fragment is None:
            raise Error("wgmma reads B from shared memory, so no thread holds it. Ask for A, C or D.")
        return fragment


def mma(name: str) -> Mma:
    """The fragments of a dense `mma.sync` or `wgmma.mma_async`, named as in PTX or by its CuTe atom."""
    return _build(read_instruction(name))


@functools.cache
def _build(instruction: Instruction) -> Mma:
    name, (m, n, k), types, orders, capability = instruction
    describe = functools.partial(Mma, name, (m, n, k), *types, capability)
    run = max(1, _REGISTER_BITS // dtypes.width(types[1]))
    if orders is None:
        c = _warpgroup(tiled(16, n, 2))
        return describe(np.arange(4 * WARP_SIZE), _warpgroup(tiled(16, k, run)), None, c, c)
    if capability == VOLTA:
        return describe(*_quad_pair(orders), _quad_pair_sums(types[3]), _quad_pair_sums(types[0]))
    c = tiled(m, n, 2)
    return describe(np.arange(WARP_SIZE), tiled(m, k, run), tiled(n, k, run)[..., ::-1], c, c)


def tiled(rows: int, columns: int, run: int) -> np.ndarray:
    """Tiles of 8 rows, taken down and then across. In each, four lanes share a row, `run` neighbours apiece."""
    lane, value = np.indices((WARP_SIZE, rows * columns // WARP_SIZE))
    tile, within = divmod(value, run)
    across, down = divmod(tile, rows // 8)
    return np.stack([8 * down + lane // 4, (4 * across + lane % 4) * run + within], axis=-1)


def _warpgroup(fragment: np.ndarray) -> np.ndarray:
    """Four warps, each 16 rows below the last."""
    return np.concatenate([fragment + np.array([16 * warp, 0]) for warp in range(4)])


def _quad_pair(orders: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Volta's m8n8k4: lanes 0-3 and 16-19 make one product, and the other three pairs of quads one each."""
    thread, value = np.indices((8, 4))
    along_k = np.stack([thread, value], axis=-1)
    across_k = np.stack([thread // 4 * 4 + value, thread % 4], axis=-1)
    a = along_k if orders.startswith("row") else across_k
    b = along_k if orders.endswith("col") else across_k
    return np.array([0, 1, 2, 3, 16, 17, 18, 19]), a, b[..., ::-1]


def _quad_pair_sums(accumulator: str) -> np.ndarray:
    thread, value = np.indices((8, 8))
    return np.stack([thread, value] if accumulator == "f16" else [thread & 5 | value & 2, value & 5 | thread & 2], -1)


def _letter(operand: str) -> str:
    if str(operand).lower() not in ("a", "b", "c", "d"):
        raise Error(f'The operands are "a", "b", "c" and "d", not {operand!r}.')
    return operand.lower()


def _mode(indices: np.ndarray) -> tuple[Any, Any]:
    """The shortest shape and stride that count through `indices`."""
    runs = []
    while len(indices) > 1:
        breaks = np.flatnonzero(np.diff(indices) != indices[1])
        length = int(breaks[0]) + 1 if len(breaks) else len(indices)
        runs.append((length, int(indices[1])))
        indices = indices[::length]
    if len(runs) < 2:
        return runs[0] if runs else (1, 0)
    shape, stride = zip(*runs, strict=True)
    return shape, stride
