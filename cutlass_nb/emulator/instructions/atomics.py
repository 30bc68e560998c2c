"""Atomics and fences. Lanes that update one address take their turns in order of block, then thread."""

import numpy as np

from cutlass_nb.emulator.batch import Action, Batch
from cutlass_nb.emulator.decoder import Form, Function, decodes, nothing, read_vector, write_vector
from cutlass_nb.emulator.instructions.compare import select
from cutlass_nb.emulator.instructions.floats import canonical, flush, lesser_or_greater
from cutlass_nb.emulator.instructions.moves import MEMORY_COST, memory_order, state_space
from cutlass_nb.emulator.instructions.warp import REDUCTIONS
from cutlass_nb.emulator.lanes import spread
from cutlass_nb.emulator.types import BITS, DTYPES, FLOATS, HALVES, INTEGERS, element_of

_UPDATES: dict[str, Function] = {
    **REDUCTIONS,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: select(new, old, old == expected),
}


@decodes("atom", "red", types=(*BITS, *INTEGERS, *FLOATS, *HALVES, "b128"))
def _atomic(form: Form) -> Action:
    space, order, type, name = state_space(form), memory_order(form), form.type(), form.choice(*_UPDATES)
    result, pointer, *rest = form.operands if form.name == "atom" else ["_", *form.operands]
    writes, address = form.destinations(result, type), form.address(pointer, space)
    reads = [read for operand in rest[: 2 if name == "cas" else 1] for read in form.sources(operand, type)]
    form.ignore("noftz", "v2", "v4", "v8")
    element, count = element_of(type), len(reads) // (2 if name == "cas" else 1) * (2 if "x2" in type else 1)
    form.instruction.polls = form.instruction.orders_memory = True
    form.instruction.cost = 4 * MEMORY_COST

    def run(batch: Batch) -> None:
        if order in ("release", "acq_rel"):
            batch.fence()
        operands = spread(read_vector(batch, reads), (*batch.shape, len(reads)))
        operands = np.ascontiguousarray(operands).view(element)
        old = np.zeros((*batch.shape, count), element)
        for access in batch.accesses(space, address.read(batch), batch.active, element, count):
            batch.begin_atomic(access)
            index, arguments = access.select(operands)
            access.region.mark_stored(index, access.width)
            before, update = access.elements[index], _UPDATES[name]
            if type in (*FLOATS, *HALVES):
                update = _float_update(name, type == "f32" and access.region.space == "global", before, arguments)
            found = [_serialise(update, access.elements[:, i], index, arguments[:, i::count]) for i in range(count)]
            old[spread(access.mask, batch.shape)] = np.stack(found, axis=-1)
            batch.launch.memory.changes += access.elements[index].tobytes() != before.tobytes()
        write_vector(batch, writes, old.view(DTYPES[type]))
        if order in ("acquire", "acq_rel"):
            batch.fence()

    return run


def _float_update(name: str, flushes: bool, *terms: np.ndarray) -> Function:
    if name != "add":
        return lambda old, new: canonical(lesser_or_greater(old, new, least=name == "min"))
    if all(np.isfinite(x).all() and not (flushes and ((x != 0) & (np.abs(x) < 2.0**-100)).any()) for x in terms):
        return np.add  # no sum of these is NaN or needs flushing, so long queues can take the quick way
    return lambda old, new: canonical(flush(flush(old) + flush(new)) if flushes else old + new)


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
    if update is _UPDATES["cas"] and len(cells) < lengths.max():
        # Most swaps in a long queue fail, and change nothing: serve all up to the first that succeeds.
        for cell, queue in zip(cells, np.split(order, starts[1:]), strict=True):
            while len(queue):
                old = memory[cell].copy()
                new = update(old.reshape(1), *arguments[queue].T)
                last = min(np.flatnonzero(new != old)[:1], default=len(queue) - 1)
                found[queue[: last + 1]], memory[cell], queue = old, new[last], queue[last + 1 :]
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
    form.instruction.orders_memory = True
    if form.flag("proxy"):
        form.choice("async")
        if state_space(form) == "global":
            return nothing
        return lambda batch: batch.clocks.fence_proxy(batch.active)
    form.ignore("sc", "gl", "mbarrier_init", "sync_restrict")
    memory_order(form)
    return Batch.fence
