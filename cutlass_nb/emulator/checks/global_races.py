"""Finds races in global memory: two threads touch the same bytes, one of them writes, and nothing orders the two.

Within a block, accesses are ordered by the vector clocks, as in shared memory. Threads may also hand data over through
a flag, in any block: the first access must then be followed by a fence in its block, and the second must follow a read
of some flag. Every chain of happens-before between blocks has those two links, so what is reported is a real race.
"""

import functools

import numpy as np

from cutlass_nb.emulator.checks.findings import Check
from cutlass_nb.emulator.checks.global_shadow import STRONG, THREAD, TIME_SHIFT, Footprint, GlobalShadow, TimedAccess
from cutlass_nb.emulator.checks.idioms import Idioms, synchronisation_advice
from cutlass_nb.emulator.checks.ordering import Ordering
from cutlass_nb.emulator.machine.batch import Batch, LaunchState
from cutlass_nb.emulator.machine.lanes import ZERO, spread
from cutlass_nb.emulator.machine.memory import MemoryAccess, sparse_zeros
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.ptx.flow import BasicBlock

_BETWEEN_BLOCKS = (
    "Blocks run in any order: use an atomic, or two launches. To hand data over, one block must synchronise its "
    "threads, then fence and raise a flag; the other must see the flag, then synchronise its threads."
)


class _LaunchHistory:
    """What the check keeps from one batch of blocks to the next: past accesses, and device-wide fences.

    `released[block, thread]` is the time up to which such a fence has published that thread's accesses.
    """

    def __init__(self, launch: LaunchState) -> None:
        self.now = 1  # kept in step with the clocks of every batch
        self.shadow = functools.cache(GlobalShadow)  # by region
        clusters = launch.clusters * launch.kernel.analysis(Idioms).fences
        self.released = sparse_zeros(clusters * launch.threads, np.int32).reshape(clusters, launch.threads)


