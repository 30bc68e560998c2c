"""A cluster's barrier, and addresses in the shared memory of its other blocks."""

import numpy as np

from cutlass_nb.emulator.batch import Action, Batch, Reader
from cutlass_nb.emulator.clusters import RANK_SHIFT
from cutlass_nb.emulator.decoder import Form, decodes, nothing
from cutlass_nb.emulator.instructions.moves import state_space
from cutlass_nb.emulator.memory import WINDOWS


def cluster_barrier(form: Form) -> Action:
    form.ignore("aligned", "release", "acquire")
    if form.choice("arrive", "wait") == "wait":
        form.instruction.gate = lambda batch: batch.cluster.wait(batch.active, batch.live)
        return nothing
    ordered = not form.flag("relaxed")

    def run(batch: Batch) -> None:
        batch.cluster.arrive(batch.active, ordered)
        batch.launch.memory.changes += 1

    return run


def _shared_address(form: Form) -> tuple[str, int, Reader]:
    """The type of the second operand, where its window starts, and its distance from there."""
    window, type = 0 if state_space(form) else WINDOWS["shared"], form.choice("u32", "u64")
    read = form.source(form.operands[1], type)
    return type, window, lambda batch: read(batch).astype(np.int64) - window


@decodes("mapa")
def _map_address(form: Form) -> Action:
    type, window, addresses = _shared_address(form)
    write, read_ranks = form.destination(form.operands[0], type), form.source(form.operands[2], "u32")

    def run(batch: Batch) -> None:
        # Kernels map addresses that they then do not use, so a rank beyond the cluster is a fault only in an access.
        ranks = np.minimum(read_ranks(batch), batch.cluster.size).astype(np.int64)
        write(batch, window + addresses(batch) % (1 << RANK_SHIFT) + (ranks + 1 << RANK_SHIFT))

    return run


@decodes("getctarank")
def _rank_of_address(form: Form) -> Action:
    addresses, write = _shared_address(form)[2], form.destination(form.operands[0], "u32")
    return lambda batch: write(batch, batch.cluster.rank_of(addresses(batch)))
