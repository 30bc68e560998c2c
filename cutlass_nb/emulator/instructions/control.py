"""Branches, traps and a block's barriers."""

import numpy as np

from cutlass_nb.emulator.instructions.form import Form, Unsupported, decodes, no_effect, nothing
from cutlass_nb.emulator.instructions.warp import VOTES, member_mask
from cutlass_nb.emulator.machine.barriers import BARRIERS
from cutlass_nb.emulator.machine.batch import Action, Batch
from cutlass_nb.emulator.machine.lanes import compact, split_by_value
from cutlass_nb.emulator.machine.memory import Fault, forbid

_REDUCTIONS = {"popc": VOTES["ballot"], "and": VOTES["all"], "or": VOTES["any"]}  # of counts, not masks


@decodes("bra")
def _jump(form: Form) -> Action:
    """Decodes `bra`, into which the linker also turns `ret`, `exit`, `call` and `brx`. The scheduler makes the jump."""
    form.flag("uni")
    if form.instruction.target is None:
        raise Unsupported
    return nothing


@decodes("trap", "brkpt")
def _trap(form: Form) -> Action:
    def run(batch: Batch) -> None:
        problem = "executes a trap" if form.name == "trap" else "reaches a breakpoint, with no debugger"
        if any("%envreg1" in each.operands for each in batch.kernel.instructions):  # where the grid's barrier is found
            problem += ", as this_grid().sync() does unless the launch is cooperative, which Kernel's never are"
            problem += ". Split the kernel into two launches there"
        raise Fault(batch.active, problem)

    return run


@decodes("bar", "barrier")
def _barrier(form: Form) -> Action:
    form.flag("cta")
    aligned = form.flag("aligned") or form.name == "bar"
    kind, operands, action = form.choice("sync", "arrive", "red"), list(form.operands), nothing
    votes = form.source(operands.pop() if kind == "red" else 0, "pred")
    if kind == "red":
        reduce, write = _REDUCTIONS[form.choice(*_REDUCTIONS)], form.destination(operands.pop(0), form.type())

        def action(batch: Batch) -> None:
            write(batch, reduce(batch.barriers.true_votes, batch.barriers.voters))

    numbers, expected = form.source(operands[0], "u32"), form.source([*operands, 0][1], "s32")

    def arrive(batch: Batch) -> None:
        own, arriving = numbers(batch), batch.active & ~batch.barriers.parked
        forbid(arriving & (own >= BARRIERS), "uses barrier {}, but a block has only barriers 0 to 15", own)
        for number, lanes in split_by_value(batch.cluster.ranks * BARRIERS + own, compact(arriving)):
            if aligned and len(operands) == 1:
                batch.notify.reaching_syncthreads(number, lanes)
            batch.barriers.arrive(number, lanes, expected(batch), votes(batch), wait=kind != "arrive")
        batch.barriers.settle(batch.live)

    def gate(batch: Batch) -> np.ndarray:
        arrive(batch)
        return batch.barriers.leave(batch.active)

    if kind == "arrive":
        return arrive
    form.gate = gate
    return action


@decodes("bar.warp.sync")
def _sync_warp(form: Form) -> Action:
    members = member_mask(form, form.operands[0])

    def gate(batch: Batch) -> np.ndarray:
        batch.barriers.sync_warps(batch.active & ~batch.barriers.parked, members(batch), batch.live)
        return batch.barriers.leave(batch.active)

    form.gate = gate
    return nothing


no_effect("nanosleep", "u32")
no_effect("griddepcontrol", "wait", "launch_dependents")  # emulated launches never overlap
