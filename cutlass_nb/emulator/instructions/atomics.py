"""Atomics and fences. Lanes that update one address take their turns in order of block, then thread."""

import numpy as np

from cutlass_nb.emulator.batch import Action, Batch
from cutlass_nb.emulator.decoder import Form, Function, decodes, read_vector
from cutlass_nb.emulator.instructions.compare import select
from cutlass_nb.emulator.instructions.moves import MEMORY_COST, memory_order, state_space
from cutlass_nb.emulator.lanes import spread
from cutlass_nb.emulator.types import BITS, DTYPES, FLOATS, INTEGERS

_UPDATES: dict[str, Function] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: select(new, old, old == expected),
}


@decodes("atom", "red", types=(*BITS, *INTEGERS, *FLOATS))
def _atomic(form: Form) -> Action:
    space, order, type, name = state_space(form), memory_order(form), form.type(), form.choice(*_UPDATES)
    result, pointer, *rest = form.operands if form.name == "atom" else ["_", *form.operands]
    write, address = form.destination(result, type), form.address(pointer, space)
    reads = [form.source(operand, type) for operand in rest[: 2 if name == "cas" else 1]]
    form.instruction.polls = form.instruction.orders_memory = True
    form.instruction.cost = 4 * MEMORY_COST

    def run(batch: Batch) -> None:
        if order in ("release", "acq_rel"):
            batch.clocks.fence(batch.active)
        operands = spread(read_vector(batch, reads), (*batch.shape, len(reads)))
        old = np.zeros(batch.shape, DTYPES[type])
        for access in batch.accesses(space, address.read(batch), batch.active, old.dtype, 1):
            batch.begin_atomic(access)
            memory, (index, arguments) = access.elements[:, 0], access.select(operands)
            before = memory[index].tobytes()
            old[spread(access.mask, batch.shape)] = _serialise(_UPDATES[name], memory, index, arguments)
            batch.launch.memory.changes += memory[index].tobytes() != before
        write(batch, old)
        if order in ("acquire", "acq_rel"):
            batch.clocks.fence(batch.active)

    return run


def _serialise(update: Function, memory: np.ndarray, index: np.ndarray, arguments: np.ndarray) -> np.ndarray:
    """Updates `memory[index]` as if one lane at a time, and returns what each lane found there."""
    order = np.argsort(index, kind="stable")
    cells, starts, lengths = np.unique(index[order], return_index=True, return_counts=True)
    found = np.empty(len(index), memory.dtype)
    if isinstance(update, np.ufunc) and len(cells) < lengths.max():
        # A few long queues: run through each in one go.
        for cell, queue in zip(cells, np.split(order, starts[1:]), strict=True):
            history = update.accumulate(np.append(memory[cell], arguments[queue, 0]), dtype=memory.dtype)
            found[queue], memory[cell] = history[:-1], history[-1]
        return found
    # Many short queues: serve the head of every one at once.
    for turn in range(lengths.max()):
        waiting = lengths > turn
        lanes, targets = order[starts[waiting] + turn], cells[waiting]
        found[lanes] = old = memory[targets]
        memory[targets] = update(old, *arguments[lanes].T)
    return found


@decodes("fence", "membar")
def _fence(form: Form) -> Action:
    form.ignore("sc", "gl")
    memory_order(form)
    form.instruction.orders_memory = True
    return lambda batch: batch.clocks.fence(batch.active)
