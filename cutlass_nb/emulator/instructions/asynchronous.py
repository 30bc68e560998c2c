"""`cp.async` and `mbarrier`. A copy does its work at once, but counts as under way until a thread sees it complete."""

from collections.abc import Callable, Iterator

import numpy as np

from cutlass_nb.emulator.batch import Action, Batch
from cutlass_nb.emulator.decoder import Form, Unsupported, decodes
from cutlass_nb.emulator.instructions.bulk import bulk_copy
from cutlass_nb.emulator.instructions.moves import MEMORY_COST, groups_in_flight, memory_order, state_space
from cutlass_nb.emulator.lanes import compact, first, value_at
from cutlass_nb.emulator.mbarriers import LARGEST_COUNT, Mbarrier
from cutlass_nb.emulator.memory import Fault
from cutlass_nb.emulator.types import DTYPES, integer

Finder = Callable[[Batch], Iterator[tuple[Mbarrier, np.ndarray]]]

_WORD, _POLICY = DTYPES["b32"], DTYPES["b64"]
_PHASE_SHIFT = 32  # an arrival's token has the phase above the pending count


@decodes("cp")
def _asynchronous_copy(form: Form) -> Action:
    form.choice("async")
    form.instruction.orders_memory = True
    if form.flag("bulk"):
        return bulk_copy(form)
    form.instruction.asynchronous = True
    kind = form.choice("ca", "cg", "commit_group", "wait_group", "wait_all", "mbarrier")
    if kind in ("ca", "cg"):
        return _copy(form)
    if kind == "mbarrier":
        return _arrive_after_copies(form)
    if kind == "commit_group":
        return lambda batch: batch.copies.commit(batch.active)
    if kind == "wait_all":
        return lambda batch: batch.clocks.finish_copies(batch.active, batch.clocks.tick())
    in_flight = groups_in_flight(form)
    return lambda batch: batch.copies.wait(batch.active, in_flight)


def _copy(form: Form) -> Action:
    if (state_space(form), state_space(form)) != ("shared", "global"):
        raise Unsupported
    operands = form.operands[:-1] if form.flag("L2::cache_hint") and _ends_in_policy(form) else form.operands
    form.ignore("L2::")
    target, source = form.address(operands[0], "shared"), form.address(operands[1], "global")
    width, limit = integer(operands[2]), operands[3] if len(operands) > 3 else operands[2]
    ignores = form.register_type(limit.lstrip("!")) == DTYPES["pred"]
    read_limit = form.source(limit, "pred" if ignores else "u32")
    words = width // _WORD.itemsize
    form.instruction.cost = 2 * MEMORY_COST

    def run(batch: Batch) -> None:
        sizes = compact(width * ~read_limit(batch) if ignores else read_limit(batch))
        whole, reading = (sizes == width).all(), batch.active
        if not whole:
            if (wrong := reading & (sizes > width)).any():
                raise Fault(wrong, f"gives a cp.async of {width} bytes a source of {value_at(sizes, first(wrong))}")
            reading = compact(reading & (sizes > 0))
        values = np.zeros((1, 1, words), _WORD)
        if reading.any():
            for access in batch.accesses("global", source.read(batch), reading, _WORD, words, None if whole else sizes):
                loaded = batch.load(access)
                values = (
                    loaded if whole and access.mask is reading else np.where(access.mask[..., None], loaded, values)
                )
        if not whole and (reading & (sizes < width)).any():
            values = (values.view(np.uint8) * (np.arange(width) < sizes[..., None])).view(_WORD)
        for access in batch.accesses("shared", target.read(batch), batch.active, _WORD, words):
            batch.store(access, values)

    return run


def _ends_in_policy(form: Form) -> bool:
    return len(form.operands) == 5 or (len(form.operands) == 4 and form.register_type(form.operands[3]) == _POLICY)


def _arrive_after_copies(form: Form) -> Action:
    """Without `.noinc` the pending count goes up before the arrival brings it down, which leaves only the ordering."""
    form.choice("arrive")
    form.choice("b64")
    counts, find = np.full((1, 1), int(form.flag("noinc"))), _finder(form, form.operands[0])

    def run(batch: Batch) -> None:
        for barrier, lanes in find(batch):
            barrier.include(batch.clocks.release_copies(lanes))
            barrier.arrive(lanes, counts)
        batch.launch.memory.changes += 1

    return run


