"""Finds races between blocks that hand data to each other through global memory.

It runs only in kernels that have a fence or a release. Each word remembers its last plain write and its last plain
read. Another block may follow a write only if the writer's block has since released it, and may follow either only if
the thread comes after some later acquire in its own block. Every chain of happens-before has those two links, so what
is reported is a real race.
"""

from typing import TYPE_CHECKING

import numpy as np

from cutlass_nb.emulator.lanes import spread
from cutlass_nb.emulator.memory import Access, Region
from cutlass_nb.emulator.races import Hazard

if TYPE_CHECKING:
    from cutlass_nb.emulator.batch import Batch

_WORD_BYTES = 4


class Handovers:
    def __init__(self, blocks: int, threads: int) -> None:
        self._now = 1  # kept in step with the clocks of every batch
        self._released = np.zeros((blocks, threads), np.int32)  # what each thread did before this time is released
        self._shadows: dict[Region, np.ndarray] = {}  # [write or read, word, (time, block, thread, site)]

    def release(self, batch: "Batch", clock: np.ndarray) -> None:
        """`clock` is what the active lanes know."""
        blocks, clocks = batch.cluster_ids[:, 0], batch.clocks
        known = np.maximum(clock[:, : batch.threads], clocks.floor) * batch.active.any(axis=1, keepdims=True)
        self._released[blocks] = np.maximum(self._released[blocks], known)

    def acquire(self, batch: "Batch") -> None:
        self._keep_time(batch)
        batch.clocks.acquire_from_outside(batch.active)

    def check(self, batch: "Batch", access: Access, values: np.ndarray | None) -> Hazard | None:
        """Checks a store of `values`, or a load, by its first word. Narrower accesses are left out."""
        if access.width < _WORD_BYTES or not access.region.writable:
            return None
        if access.region not in self._shadows:
            self._shadows[access.region] = np.zeros((2, access.region.stride // _WORD_BYTES, 4), np.int32)
        writes, reads = self._shadows[access.region]
        block, thread = np.nonzero(spread(access.mask, batch.shape))
        word = spread(access.offsets, batch.shape)[block, thread] // _WORD_BYTES
        now, own = self._keep_time(batch), batch.cluster_ids[block, 0]

        hazard, conflicts = None, {"writes": writes} if values is None else {"reads": reads, "writes": writes}
        for verb, records in conflicts.items():
            time, other_block, other_thread, site = records[word].T
            if not (racing := (time > 0) & (other_block != own)).any():
                continue
            ordered = time < batch.clocks.last_acquire(block, thread)
            if verb == "writes":
                ordered &= time < self._released[other_block, other_thread]
            if values is not None:  # a store that changes nothing harms nobody
                same = np.ascontiguousarray(values).view(np.uint8) == access.load().view(np.uint8)
                ordered |= spread(same.all(axis=2), batch.shape)[block, thread]
            if (racing := racing & ~ordered).any():
                i = racing.argmax()
                hazard = Hazard(
                    (int(block[i]), int(thread[i])),
                    int(word[i]) * _WORD_BYTES,
                    "reads" if values is None else "writes",
                    int(other_thread[i]),
                    int(site[i]),
                    verb,
                    other_block=int(other_block[i]),
                    region=access.region,
                )
        record = np.stack(np.broadcast_arrays(now, own, thread, batch.instruction.site), axis=1)
        (reads if values is None else writes)[word] = record
        return hazard

    def _keep_time(self, batch: "Batch") -> int:
        self._now = batch.clocks.now = max(self._now, batch.clocks.now)
        return self._now
