"""Branches, exits and barriers."""

import numpy as np

from cutlass_nb.emulator.barriers import BARRIERS
from cutlass_nb.emulator.batch import Action, Batch, Reader
from cutlass_nb.emulator.decoder import Form, decodes, nothing
from cutlass_nb.emulator.instructions.cluster import cluster_barrier
from cutlass_nb.emulator.instructions.warp import member_mask
from cutlass_nb.emulator.lanes import compact, first, value_at
from cutlass_nb.emulator.memory import Fault

_REDUCTIONS = {
    "popc": lambda ayes, voters: ayes,
    "and": lambda ayes, voters: ayes == voters,
    "or": lambda ayes, voters: ayes > 0,
}


@decodes("bra", "ret", "exit")
def _jump(form: Form) -> Action:
    form.flag("uni")
    form.instruction.target = form.label(form.operands[0]) if form.name == "bra" else form.end
    return nothing


@decodes("trap")
def _trap(form: Form) -> Action:
    def run(batch: Batch) -> None:
        # Cooperative groups look for the grid's barrier in these registers, and trap if there is none.
        if any("%envreg1" in each.statement.operands for each in batch.launch.instructions):
            raise Fault(
                batch.active,
                "executes a trap, as this_grid().sync() does unless the launch is cooperative, which Kernel's never "
                "are. Split the kernel into two launches there",
            )
        raise Fault(batch.active, "executes a trap")

    return run


@decodes("nanosleep")
def _sleep(form: Form) -> Action:
    form.type()
    return nothing


@decodes("griddepcontrol")
def _follow_previous_grid(form: Form) -> Action:
    """Emulated launches never overlap."""
    form.choice("wait", "launch_dependents")
    return nothing


@decodes("bar", "barrier")
def _barrier(form: Form) -> Action:
    form.instruction.orders_memory = True
    if form.flag("warp"):
        return _sync_warp(form)
    if form.flag("cluster"):
        return cluster_barrier(form)
    form.flag("cta")
    aligned = form.flag("aligned") or form.name == "bar"
    kind, operands, vote, action = form.choice("sync", "arrive", "red"), form.operands, "0", nothing
    if kind == "red":
        result, *operands, vote = operands
        reduce, write = _REDUCTIONS[form.choice(*_REDUCTIONS)], form.destination(result, form.type())

        def action(batch: Batch) -> None:
            write(batch, reduce(batch.barriers.ayes, batch.barriers.voters))

    numbers, votes = form.source(operands[0], "u32"), form.source(vote, "pred")
    expected = form.source(operands[1] if len(operands) > 1 else "0", "s32")

    def arrive(batch: Batch) -> None:
        for number, lanes in _by_barrier(batch, numbers):
            if aligned and len(operands) == 1:
                _check_same_place(batch, number, lanes)
            batch.barriers.arrive(number, lanes, expected(batch), votes(batch), wait=kind != "arrive")
        batch.barriers.settle(batch.live)

    def gate(batch: Batch) -> np.ndarray:
        arrive(batch)
        return batch.barriers.leave(batch.active)

    if kind == "arrive":
        return arrive
    form.instruction.gate = gate
    return action


def _by_barrier(batch: Batch, numbers: Reader) -> list[tuple[int, np.ndarray]]:
    """The active lanes that have yet to arrive, by the number of their barrier."""
    groups, lanes, values = [], batch.active & ~batch.barriers.parked, numbers(batch)
    while lanes.any():
        number = value_at(values, first(lanes))
        if number >= BARRIERS:
            raise Fault(lanes, f"uses barrier {number}, but a block has only barriers 0 to {BARRIERS - 1}")
        rank = value_at(batch.cluster.ranks, first(lanes))
        alike = (values == number) & (batch.cluster.ranks == rank)
        groups.append((rank * BARRIERS + number, compact(lanes & alike)))
        lanes = lanes & ~alike
    return groups


def _check_same_place(batch: Batch, number: int, lanes: np.ndarray) -> None:
    """All the threads of a block must meet at the same `__syncthreads()`."""
    site = np.full((1, 1), batch.instruction.site)
    sites = batch.barrier_sites.get(number, site)
    elsewhere = batch.barriers.waiting_for_all(number) & (sites != site) & lanes.any(axis=1, keepdims=True)
    if elsewhere.any():
        other = first(elsewhere)
        there = batch.launch.instructions[value_at(sites, other)].location
        raise Fault(
            lanes & elsewhere.any(axis=1, keepdims=True),
            f"reaches a divergent barrier: {batch.describe(other)} waits at another, at {there}. "
            "Every thread of a block that has not exited must reach the same __syncthreads()",
        )
    batch.barrier_sites[number] = compact(np.where(lanes, site, sites))


def _sync_warp(form: Form) -> Action:
    form.choice("sync")
    members = member_mask(form, form.operands[0])

    def gate(batch: Batch) -> np.ndarray:
        batch.barriers.sync_warps(batch.active & ~batch.barriers.parked, members(batch), batch.live)
        return batch.barriers.leave(batch.active)

    form.instruction.gate = gate
    return nothing
