"""Runs a series of independent `mma` as one matrix product, which is much quicker in NumPy.

A warp's tile is a grid of `mma` that share A and B fragments. So all the A fragments are stacked and multiplied by all
the B fragments, and each accumulator takes its part of the result.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.instructions.form import nothing
from cutlass_nb.emulator.instructions.warp import require_every_lane
from cutlass_nb.emulator.machine.batch import Action, Batch, Step
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.ptx.instruction import Instruction
from cutlass_nb.ptx.operands import Operand

_SHORTEST_ROW = 4


class MmaOperand(NamedTuple):
    """The A, B or C fragment of an `mma`: how to read its registers, and how to turn those into a matrix."""

    name: Operand  # its registers
    read: Callable[[Batch], list[np.ndarray]]
    unpack: Callable[[np.ndarray], np.ndarray]  # from [block, thread, register] to [block, warp, row, column]


class Product(NamedTuple):
    """One `mma` that adds A @ Bᵀ to 32-bit accumulators, described so that it can be merged with its neighbours.

    `fragment[lane, register]` is each accumulator's (row, column), and `write` stores the result.
    """

    a: MmaOperand
    b: MmaOperand
    c: MmaOperand
    write: Callable[[Batch, list[np.ndarray]], None]
    fragment: np.ndarray
    dtype: np.dtype


def join_products(instructions: Sequence[Instruction], by_site: Mapping[int, Product], steps: Sequence[Step]) -> None:
    """Merges each long enough series of independent `mma` into one matrix product, by changing `steps` in place.

    The series' first step then does all its work, and the others nothing. `by_site` has the `mma` that may be merged,
    by instruction index.
    """
    for row in _rows(instructions, by_site):
        products = [by_site[each.site] for each in row]
        pairs = len({each.a.name for each in products}) * len({each.b.name for each in products})
        if len(row) >= _SHORTEST_ROW and pairs <= 2 * len(row):
            for each in row:
                steps[each.site].run = _joined(products) if each is row[0] else nothing


def _rows(instructions: Sequence[Instruction], by_site: Mapping[int, Product]) -> Iterator[list[Instruction]]:
    """Yields each series of consecutive `mma` with one opcode, of which none writes a register that another uses.

    Only those in `by_site`, which is keyed by instruction index, are considered.
    """
    joins = {instruction.target for instruction in instructions}
    row: list[Instruction] = []
    used = written = 0
    for each in instructions:
        if each.site in by_site and not each.guard:
            follows = row and each.site == row[-1].site + 1 and each.site not in joins and each.opcode == row[0].opcode
            if not follows or each.writes & used or each.reads & written:
                yield row
                row, used, written = [], 0, 0
            row.append(each)
            used, written = used | each.reads | each.writes, written | each.writes
    yield row


def _stack(batch: Batch, operands: Sequence[MmaOperand]) -> np.ndarray:
    """The registers of some operands as one array, indexed [operand, register, block, thread]."""
    words = [word for operand in operands for word in operand.read(batch)]
    shape = batch.shape
    stack = np.concatenate([word if word.shape == shape else np.broadcast_to(word, shape) for word in words])
    return stack.reshape(len(operands), -1, *batch.shape)


def _matrices(batch: Batch, operands: Sequence[MmaOperand]) -> np.ndarray:
    """The matrices of some operands, one below another, indexed [warp, row, column]."""
    vectors = np.ascontiguousarray(_stack(batch, operands).transpose(0, 2, 3, 1))
    matrices = operands[0].unpack(vectors.reshape(len(operands), -1, vectors.shape[3]))
    return matrices.swapaxes(0, 1).reshape(matrices.shape[1], -1, matrices.shape[3])


def _joined(products: Sequence[Product]) -> Action:
    """Returns the function that executes all the `mma` in `products` with one matrix multiplication."""
    first, accumulators = products[0], [each.c for each in products]
    lefts, rights = {each.a.name: each.a for each in products}, {each.b.name: each.b for each in products}
    shape = first.fragment.max(axis=(0, 1)) + 1
    corners = np.array([(list(lefts).index(each.a.name), list(rights).index(each.b.name)) for each in products]) * shape
    places = (corners[:, None, None] + first.fragment.swapaxes(0, 1)) @ (len(rights) * shape[1], 1)

    def run(batch: Batch) -> None:
        require_every_lane(batch)
        whole = _matrices(batch, [*lefts.values()]) @ _matrices(batch, [*rights.values()]).swapaxes(1, 2)
        terms = whole.reshape(len(whole), -1).take(places.reshape(-1, WARP_SIZE), axis=1, mode="wrap").swapaxes(0, 1)
        stack = _stack(batch, accumulators)
        totals = stack.view(first.dtype).reshape(terms.shape)
        totals += terms if first.dtype.kind == "f" else terms.astype(first.dtype)
        words, count = list(stack.reshape(-1, *batch.shape)), stack.shape[1]
        for i, product in enumerate(products):
            product.write(batch, words[i * count : (i + 1) * count])

    return run