@decodes("mbarrier")
def _mbarrier(form: Form) -> Action:
    form.choice("b64")
    form.instruction.orders_memory = True
    form.instruction.cost = MEMORY_COST
    ordered = memory_order(form) != "relaxed"
    if form.flag("pending_count"):
        return form.apply(lambda token: token & LARGEST_COUNT, "u32", "u64")
    if form.option("test_wait", "try_wait"):
        return _test(form, ordered)
    if kind := form.option("arrive", "arrive_drop"):
        return _arrive(form, ordered, drop=kind == "arrive_drop")

    kind = form.choice("init", "inval", "expect_tx", "complete_tx")
    find = _finder(form, form.operands[0], initialising=kind == "init")
    counts = form.source([*form.operands, "0"][1], "s32")

    def run(batch: Batch) -> None:
        for barrier, lanes in find(batch):
            if kind == "init":
                barrier.initialise(lanes, counts(batch))
            elif kind == "inval":
                barrier.invalidate(lanes)
            else:
                barrier.expect_bytes(lanes, counts(batch) if kind == "expect_tx" else -counts(batch))
        batch.launch.memory.changes += 1

    return run


def _arrive(form: Form, ordered: bool, drop: bool) -> Action:
    form.flag("noComplete")
    expects = form.flag("expect_tx")
    result, pointer, amount = [*form.operands, "1"][:3]
    write, find = form.destination(result, "u64"), _finder(form, pointer)
    counts, byte_counts = form.source("1" if expects else amount, "s32"), form.source(amount, "s32")

    def run(batch: Batch) -> None:
        tokens = np.zeros((1, 1), np.int64)
        for barrier, lanes in find(batch):
            token = barrier.phase.astype(np.int64) << _PHASE_SHIFT | barrier.pending
            tokens = token if lanes is batch.active else np.where(lanes, token, tokens)
            if expects:
                barrier.expect_bytes(lanes, byte_counts(batch))
            if ordered:
                barrier.include(batch.clocks.release(lanes))
            barrier.arrive(lanes, counts(batch), drop)
        write(batch, tokens)
        batch.launch.memory.changes += 1

    return run


def _test(form: Form, ordered: bool) -> Action:
    """`try_wait` never pauses here: the loop around it gives way to other threads."""
    by_parity = form.flag("parity")
    write, find = form.destination(form.operands[0], "pred"), _finder(form, form.operands[1])
    phases = form.source(form.operands[2], "s32" if by_parity else "s64")
    form.instruction.polls = True

    def run(batch: Batch) -> None:
        parity, over = phases(batch) if by_parity else phases(batch) >> _PHASE_SHIFT, np.zeros((1, 1), bool)
        for barrier, lanes in find(batch):
            answer = barrier.test(lanes, parity, ordered)
            over = answer if lanes is batch.active else np.where(lanes, answer, over)
        write(batch, compact(over))

    return run


def _finder(form: Form, operand: str, initialising: bool = False) -> Finder:
    """Finds each barrier that active lanes name, with those lanes. To the race check, only `init` writes to one."""
    space = state_space(form)
    address = form.address(operand, space)

    def find(batch: Batch) -> Iterator[tuple[Mbarrier, np.ndarray]]:
        for access in batch.accesses(space, address.read(batch), batch.active, DTYPES["b64"], 1):
            if access.region.space != "shared":
                raise Fault(access.mask, f"uses an mbarrier in {access.region.name}, but it must be in shared memory")
            if initialising:
                batch.races.write(access, batch.instruction.site, strong=False, values=None)
            remaining = access.mask
            while remaining.any():
                offset = value_at(access.offsets, first(remaining))
                others = remaining & (access.offsets != offset)
                lanes, remaining = compact(remaining & ~others) if others.any() else remaining, others
                barrier = batch.mbarriers.setdefault(offset, Mbarrier(batch.clocks))
                if not initialising and (early := lanes & ~barrier.valid).any():
                    where = access.region.describe(offset)
                    raise Fault(early, f"uses an uninitialised mbarrier at {where}. Initialise it, then synchronise")
                if not initialising:
                    batch.races.read(access, batch.instruction.site, strong=True)
                yield barrier, lanes
                if profiler := batch.launch.profiler:
                    profiler.recorder.mbarrier(batch, offset, lanes)

    return find
