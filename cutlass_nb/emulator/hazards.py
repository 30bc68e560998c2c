"""What the checks of shared and global memory found, put into words."""

import re
from typing import TYPE_CHECKING

import numpy as np

from cutlass_nb.emulator.lanes import first, value_at
from cutlass_nb.emulator.profile import Finding
from cutlass_nb.emulator.races import Hazard
from cutlass_nb.errors import LaunchError

if TYPE_CHECKING:
    from cutlass_nb.emulator.batch import Batch


def report(batch: "Batch", hazard: Hazard) -> None:
    """Raises, or lists the hazard in a profile. An uninitialised read is put aside until it is known to matter."""
    launch, here = batch.launch, batch.instruction.location
    lines = [here]
    deed = f"{batch.describe(hazard.lane)} {hazard.verb} {(hazard.region or batch.shared).describe(hazard.offset)}"
    if hazard.other_thread is None:
        kind, title = "uninitialised", "Uninitialised read"
        problem = "nothing has written. Write it, then synchronise."
    else:
        other = launch.instructions[hazard.other_site]
        lines.insert(0, other.location)
        who = launch.describe(hazard.other_block, hazard.other_thread)
        if other.asynchronous:
            kind, title = "missing wait", "Missing wait"
            problem = f"the cp.async of {who} at {other.location} may still be writing. {_missing_wait(batch, hazard)}"
        else:
            kind, title = "race", "Global-memory race" if hazard.region else "Shared-memory race"
            remedy = _BETWEEN_BLOCKS if hazard.region else _WITHIN_BLOCK
            problem = f"{who} {hazard.other_verb} at {other.location}, and nothing orders the two. {remedy}"

    message = f"{title} at {here}: {deed}, which {problem}" + "".join(line.quoted() for line in dict.fromkeys(lines))
    finding, key = Finding(kind, here.file, here.line, message), (kind, frozenset(lines))
    if hazard.other_thread is None:
        launch.unwritten_reads.setdefault(key, finding)
    elif launch.profiler:
        launch.profiler.findings.setdefault(key, finding)
    elif not launch.trial_filling:
        raise LaunchError(message)


def check_exit(batch: "Batch", mask: np.ndarray) -> None:
    """Lanes may `return` before a `__syncthreads()`, but not skip it and work on while the rest of the block waits.

    PTX does not tell the two apart, so any `return;` above the barrier in the source gets the benefit of the doubt.
    """
    for number, sites in batch.barrier_sites.items():
        if (waiting := batch.barriers.waiting_for_all(number) & mask.any(axis=1, keepdims=True)).any():
            waiter = first(waiting)
            where = batch.launch.instructions[value_at(sites, waiter)].location
            above = batch.launch.sources.get(where.file, "").split("\n")[: where.line]
            if above and not re.search(r"\breturn\s*;", "\n".join(above)):
                skipper = (waiter[0], int(mask[waiter[0] % len(mask)].argmax()))
                raise LaunchError(
                    f"At {where}, {batch.describe(waiter)} waits at a divergent barrier, which "
                    f"{batch.describe(skipper)} skips. Move the __syncthreads() out of the branch or loop that only "
                    f"some threads take.{where.quoted()}"
                )


def describe_waits(batch: "Batch") -> str:
    """What the mbarriers that threads wait for still lack, for the message about a deadlock."""
    text = ""
    for offset, barrier in batch.mbarriers.items():
        if (waiting := barrier.waiting & batch.live).any():
            lane = first(waiting)
            text += (
                f"\n{batch.describe(lane)} waits for the mbarrier at {batch.shared.describe(offset)}, whose pending "
                f"count is {value_at(barrier.pending, lane)} of {value_at(barrier.expected, lane)}, with "
                f"{value_at(barrier.pending_bytes, lane)} bytes to come in phase {value_at(barrier.phase, lane)}."
            )
    return text


_WITHIN_BLOCK = "Put a __syncthreads() between them or, within a warp, a __syncwarp()."
_BETWEEN_BLOCKS = (
    "One block must synchronise its threads, then fence and raise a flag; the other must see the flag, then "
    "synchronise its threads."
)


def _missing_wait(batch: "Batch", hazard: Hazard) -> str:
    assert hazard.other_thread is not None
    issuer = (hazard.lane[0], hazard.other_thread)
    if hazard.other_time < value_at(batch.clocks.waited, issuer):
        return "That thread has waited for it, but no barrier follows the wait. Put a __syncthreads() after it."
    groups = batch.copies.newer_than(issuer, hazard.other_time)
    wait = f"cp.async.wait_group {groups - 1}" if groups else "cp.async.commit_group and cp.async.wait_group 0"
    barrier = "" if issuer == hazard.lane else ", and then a __syncthreads()"
    otherwise = " Or wait for the mbarrier that the copy arrives at." if batch.mbarriers else ""
    return f"That thread must first run {wait}{barrier}.{otherwise}"