class GlobalRaceCheck(Check):
    """Checks each access against earlier ones to the same bytes. Two threads that store the same value do not race."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._clocks, self._idioms = batch.observer(Ordering).clocks, batch.kernel.analysis(Idioms)
        self._history, self._first = batch.launch.state(_LaunchHistory), int(batch.cluster_ids[0, 0])
        self._last_flag_read = ZERO  # its time, by any thread of each block
        self._last_collective = ZERO  # when each lane last ran a shuffle, a vote or another `.sync` instruction

    def entered(self, block: BasicBlock, lanes: np.ndarray) -> None:
        if block.instructions and "sync" in block.instructions[0].modifiers:
            self._last_collective = np.where(lanes, self._tick(), self._last_collective)

    def fenced(self) -> None:
        batch, clocks = self.batch, self._clocks
        if self._idioms.fences and not batch.instruction.has("cta", "cluster"):
            known = np.maximum(clocks.fenced[:, : batch.threads], clocks.floor)
            released = self._history.released[self._first : self._first + batch.shape[0]]
            np.maximum(released, known * batch.active.any(axis=1, keepdims=True), out=released)

    def loading(self, access: MemoryAccess) -> None:
        if access.region.space == "global" and access.region.writable and access.op != "atomic":
            shadow, timed = self._history.shadow(access.region), self._timed(access)
            if not shadow.defer(timed):
                footprint = shadow.flatten(timed)
                self._check(footprint, None, shadow.lookup("writes", footprint.cells), "writes")
                shadow.record_reads(footprint)
        if self._idioms.flag_reads and access.op != "atomic":
            self._note_flag_read(access)

    def storing(self, access: MemoryAccess, values: np.ndarray | None) -> None:
        if access.region.space == "global":
            shadow = self._history.shadow(access.region)
            footprint = shadow.flatten(self._timed(access))
            for table, verb in (("reads", "reads"), ("other reads", "reads"), ("writes", "writes")):
                self._check(footprint, values, shadow.lookup(table, footprint.cells), verb)
            latest = shadow.record("writes", footprint.cells, footprint.records)
            if not access.strong and np.count_nonzero(latest != footprint.records):
                self._check(footprint, values, latest, "writes")
        self._note_flag_read(access)

    def _tick(self) -> int:
        """Advances the logical time, and returns one that is later than all so far, in every batch."""
        self._history.now = self._clocks.now = max(self._history.now, self._clocks.now) + 1
        return self._clocks.now

    def _timed(self, access: MemoryAccess) -> TimedAccess:
        batch, instruction = self.batch, self.batch.instruction
        uncached = instruction.name != "cp" and instruction.has("cg", "cv", "wt")  # older code's way to pass flags
        strong = access.strong or uncached or instruction.site in self._idioms.peeks
        stamp = self._tick() << TIME_SHIFT | strong * STRONG | self._first * batch.threads
        return TimedAccess(access, batch.shape, stamp, instruction.site)

    def _note_flag_read(self, access: MemoryAccess) -> None:
        if self.batch.instruction.site in self._idioms.flag_reads and access.op != "mbarrier":
            self._last_flag_read = np.where(access.mask.any(axis=1, keepdims=True), self._tick(), self._last_flag_read)
            if self._idioms.fences and access.region.space == "global":
                self._clocks.acquire_from_outside(access.mask)

    def _check(self, footprint: Footprint, values: np.ndarray | None, earlier: np.ndarray | None, verb: str) -> None:
        """Reports the first race between the current access, whose memory cells are in `footprint`, and earlier ones.

        `values` is what it stores, or None for a load or an atomic. `earlier` has an integer for each cell, which packs
        the time and thread of an earlier access to it (0 if none), or is None if no cell has one. `verb` is what those
        accesses did: "reads" or "writes".
        """
        if earlier is None:
            return
        by_others = ((earlier ^ footprint.records) & THREAD != 0) & (earlier > 0)
        suspects = np.flatnonzero(by_others & (earlier & footprint.records & STRONG == 0))
        if len(suspects):
            suspects = suspects[~self._ordered(footprint.lanes[suspects], earlier[suspects], verb)]
        if not len(suspects):
            return
        harmful, lost = self._judge(footprint, values, suspects, earlier[suspects], verb)
        for i in np.flatnonzero(harmful)[:1]:
            self._report(footprint, suspects[i], int(earlier[suspects[i]]), verb, bool(lost[i]))

    def _ordered(self, lanes: np.ndarray, earlier: np.ndarray, verb: str) -> np.ndarray:
        """Whether each earlier access happens before what the corresponding lane does now.

        `lanes` are flat indices in this batch. `earlier` has those accesses' packed times and threads, and `verb` is
        what they did: "reads" or "writes".
        """
        clocks, threads = self._clocks, self.batch.threads
        (block, thread), (other_block, other) = np.divmod(lanes, threads), np.divmod(earlier & THREAD, threads)
        time, same_block = earlier >> TIME_SHIFT, other_block == self._first + block
        ordered = same_block & (time < clocks.floor[block % len(clocks.floor), 0])
        if ordered.all():
            return ordered
        ordered |= same_block & clocks.knows(block, thread, other, time)
        if verb == "reads":  # a collective is no fence, but loads before it are over before the warp's later stores
            met = spread(self._last_collective, self.batch.shape)
            same_warp = same_block & (thread // WARP_SIZE == other // WARP_SIZE)
            ordered |= same_warp & (time < np.minimum(met[block, thread], met[block, other]))
        # A flag's own accesses need no fence: the block that finds that it is the last may reset the counter.
        ordered |= (earlier & STRONG != 0) & (time < self._last_flag_read[block % len(self._last_flag_read), 0])
        if self._idioms.fences:
            within = time < clocks.fenced[block % len(clocks.fenced), other]
            between = (verb == "reads") | (time < self._history.released[other_block, other])
            ordered |= np.where(same_block, within, between) & (time < clocks.last_acquire(block, thread))
        return ordered

    def _judge(
        self, footprint: Footprint, values: np.ndarray | None, suspects: np.ndarray, earlier: np.ndarray, verb: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Decides which unordered pairs of accesses to report. Returns two masks over them: (harmful, a lost update).

        `suspects` are the pairs' indices in `footprint`, the current access, which stores `values` (None for a load or
        an atomic). `earlier` packs the time and thread of each pair's other access, which "reads" or "writes" as `verb`
        says. A store that changes nothing may be harmless. An update is lost if a cell's earlier reader stores to it
        now too, as in `++bins[b]`.
        """
        if values is None:  # a load or an atomic
            return np.ones(len(suspects), bool), np.zeros(len(suspects), bool)
        batch, access, lanes = self.batch, footprint.access, footprint.lanes[suspects]
        other = (earlier & THREAD) - self._first * batch.threads
        partner = other.clip(0, batch.shape[0] * batch.threads - 1)
        offsets = spread(np.where(access.mask, access.offsets, -1), batch.shape).ravel()
        together = (partner == other) & (offsets[partner] == offsets[lanes])  # both lanes make this store

        new = footprint.cell_bytes(values, lanes, suspects)
        changes = (new != footprint.cell_bytes(access.load(), lanes, suspects)).any(axis=1)
        if verb == "writes":
            simultaneous = earlier >> TIME_SHIFT == self._clocks.now
            disagree = (new != footprint.cell_bytes(values, partner, suspects)).any(axis=1)
            return np.where(simultaneous, disagree, changes), np.zeros(len(lanes), bool)
        lost = together & changes & (batch.instruction.site in self._idioms.updates)
        same_block = other // batch.threads == lanes // batch.threads
        return np.where(together, lost, changes | same_block), lost

    def _report(self, footprint: Footprint, i: int, earlier: int, verb: str, lost: bool) -> None:
        """Reports the race between element `i` of `footprint`, the current access, and an earlier one to those bytes.

        `earlier` packs that one's time and thread, and `verb` is "reads" or "writes", as it did. `lost` words the
        message for two threads that both read, modify and write the value, so that one update is lost.
        """
        batch, launch, instruction = self.batch, self.batch.launch, self.batch.instruction
        region, lane = footprint.access.region, divmod(int(footprint.lanes[i]), batch.threads)
        cluster, thread = divmod(earlier & THREAD, batch.threads)
        there = batch.kernel.instructions[self._history.shadow(region).sites[earlier >> TIME_SHIFT]].location
        who, other = batch.describe(lane), launch.describe(cluster, thread)
        place = region.describe(int(footprint.cells[i]) * footprint.cell_width)
        if lost:
            problem = (
                f"and {other} both {self._idioms.updates[instruction.site]} {place}, so one of the updates is lost. "
                "Use an atomic, such as atomicAdd, or give each thread an element of its own."
            )
        else:
            same_block = cluster == self._first + lane[0]
            advice = synchronisation_advice(launch, thread, lane[1]) if same_block else _BETWEEN_BLOCKS
            if earlier >> TIME_SHIFT == self._clocks.now:
                advice = "Either value may win. Give each thread an element of its own, or use an atomic."
            does = "reads" if instruction.name in ("ld", "ldu", "cp") or instruction.has("load") else "writes"
            problem = f"{does} {place}, which {other} {verb} at {there}, and nothing orders the two. {advice}"
        self.report("race", f"Global-memory race at {instruction.location}: {who} {problem}", there)
