"""Shadow memory for shared memory: a record of past accesses, which shows races and uninitialised reads.

Shared memory is divided into cells, as wide as the narrowest access so far. Each cell remembers its last write and its
last two readers, and a log of recent reads has any others. An access races with one of these unless the vector clocks
order the two.

Two things make it fast. One row of cells serves all the blocks of a batch until they first behave differently. And most
reads are followed by a barrier before anything writes near them, so entering a read is deferred, and usually never
happens.
"""

import functools
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.checks.clocks import Clocks
from cutlass_nb.emulator.machine.lanes import compact, extremes, spread
from cutlass_nb.emulator.machine.memory import MemoryAccess
from cutlass_nb.emulator.machine.observer import AsyncAccess
from cutlass_nb.ptx.types import WIDEST_ACCESS

# An access is remembered as one integer. From the top: whether it is asynchronous, time of issue, instruction,
# whether it is atomic or volatile, thread or agent.
_THREAD = (1 << 15) - 1
_STRONG = 1 << 15
_SITE_SHIFT = 16
_TIME_SHIFT = 35
_COPY = 1 << 62

_LOGGED_READS = 1 << 17  # of a cell by a lane
_DEFERRED_READS = 64  # accesses


class Hazard(NamedTuple):
    """An access and the earlier one that it races with. With no `other_thread`, it is a read of unwritten memory."""

    lane: tuple[int, int]
    offset: int
    verb: str
    other_thread: int | None  # or agent
    other_site: int
    other_verb: str
    other_time: int
    unfenced: bool = False  # the two are ordered, but with no proxy fence between them


class _Cells(NamedTuple):
    """One access as parallel arrays, with an element for each cell of shared memory that each active lane covers."""

    block: np.ndarray
    thread: np.ndarray
    cell: np.ndarray
    record: np.ndarray  # the access's time, instruction and thread, packed
    floor: np.ndarray  # records below this are from before the block's last barrier
    verb: str  # "reads" or "writes"


@functools.lru_cache(maxsize=8)
def _every_lane(shape: tuple[int, int]) -> np.ndarray:
    """The block index and the thread index of each lane of a batch, as two flat arrays."""
    return np.indices(shape).reshape(2, -1)


