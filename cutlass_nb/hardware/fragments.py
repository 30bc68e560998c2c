"""Tensor-core fragments: which element of A, B and C each thread holds in each of its values."""

import functools
from dataclasses import dataclass, field

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware.instructions import VOLTA, MmaInstruction, read_instruction
from cutlass_nb.hardware.lanes import WARP_SIZE
from cutlass_nb.hardware.thread_values import ThreadValueMap
from cutlass_nb.layout.cute import CuteLayout

_REGISTER_BITS = 32


@dataclass(frozen=True)
class Mma:
    """A tensor-core instruction, D = A @ B + C, and the element of each matrix that each thread holds.

    Get one from `cn.hardware.mma`.

    Attributes
    ----------
    name, shape : str, (M, N, K)
        The instruction as PTX spells it, and the size of its product.
    a_type, b_type, c_type, d_type : str
        PTX's names of the element types.
    capability : int
        The first compute capability that has the instruction, such as 80.
    threads : array of int
        The lane that each row of the tables describes. Volta's instruction is described for one quad pair.
    a, b, c, d : arrays shaped [thread, value, 2]
        The (m, k), (k, n), (m, n) and (m, n) of each value, counted from the low bits of the first register. For
        `wgmma`, `b` is None because B stays in shared memory, and `a` applies when A comes from registers.

    Examples
    --------
    >>> mma = cn.hardware.mma("SM80_16x8x16_F32F16F16F32_TN")
    >>> mma.a[5, 3].tolist()  # thread 5's value 3 is A[9, 3]
    [9, 3]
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
        """The width in bits of one element of the operand "a", "b", "c" or "d"."""
        return dtypes.width(getattr(self, f"{_letter(operand)}_type"))

    def registers(self, operand: str) -> np.ndarray:
        """Where each of a thread's values of an operand is kept, as a [value, 2] array of (register, lowest bit).

        Registers have 32 bits and are counted from the operand's first. An f64 value fills two.
        """
        first_bits = np.arange(self.fragment(operand).values) * self.bits(operand)
        return np.stack(divmod(first_bits, _REGISTER_BITS), axis=-1)

    def fragment(self, operand: str) -> ThreadValueMap:
        """The thread-value map of "a" (M×K), "b" (N×K, as CuTe orders it), or "c" or "d" (M×N)."""
        letter = _letter(operand)
        if (table := getattr(self, letter)) is None:
            raise Error("wgmma reads B from shared memory, so no thread holds it. Ask for A, C or D.")
        axes = {"a": "mk", "b": "nk"}.get(letter, "mn")
        extent = tuple(self.shape["mnk".index(axis)] for axis in axes)
        points = table[..., ::-1] if letter == "b" else table
        return ThreadValueMap(points, extent, None, tuple(axes), f"{letter.upper()} of {self.name}")

    def layout(self, operand: str) -> CuteLayout:
        """CuTe's thread-value layout of an operand: from (thread, value) to a column-major index into its matrix."""
        return self.fragment(operand).layout


def mma(name: str) -> Mma:
    """Look up a dense `mma.sync` or `wgmma.mma_async` instruction, to see where its fragments lie.

    Parameters
    ----------
    name : str
        The instruction as PTX spells it, or CuTe's name for its atom. It may be surrounded by other text.

    Examples
    --------
    >>> cn.hardware.mma("SM80_16x8x32_S32S8S8S32_TN").name
    'mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32'
    """
    return _build(read_instruction(name))


@functools.cache
def _build(instruction: MmaInstruction) -> Mma:
    """Computes an instruction's fragment tables from its shape and element types."""
    name, (m, n, k), types, orders, capability = instruction
    describe = functools.partial(Mma, name, (m, n, k), *types, capability)
    per_register = max(1, _REGISTER_BITS // dtypes.width(types[1]))
    if orders is None:
        c = warpgroup_fragment(n, 2)
        return describe(np.arange(4 * WARP_SIZE), warpgroup_fragment(k, per_register), None, c, c)
    if capability == VOLTA:
        return describe(*_quad_pair(orders), _quad_pair_accumulators(types[3]), _quad_pair_accumulators(types[0]))
    a, b, c = warp_fragment(m, k, per_register), warp_fragment(n, k, per_register), warp_fragment(m, n, 2)
    return describe(np.arange(WARP_SIZE), a, b[..., ::-1], c, c)


def warp_fragment(rows: int, columns: int, run: int) -> np.ndarray:
    """The [lane, value, 2] coordinates of a warp's fragment of a matrix, in the pattern that `mma.sync` uses.

    The matrix is cut into blocks of 8 rows, taken down and then across. Within a block, four consecutive lanes share a
    row, and each holds `run` adjacent elements of it. The last axis of the result is (row, column).
    """
    lane, value = np.indices((WARP_SIZE, rows * columns // WARP_SIZE))
    tile, within = divmod(value, run)
    across, down = divmod(tile, rows // 8)
    return np.stack([8 * down + lane // 4, (4 * across + lane % 4) * run + within], axis=-1)


def warpgroup_fragment(columns: int, run: int) -> np.ndarray:
    """The (row, column) of each value in `wgmma`'s fragment of a 64-row matrix, shaped [thread, value, 2].

    Each of the four warps holds 16 rows in the pattern of `mma.sync`, with `run` adjacent elements in each lane.
    """
    return np.concatenate([warp_fragment(16, columns, run) + np.array([16 * warp, 0]) for warp in range(4)])


def _quad_pair(orders: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns (lanes, A fragment, B fragment) of Volta's m8n8k4, for operand `orders` such as "row.col".

    A warp computes four separate products, one in each quad pair (two groups of four lanes). This describes the first:
    lanes 0-3 and 16-19. The fragments are matrix coordinates shaped [thread, value, 2].
    """
    thread, value = np.indices((8, 4))
    along_k = np.stack([thread, value], axis=-1)
    across_k = np.stack([thread // 4 * 4 + value, thread % 4], axis=-1)
    a = along_k if orders.startswith("row") else across_k
    b = along_k if orders.endswith("col") else across_k
    return np.array([0, 1, 2, 3, 16, 17, 18, 19]), a, b[..., ::-1]


def _quad_pair_accumulators(accumulator: str) -> np.ndarray:
    """The (m, n) of each value of C or D in Volta's m8n8k4, shaped [thread, value, 2].

    `accumulator` is the element type. A thread holds a whole row in "f16", and a scattered pattern in "f32".
    """
    thread, value = np.indices((8, 8))
    return np.stack([thread, value] if accumulator == "f16" else [thread & 5 | value & 2, value & 5 | thread & 2], -1)


def _letter(operand: str) -> str:
    """Returns an operand's name in lower case. Raises unless it is A, B, C or D."""
    if str(operand).lower() not in ("a", "b", "c", "d"):
        raise Error(f'The operands are "a", "b", "c" and "d", not {operand!r}.')
    return operand.lower()
