"""Runs a row of independent `mma` as one product: all their A fragments, stacked, times all their B fragments."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cutlass_nb.hardware import WARP_SIZE

if TYPE_CHECKING:
    from cutlass_nb.emulator.batch import Action, Batch, Instruction

_SHORTEST_ROW = 4


class Operand(NamedTuple):
    name: Hashable  # equal for the same registers
    read: Callable[["Batch"], list[np.ndarray]]
    unpack: Callable[[np.ndarray], np.ndarray]  # from [block, thread, register] to [block, warp, row, column]


class Product(NamedTuple):
    """An `mma` that adds A @ Bᵀ to 32-bit sums. `fragment` is theirs, as [lane, register, 2]."""

    a: Operand
    b: Operand
    c: Operand
    write: Callable[["Batch", list[np.ndarray]], None]
    fragment: np.ndarray
    dtype: np.dtype
    check: "Action"


def join_products(instructions: Sequence["Instruction"]) -> None:
    """Gives the work of each row to its first instruction."""
    for row in _rows(instructions):
        products = [each.product for each in row if each.product]
        pairs = len({each.a.name for each in products}) * len({each.b.name for each in products})
        if len(row) >= _SHORTEST_ROW and pairs <= 2 * len(row):
            row[0].run = _joined(products)
            for instruction in row[1:]:
                instruction.run = lambda batch: None


def _rows(instructions: Sequence["Instruction"]) -> Iterator[list["Instruction"]]:
    """Neighbours of one opcode, of which none writes a register that another uses."""
    joins = {instruction.target for instruction in instructions}
    row: list[Instruction] = []
    used = written = 0
    for each in instructions:
        if each.product and not each.guard:
            follows = row and each.site == row[-1].site + 1 and each.site not in joins and each.opcode == row[0].opcode
            if not follows or each.writes & used or each.reads & written:
                yield row
                row, used, written = [], 0, 0
            row.append(each)
            used, written = used | each.reads | each.writes, written | each.writes
    yield row


def _stack(batch: "Batch", operands: Sequence[Operand]) -> np.ndarray:
    """[operand, register, block, thread]."""
    words = [word for operand in operands for word in operand.read(batch)]
    shape = batch.shape
    stack = np.concatenate([word if word.shape == shape else np.broadcast_to(word, shape) for word in words])
    return stack.reshape(len(operands), -1, *batch.shape)


def _matrices(batch: "Batch", operands: Sequence[Operand]) -> np.ndarray:
    """[warp, row, column], with the operands one below another."""
    vectors = np.ascontiguousarray(_stack(batch, operands).transpose(0, 2, 3, 1))
    matrices = operands[0].unpack(vectors.reshape(len(operands), -1, vectors.shape[3]))
    return matrices.swapaxes(0, 1).reshape(matrices.shape[1], -1, matrices.shape[3])


def _joined(products: Sequence[Product]) -> "Action":
    first, sums = products[0], [each.c for each in products]
    lefts, rights = {each.a.name: each.a for each in products}, {each.b.name: each.b for each in products}
    shape = first.fragment.max(axis=(0, 1)) + 1
    corners = np.array([(list(lefts).index(each.a.name), list(rights).index(each.b.name)) for each in products]) * shape
    places = (corners[:, None, None] + first.fragment.swapaxes(0, 1)) @ (len(rights) * shape[1], 1)

    def run(batch: "Batch") -> None:
        first.check(batch)
        whole = _matrices(batch, [*lefts.values()]) @ _matrices(batch, [*rights.values()]).swapaxes(1, 2)
        terms = whole.reshape(len(whole), -1).take(places.reshape(-1, WARP_SIZE), axis=1, mode="wrap").swapaxes(0, 1)
        stack = _stack(batch, sums)
        totals = stack.view(first.dtype).reshape(terms.shape)
        totals += terms if first.dtype.kind == "f" else terms.astype(first.dtype)
        words, count = list(stack.reshape(-1, *batch.shape)), stack.shape[1]
        for i, product in enumerate(products):
            product.write(batch, words[i * count : (i + 1) * count])

    return run