class SharedShadow:
    """The access history of `size` bytes of shared memory in each block, by cell of up to 16 bytes.

    Each access is kept as a record: an integer that packs its time, instruction and thread. Races and uninitialised
    reads are appended to `hazards`.
    """

    def __init__(self, size: int, clocks: Clocks) -> None:
        self._clocks = clocks
        self.hazards: deque[Hazard] = deque()
        self._cell_bytes = WIDEST_ACCESS
        self._shadow = np.zeros((3, 1, -(-size // WIDEST_ACCESS)), np.int64)
        self._log: deque[tuple[np.ndarray, np.ndarray]] = deque()  # cells, and the records of their reads
        self._logged = 0
        self._deferred: deque[tuple[MemoryAccess, int, int]] = deque()  # safe reads not yet entered: site and time

    def read(self, access: MemoryAccess, site: int, strong: bool) -> None:
        """Checks and records a load by the instruction of index `site`.

        It is `strong` if it is atomic or volatile, and two such accesses never race.
        """
        if strong or not self._reads_old_writes(access):
            self._enter_deferred()
            self._read(self._flatten(access, site, strong, "reads"), strong)
            return
        self._deferred.append((access, site, self._clocks.now))
        if len(self._deferred) > _DEFERRED_READS:
            self._drop_old_reads()
            if len(self._deferred) > _DEFERRED_READS // 2:
                self._enter_deferred()

    def unwritten(self, access: MemoryAccess) -> np.ndarray:
        """A mask, indexed [block, thread], of the lanes of a load whose first byte nothing has written."""
        writes = self._shadow[0]
        return access.mask & (writes[np.arange(len(writes))[:, None], access.offsets // self._cell_bytes] == 0)

    def _reads_old_writes(self, access: MemoryAccess) -> bool:
        """A quick, sufficient test that a load is safe: all its cells were written before the last barrier."""
        offsets, clocks = access.offsets, self._clocks
        if len(offsets) > 1 or access.mask.size > 1 or self._shadow.shape[1] > 1 or len(clocks.floor) > 1:
            return False
        width = max(access.width, self._cell_bytes)
        written = self._shadow[0].reshape(-1, width // self._cell_bytes).take(offsets >> width.bit_length() - 1, axis=0)
        oldest, newest = extremes(written)
        if oldest >= _COPY:
            return newest - _COPY >> _TIME_SHIFT < clocks.landed
        return oldest > 0 and newest >> _TIME_SHIFT < clocks.floor.item()

    def _drop_old_reads(self) -> None:
        """Forgets the reads, queued but not yet recorded, that came before every block's last `__syncthreads`."""
        floor = int(self._clocks.floor.min())
        while self._deferred and self._deferred[0][2] < floor:
            self._deferred.popleft()

    def _enter_deferred(self, write: MemoryAccess | None = None) -> None:
        """Records the reads that were queued as safe, unless a `write` is given that overlaps none of them."""
        if not self._deferred:
            return
        self._drop_old_reads()
        if write and all(read.end <= write.start or write.end <= read.start for read, _, _ in self._deferred):
            return
        while self._deferred:
            access, site, time = self._deferred.popleft()
            self._enter_read(self._flatten(access, site, False, "reads", time), strong=False)

    def transfer(self, access: AsyncAccess, agent: int, site: int) -> None:
        """Checks and records an access by TMA or `wgmma`, issued by the instruction of index `site`.

        The vector clocks treat the hardware unit as an extra thread, whose index is `agent`. So even the issuing thread
        can race with the access, until it has waited for it.
        """
        self._enter_deferred()
        if access.kind == "copy in":
            barrier = access._replace(offsets=np.array([access.barrier]))
            self._read(self._flatten_async(barrier, 8, site, access.thread | _STRONG, "reads"), strong=True)
            touch = self._flatten_async(access, WIDEST_ACCESS, site, agent | _COPY | access.atomic * _STRONG, "writes")
            self._check(touch, self._overwrite(touch), "writes")
            for reads in self._shadow[1:] if not self.hazards else ():
                records = reads.ravel()[touch.cell]
                self._check_proxy(touch, records * (records & _STRONG == 0), "reads", self._clocks.reads_proxied)
            return
        touch = self._flatten_async(access, WIDEST_ACCESS, site, agent | _COPY, "reads")
        self._read(touch, strong=False)
        self._check_proxy(touch, self._shadow[0].ravel()[touch.cell], "writes", self._clocks.proxied)

    def _check_proxy(self, touch: _Cells, earlier: np.ndarray, verb: str, proxied: np.ndarray) -> None:
        """Adds a hazard if no `fence.proxy.async` separates an ordinary earlier access from the asynchronous `touch`.

        `earlier` has a packed record for each element of `touch`, and `verb` says what those accesses did.
        `proxied[block, thread]` is the time up to which that thread's accesses are fenced.
        """
        if len(plain := np.flatnonzero((earlier > 0) & (earlier < _COPY))):
            fenced = proxied[touch.block[plain] % len(proxied), earlier[plain] & _THREAD]
            if len(unfenced := plain[earlier[plain] >> _TIME_SHIFT >= fenced]):
                hazard = self._hazard(touch, unfenced[0], earlier[unfenced[0]], verb)
                self.hazards.append(hazard._replace(unfenced=True))

    def _read(self, touch: _Cells, strong: bool) -> None:
        """Checks a read against each cell's last write, and records it."""
        written = self._shadow[0].ravel()[touch.cell]
        if not written.all():
            self.hazards.append(self._hazard(touch, int(written.argmin())))
        self._check(touch, written, "writes")
        self._enter_read(touch, strong)

    def _enter_read(self, touch: _Cells, strong: bool) -> None:
        """Records a read, keeping two different readers of each cell, and logs it unless it is atomic or volatile.

        With only one, a thread that reads and then writes a cell would hide its race with an earlier reader.
        """
        _, reads, other_reads = self._shadow.reshape(3, -1)
        previous = reads[touch.cell]
        reads[touch.cell] = touch.record
        latest = reads[touch.cell]
        rival = np.where(latest == touch.record, previous, touch.record)
        kept = np.flatnonzero((rival ^ latest) & (_THREAD | _STRONG))[::-1]
        other_reads[touch.cell[kept]] = rival[kept]
        if not strong:
            self._log.append((touch.cell, touch.record))
            self._logged += len(touch.cell)
            while self._logged > _LOGGED_READS:
                self._logged -= len(self._log.popleft()[0])

    def write(self, access: MemoryAccess, site: int, values: np.ndarray | None, copy: bool) -> None:
        """Checks and records a store by the instruction of index `site`, before it is made.

        `values` is what it stores, or None for an atomic. `copy` says that it is a `cp.async`, which stays in flight
        until it is waited for.
        """
        self._enter_deferred(access)
        touch = self._flatten(access, site, access.strong, "writes")
        if copy:
            touch = touch._replace(record=touch.record + self._clocks.threads | _COPY)
        previous, writes = self._overwrite(touch), self._shadow[0].ravel()
        if values is None:
            return

        # Two writes race only if they disagree: many threads may raise one flag.
        def changes_memory(suspects: np.ndarray) -> np.ndarray:
            old = self._cell_values(access, touch, access.load(), suspects)
            return (old != self._cell_values(access, touch, values, suspects)).any(axis=(0, 2))

        def differs_from_winner(suspects: np.ndarray) -> np.ndarray:
            winners = np.empty(len(writes), np.intp)
            winners[touch.cell] = np.arange(len(touch.cell))
            won = self._cell_values(access, touch, values, winners[touch.cell[suspects]])
            return (won != self._cell_values(access, touch, values, suspects)).any(axis=(0, 2))

        self._check(touch, previous, "writes", changes_memory)
        if np.count_nonzero((latest := writes[touch.cell]) != touch.record):
            self._check(touch, latest, "writes", differs_from_winner)

    def _overwrite(self, touch: _Cells) -> np.ndarray:
        """Checks a write against earlier reads and records it. Returns each cell's record of its previous write."""
        writes, reads, other_reads = self._shadow.reshape(3, -1)
        self._check(touch, reads[touch.cell], "reads")
        if np.count_nonzero(crowded := other_reads[touch.cell] >= touch.floor):
            self._check(touch, other_reads[touch.cell], "reads")
            self._check_log(touch, np.flatnonzero(crowded))
        previous = writes[touch.cell]
        writes[touch.cell] = touch.record
        return previous

    def _check_log(self, touch: _Cells, crowded: np.ndarray) -> None:
        """Checks a write against all recent reads, beyond the two that each cell keeps.

        `crowded` has the indices, in `touch`, of the cells that have had several readers since the last barrier.
        """
        if not self._log:
            return
        cells, records = map(np.concatenate, zip(*self._log, strict=True))
        writers = np.full(self._shadow[0].size, -1)
        writers[touch.cell[crowded]] = crowded
        hits = np.flatnonzero(writers[cells] >= 0)
        i = writers[cells[hits]]
        floor = spread(touch.floor, touch.cell.shape)[i]
        pairs = _Cells(touch.block[i], touch.thread[i], touch.cell[i], touch.record[i], floor, touch.verb)
        self._check(pairs, records[hits], "reads")

    def _reshape(self, repeats: int, axis: int) -> None:
        """Makes the history `repeats` times as fine, and clears the log of recent reads, whose indices then change.

        With `axis` 2, each cell is split into that many. With `axis` 1, the history that all blocks shared is copied
        for each of that many blocks.
        """
        self._shadow = self._shadow.repeat(repeats, axis)
        self._log.clear()
        self._logged = 0

    def _check(
        self, touch: _Cells, earlier: np.ndarray, verb: str, harmful: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        """Adds a hazard if an earlier access to one of the cells in `touch` does not happen before this one.

        `earlier` has a packed record of such an access for each element of `touch`, and `verb` says what they did:
        "reads" or "writes". Given the indices of the unordered elements, `harmful` returns a mask of those that count.
        """
        recent = earlier >= touch.floor
        if not np.count_nonzero(recent):
            return
        if self._clocks.landed:  # a copy stays recent through any barrier until it has landed
            recent &= earlier ^ _COPY >= self._clocks.landed << _TIME_SHIFT
            if not np.count_nonzero(recent):
                return
        others = earlier & _THREAD
        suspects = np.flatnonzero(recent & (others != touch.thread) & (earlier & touch.record & _STRONG == 0))
        if not len(suspects):
            return
        times = earlier[suspects] % _COPY >> _TIME_SHIFT
        suspects = suspects[~self._clocks.knows(touch.block[suspects], touch.thread[suspects], others[suspects], times)]
        if harmful and len(suspects):
            suspects = suspects[harmful(suspects)]
        if len(suspects):
            self.hazards.append(self._hazard(touch, suspects[0], earlier[suspects[0]], verb))

    def _hazard(self, touch: _Cells, i: int, earlier: int = 0, verb: str = "") -> Hazard:
        """The `Hazard` between element `i` of the access `touch` and an earlier access, which `verb` describes.

        `earlier` is that one's packed time, instruction and thread. 0 means that nothing has written the cell.
        """
        lane, offset = (int(touch.block[i]), int(touch.thread[i])), int(touch.cell[i]) % self._shadow.shape[2]
        time, rest = divmod(int(earlier) % _COPY, 1 << _TIME_SHIFT)
        other = rest & _THREAD if earlier else None
        return Hazard(lane, offset * self._cell_bytes, touch.verb, other, rest >> _SITE_SHIFT, verb, time)

    def _refine(self, width: int, blocks: int) -> int:
        """Makes the history fine enough for an access, and returns the number of per-block copies that it then has.

        Cells are split to be at most `width` bytes wide. `blocks` is 1 if the access is the same in every block, and
        otherwise the number of blocks. One copy serves all blocks until they first access or synchronise differently.
        """
        if width < self._cell_bytes:
            self._reshape(self._cell_bytes // width, axis=2)
            self._cell_bytes = width
        blocks = max(blocks, self._clocks.blocks, self._shadow.shape[1])
        if blocks > self._shadow.shape[1]:
            self._reshape(blocks, axis=1)
        return blocks

    def _flatten_async(self, access: AsyncAccess, width: int, site: int, who: int, verb: str) -> _Cells:
        """Lists the cells that a TMA or `wgmma` access covers, with `width` bytes at each of its offsets.

        `site` is the instruction's index, and `verb` is "reads" or "writes". `who` is the vector clocks' index of the
        thread or hardware unit to record, ORed with `_STRONG` if the access is atomic and `_COPY` if it is
        asynchronous.
        """
        rows = np.flatnonzero(spread(access.blocks, (self._refine(width, len(access.blocks)), 1)))
        span = width // self._cell_bytes
        within = (access.offsets[:, None] // self._cell_bytes + np.arange(span)).ravel()
        block, cell = rows.repeat(len(within)), (rows[:, None] * self._shadow.shape[2] + within).ravel()
        thread = np.tile(np.broadcast_to(access.thread + access.readers, access.offsets.shape).repeat(span), len(rows))
        record = np.full(len(cell), self._clocks.now << _TIME_SHIFT | site << _SITE_SHIFT | who)
        return _Cells(block, thread, cell, record, self._floor(block), verb)

    def _floor(self, block: np.ndarray) -> np.ndarray:
        """The time of the last `__syncthreads` of each block index in `block`, shifted into a record's time field.

        A packed record that is less than this is of an access from before that barrier.
        """
        floor = self._clocks.floor
        return (floor[block, 0] if len(floor) > 1 else floor[0]) << _TIME_SHIFT

    def _flatten(self, access: MemoryAccess, site: int, strong: bool, verb: str, time: int | None = None) -> _Cells:
        """Lists the cells that each lane of an ordinary load or store covers, made now or at an earlier `time`.

        `site` is the instruction's index, `strong` says that it is atomic or volatile, and `verb` is "reads" or
        "writes".
        """
        clocks, offsets = self._clocks, compact(access.offsets)
        shape = (self._refine(access.width, max(len(offsets), len(access.mask))), clocks.threads)
        block, thread = _every_lane(shape)
        cell = spread(offsets >> self._cell_bytes.bit_length() - 1, shape).ravel()
        if shape[0] > 1:
            cell = cell + block * self._shadow.shape[2]
        if access.mask.size > 1:
            active = np.flatnonzero(spread(access.mask, shape))
            block, thread, cell = block[active], thread[active], cell[active]
        if (span := access.width // self._cell_bytes) > 1:
            block, thread, cell = block.repeat(span), thread.repeat(span), (cell[:, None] + np.arange(span)).ravel()
        record = thread + ((time or clocks.now) << _TIME_SHIFT | site << _SITE_SHIFT | strong * _STRONG)
        return _Cells(block, thread, cell, record, self._floor(block), verb)

    def _cell_values(self, access: MemoryAccess, touch: _Cells, values: np.ndarray, which: np.ndarray) -> np.ndarray:
        """The bytes that a store's `values` put in some of the cells that it covers, as [block, len(which), byte].

        `touch` lists all those cells, and `which` has indices into it. The first axis has a row for each block while
        all blocks share one history, and otherwise length 1.
        """
        assert access.region.owners is not None
        shape = (len(access.region.owners), self._clocks.threads, access.width)
        span = access.width // self._cell_bytes
        cells = spread(np.ascontiguousarray(values).view(np.uint8), shape).reshape(*shape[:2], span, -1)
        block = touch.block[which][None] if self._shadow.shape[1] > 1 else access.region.owners
        return cells[block, touch.thread[which], which % span]
