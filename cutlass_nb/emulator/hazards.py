"""What the checks of shared and global memory found, put into words."""

from typing import TYPE_CHECKING

import numpy as np

from cutlass_nb.emulator.clusters import STAY
from cutlass_nb.emulator.lanes import first, value_at
from cutlass_nb.emulator.parser import Location
from cutlass_nb.emulator.placement import LIBRARY_SCRATCH
from cutlass_nb.emulator.profile import Finding
from cutlass_nb.emulator.races import Hazard
from cutlass_nb.errors import LaunchError
from cutlass_nb.hardware import WARP_SIZE

if TYPE_CHECKING:
    from cutlass_nb.emulator.batch import Batch, Instruction, Launch


def report(batch: "Batch", hazard: Hazard) -> None:
    """Raises, or lists the hazard in a profile. An uninitialised read is put aside until it is known to matter."""
    launch, here = batch.launch, batch.instruction.location
    lines = [here]
    if not hazard.region and batch.shared.part_at(hazard.offset).name.startswith(LIBRARY_SCRATCH):
        return  # NVIDIA's code orders its accesses there by shuffles, which PTX does not promise
    deed = f"{batch.describe(hazard.lane)} {hazard.verb} {(hazard.region or batch.shared).describe(hazard.offset)}"
    if hazard.other_thread is None:
        kind, title = "uninitialised", "Uninitialised read"
        problem = "nothing has written. Write it, then synchronise."
    else:
        other = launch.instructions[hazard.other_site]
        lines.insert(0, other.location)
        thread, cluster = batch.clocks.owner(hazard.other_thread), hazard.other_block
        if cluster is None and batch.cluster.size > 1:
            cluster = int(batch.cluster_ids[hazard.lane[0], 0])
        who = "" if thread is None else launch.describe(cluster, thread)
        if hazard.unfenced:
            kind, title = "race", "Missing proxy fence"
            problem = f"{who} writes at {other.location}. {_PROXY_FENCE}"
        elif other.bulk and hazard.other_thread >= batch.threads:
            kind, title = "missing wait", "Missing wait"
            problem = _unfinished_bulk(other, who, hazard.other_verb)
        elif other.asynchronous and hazard.other_thread >= batch.threads:
            hazard = hazard._replace(other_thread=thread)
            kind, title = "missing wait", "Missing wait"
            problem = f"the cp.async of {who} at {other.location} may still be writing. {_missing_wait(batch, hazard)}"
        else:
            kind, title = "race", "Global-memory race" if hazard.region else "Shared-memory race"
            remedy = _BETWEEN_BLOCKS if hazard.region else _WITHIN_BLOCK
            if not hazard.region and (thread or 0) // launch.block_lanes != hazard.lane[1] // launch.block_lanes:
                remedy = "Synchronise the cluster between them."
            problem = f"{who} {hazard.other_verb} at {other.location}, and nothing orders the two. {remedy}"

    _announce(launch, kind, f"{title} at {here}: {deed}, which {problem}", lines)


def _announce(launch: "Launch", kind: str, message: str, lines: list[Location]) -> None:
    """The finding is at the last of `lines`."""
    message += "".join(line.quoted() for line in dict.fromkeys(lines))
    finding, key = Finding(kind, lines[-1].file, lines[-1].line, message), (kind, frozenset(lines))
    if kind == "uninitialised":
        launch.unwritten_reads.setdefault(key, finding)
    elif launch.profiler:
        launch.profiler.findings.setdefault(key, finding)
    elif not launch.trial_filling:
        raise LaunchError(message)


def check_sums(batch: "Batch") -> None:
    """The instruction reads a register that a wgmma writes. Compilers move such registers about, which is harmless."""
    instruction = batch.instruction
    if instruction.opcode.startswith(("mov.", "wgmma.")):
        return
    for registers, (site, times) in batch.products.results.items():
        if instruction.reads & registers and (early := batch.active & batch.products.under_way(times)).any():
            here, there = instruction.location, batch.launch.instructions[site].location
            message = (
                f"Missing wait at {here}: {batch.describe(first(early))} reads an accumulator, which the wgmma at "
                f"{there} may still be writing. Run wgmma.commit_group and wgmma.wait_group first."
            )
            _announce(batch.launch, "missing wait", message, [there, here])


def report_absent_lane(batch: "Batch", lanes: np.ndarray, sources: np.ndarray) -> None:
    """Some lanes shuffle from others that take no part. Like an uninitialised read, that may not matter."""
    here, lane = batch.instruction.location, first(lanes)
    message = (
        f"Undefined shuffle at {here}: {batch.describe(lane)} reads lane {value_at(sources, lane) % WARP_SIZE}, which "
        "has exited, is beyond the block or is not in the member mask. Let the whole warp take part, with a neutral "
        "value in the spare lanes."
    )
    _announce(batch.launch, "uninitialised", message, [here])


def report_lost_update(batch: "Batch", one: tuple[int, int], other: tuple[int, int], place: str) -> None:
    here = batch.instruction.location
    message = (
        f"Global-memory race at {here}: {batch.describe(one)} and {batch.describe(other)} both add to {place}, so one "
        "of the sums is lost. Use atomicAdd, or give each thread an element of its own."
    )
    _announce(batch.launch, "race", message, [here])


def check_exit(batch: "Batch", mask: np.ndarray) -> None:
    """A block must outlast the accesses that others of its cluster make to its shared memory."""
    if batch.cluster.size > 1 and (visit := batch.cluster.exit(mask, batch.live)):
        lane, rank, site = visit
        where = batch.launch.instructions[site].location
        message = (
            f"Shared-memory race at {where}: {batch.describe(lane)} accesses the shared memory of the block of rank "
            f"{rank}, which may have exited{STAY}."
        )
        _announce(batch.launch, "race", message, [where])


def describe_waits(batch: "Batch") -> str:
    """What the mbarriers that threads wait for still lack, for the message about a deadlock."""
    text = ""
    for offset, barrier in batch.mbarriers.items():
        if (waiting := barrier.waiting & batch.live).any():
            lane = first(waiting)
            due = value_at(barrier.pending_bytes, lane)
            text += (
                f"\n{batch.describe(lane)} waits for the mbarrier at {batch.shared.describe(offset)}, whose pending "
                f"count is {value_at(barrier.pending, lane)} of {value_at(barrier.expected, lane)}, with "
                f"{abs(due)} bytes {'too many' if due < 0 else 'to come'} in phase {value_at(barrier.phase, lane)}."
            )
    return text


_WITHIN_BLOCK = "Put a __syncthreads() between them or, within a warp, a __syncwarp()."
_PROXY_FENCE = "TMA and wgmma see a store only after a fence.proxy.async. Put one after it, before the barrier."
_BETWEEN_BLOCKS = (
    "One block must synchronise its threads, then fence and raise a flag; the other must see the flag, then "
    "synchronise its threads."
)


def _unfinished_bulk(other: "Instruction", who: str, verb: str) -> str:
    doing = f"at {other.location} may still be {verb.removesuffix('s').removesuffix('e')}ing"
    if not who:
        return f"the bulk copy {doing}. Wait for its mbarrier first; check the parity, and the bytes that it expects."
    what, wait = ("wgmma", "wgmma") if other.opcode.startswith("wgmma") else ("bulk copy", "cp.async.bulk")
    return (
        f"the {what} of {who} {doing}. That thread must first run {wait}.commit_group and {wait}.wait_group, and only "
        "then pass a barrier or arrive at an mbarrier that this one waits for. If it does, check each wait's parity."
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
