"""Finds races between blocks that hand data to each other through global memory.

It runs only in kernels that have a fence or a release. Each word remembers its last plain write and its last plain
read. Another block may follow a write only if the writer's block has since released it, and may follow either only if
the thread comes after some later acquire in its own block. Every chain of happens-before has those two links, so what
is reported is a real race.
"""

import numpy as np

from cutlass_nb.emulator.checks.findings import Check
from cutlass_nb.emulator.checks.ordering import Ordering
from cutlass_nb.emulator.machine.batch import Batch, Executable, LaunchState
from cutlass_nb.emulator.machine.lanes import spread
from cutlass_nb.emulator.machine.memory import MemoryAccess, Region

_WORD_BYTES = 4


def _fences_between_blocks(kernel: Executable) -> bool:
    others = (each for each in kernel.instructions if not each.has("cta", "cluster", "proxy", "mbarrier"))
    ordered = (each for each in others if each.name in ("fence", "membar") or each.has("acquire", "release", "acq_rel"))
    return any(each.name not in ("mbarrier", "barrier") for each in ordered)


class _History:
    def __init__(self, launch: LaunchState) -> None:
        self.now = 1  # kept in step with the clocks of every batch
        self.released = np.zeros((launch.clusters, launch.threads), np.int32)  # each thread's accesses before this time
        self.shadows: dict[Region, np.ndarray] = {}  # [write or read, word, (time, block, thread, site)]


class GlobalRaceCheck(Check):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._clocks = batch.observer(Ordering).clocks
        self._possible = batch.launch.clusters > 1 and batch.kernel.analysis(_fences_between_blocks)

    def fenced(self) -> None:
        if self._possible:
            batch, released = self.batch, self.batch.launch.state(_History).released
            blocks, clock = batch.cluster_ids[:, 0], self._clocks.fenced[:, : batch.threads]
            known = np.maximum(clock, self._clocks.floor) * batch.active.any(axis=1, keepdims=True)
            released[blocks] = np.maximum(released[blocks], known)

    def loading(self, access: MemoryAccess) -> None:
        if self._possible and access.region.space == "global":
            if access.strong or self.batch.instruction.polls:
                self._keep_time()
                self._clocks.acquire_from_outside(self.batch.active)
            else:
                self._check(access, None)

    def storing(self, access: MemoryAccess, values: np.ndarray | None) -> None:
        if self._possible and access.region.space == "global" and not access.strong:
            self._check(access, values)

    def _check(self, access: MemoryAccess, values: np.ndarray | None) -> None:
        """Checks a store of `values`, or a load, by its first word. Narrower accesses are left out."""
        batch, history, region = self.batch, self.batch.launch.state(_History), access.region
        if access.width < _WORD_BYTES or not region.writable:
            return
        if region not in history.shadows:
            history.shadows[region] = np.zeros((2, region.stride // _WORD_BYTES, 4), np.int32)
        writes, reads = history.shadows[region]
        block, thread = np.nonzero(spread(access.mask, batch.shape))
        word = spread(access.offsets, batch.shape)[block, thread] // _WORD_BYTES
        now, own = self._keep_time(), batch.cluster_ids[block, 0]
        for verb, records in ({"writes": writes} if values is None else {"writes": writes, "reads": reads}).items():
            time, other_block, other_thread, site = records[word].T
            if not (racing := (time > 0) & (other_block != own)).any():
                continue
            ordered = time < self._clocks.last_acquire(block, thread)
            if verb == "writes":
                ordered &= time < history.released[other_block, other_thread]
            if values is not None:  # a store that changes nothing harms nobody
                same = np.ascontiguousarray(values).view(np.uint8) == access.load().view(np.uint8)
                ordered |= spread(same.all(axis=2), batch.shape)[block, thread]
            for i in np.flatnonzero(racing & ~ordered)[:1].tolist():
                there = batch.kernel.instructions[site[i]].location
                message = (
                    f"Global-memory race at {batch.instruction.location}: {batch.describe((block[i], int(thread[i])))} "
                    f"{'reads' if values is None else 'writes'} {region.describe(int(word[i]) * _WORD_BYTES)}, which "
                    f"{batch.launch.describe(int(other_block[i]), int(other_thread[i]))} {verb} at {there}, and "
                    "nothing orders the two. One block must synchronise its threads, then fence and raise a flag; the "
                    "other must see the flag, then synchronise its threads."
                )
                self.report("race", message, there)
        record = np.stack(np.broadcast_arrays(now, own, thread, batch.instruction.site), axis=1)
        (reads if values is None else writes)[word] = record

    def _keep_time(self) -> int:
        history = self.batch.launch.state(_History)
        history.now = self._clocks.now = max(history.now, self._clocks.now)
        return history.now
