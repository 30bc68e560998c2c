"""Finds races and uninitialised reads in shared memory by happens-before, whatever order the lanes ran in.

Each cell of shared memory remembers its last write and its last two readers; a log of recent reads has any others.
Cells are as wide as the narrowest access so far, and one row of them serves all the blocks until these first behave
differently.
"""

import functools
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.clocks import Clocks
from cutlass_nb.emulator.lanes import compact, spread
from cutlass_nb.emulator.memory import WIDEST_ACCESS, Access, Region

# An access is remembered as one integer. From the top: whether it is an asynchronous copy, time of issue, instruction,
# whether it is atomic or volatile, thread.
_THREAD = (1 << 10) - 1
_STRONG = 1 << 10
_SITE_SHIFT = 11
_TIME_SHIFT = 32
_COPY = 1 << 62

_LOGGED_READS = 1 << 17  # of a cell by a lane


class Hazard(NamedTuple):
    """An access, and the earlier one that it races with. There is none if it reads what nothing has written."""

    lane: tuple[int, int]
    offset: int
    verb: str
    other_thread: int | None = None
    other_site: int = 0
    other_verb: str = ""
    other_time: int = 0
    other_block: int | None = None  # in the grid, if it is another
    region: Region | None = None  # if it is not shared memory


class _Touch(NamedTuple):
    """One access, as an element for each cell that each active lane covers."""

    block: np.ndarray
    thread: np.ndarray
    cell: np.ndarray
    record: np.ndarray
    floor: np.ndarray  # records below this are from before the block's last barrier
    verb: str


@functools.lru_cache(maxsize=8)
def _every_lane(shape: tuple[int, int]) -> np.ndarray:
    """The block, and the thread, of each lane."""
    return np.indices(shape).reshape(2, -1)


class RaceDetector:
    def __init__(self, size: int, clocks: Clocks, report: Callable[[Hazard], None]) -> None:
        self._clocks = clocks
        self._report = report
        self._cell_bytes = WIDEST_ACCESS
        self._shadow = np.zeros((3, 1, -(-size // WIDEST_ACCESS)), np.int64)
        self._log: deque[tuple[np.ndarray, np.ndarray]] = deque()  # cells, and the records of their reads
        self._logged = 0

    def read(self, access: Access, site: int, strong: bool) -> None:
        touch = self._touch(access, site, strong, "reads")
        writes, reads, other_reads = self._shadow.reshape(3, -1)
        written = writes[touch.cell]
        if not written.all():
            self._report(self._hazard(touch, int(written.argmin())))
        self._check(touch, written, "writes")

        # Keep two different readers, so that a later writer cannot hide behind a read of its own.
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

    def write(self, access: Access, site: int, strong: bool, values: np.ndarray | None, copy: bool = False) -> None:
        """Checks a store of `values` before it is made. Without them, it is an atomic update."""
        touch = self._touch(access, site, strong, "writes")
        if copy:
            touch = touch._replace(record=touch.record | _COPY)
        writes, reads, other_reads = self._shadow.reshape(3, -1)
        self._check(touch, reads[touch.cell], "reads")
        if (crowded := other_reads[touch.cell] >= touch.floor).any():
            self._check(touch, other_reads[touch.cell], "reads")
            self._check_log(touch, np.flatnonzero(crowded))
        previous = writes[touch.cell]
        writes[touch.cell] = touch.record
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
        self._check(touch, writes[touch.cell], "writes", differs_from_winner)

    def _check_log(self, touch: _Touch, crowded: np.ndarray) -> None:
        """Checks the elements of a write whose cells have had several readers since the last barrier."""
        if not self._log:
            return
        cells, records = map(np.concatenate, zip(*self._log, strict=True))
        writers = np.full(self._shadow[0].size, -1)
        writers[touch.cell[crowded]] = crowded
        hits = np.flatnonzero(writers[cells] >= 0)
        i = writers[cells[hits]]
        floor = spread(touch.floor, touch.cell.shape)[i]
        pairs = _Touch(touch.block[i], touch.thread[i], touch.cell[i], touch.record[i], floor, touch.verb)
        self._check(pairs, records[hits], "reads")

    def _reshape(self, repeats: int, axis: int) -> None:
        self._shadow = self._shadow.repeat(repeats, axis)
        self._log.clear()
        self._logged = 0

    def _check(
        self, touch: _Touch, earlier: np.ndarray, verb: str, harmful: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        recent = earlier >= touch.floor
        if self._clocks.landed:  # a copy stays recent through any barrier until it has landed
            recent &= earlier ^ _COPY >= self._clocks.landed << _TIME_SHIFT
        if not recent.any():
            return
        others = (earlier & _THREAD) + (earlier >= _COPY) * self._clocks.threads
        suspects = np.flatnonzero(recent & (others != touch.thread) & (earlier & touch.record & _STRONG == 0))
        if not len(suspects):
            return
        times = earlier[suspects] % _COPY >> _TIME_SHIFT
        suspects = suspects[~self._clocks.knows(touch.block[suspects], touch.thread[suspects], others[suspects], times)]
        if harmful and len(suspects):
            suspects = suspects[harmful(suspects)]
        if len(suspects):
            i = suspects[0]
            time, rest = divmod(int(earlier[i]) % _COPY, 1 << _TIME_SHIFT)
            self._report(Hazard(*self._hazard(touch, i)[:3], rest & _THREAD, rest >> _SITE_SHIFT, verb, time))

    def _touch(self, access: Access, site: int, strong: bool, verb: str) -> _Touch:
        clocks, offsets = self._clocks, compact(access.offsets)
        if access.width < self._cell_bytes:
            self._reshape(self._cell_bytes // access.width, axis=2)
            self._cell_bytes = access.width
        blocks = max(len(offsets), len(access.mask), clocks.blocks, self._shadow.shape[1])
        if blocks > self._shadow.shape[1]:
            self._reshape(blocks, axis=1)

        shape = (blocks, clocks.threads)
        block, thread = _every_lane(shape)
        cell = block * self._shadow.shape[2] + spread(offsets // self._cell_bytes, shape).ravel()
        if access.mask.size > 1:
            active = np.flatnonzero(spread(access.mask, shape))
            block, thread, cell = block[active], thread[active], cell[active]
        if (span := access.width // self._cell_bytes) > 1:
            block, thread, cell = block.repeat(span), thread.repeat(span), (cell[:, None] + np.arange(span)).ravel()
        record = thread + (clocks.now << _TIME_SHIFT | site << _SITE_SHIFT | strong * _STRONG)
        floor = clocks.floor[block, 0] if len(clocks.floor) > 1 else clocks.floor[0]
        return _Touch(block, thread, cell, record, floor << _TIME_SHIFT, verb)

    def _cell_values(self, access: Access, touch: _Touch, values: np.ndarray, which: np.ndarray) -> np.ndarray:
        """The bytes of `values` for some elements of a touch, as [block that the element stands for, element, byte]."""
        assert access.region.owners is not None
        shape = (len(access.region.owners), self._clocks.threads, access.width)
        span = access.width // self._cell_bytes
        cells = spread(np.ascontiguousarray(values).view(np.uint8), shape).reshape(*shape[:2], span, -1)
        block = touch.block[which][None] if self._shadow.shape[1] > 1 else access.region.owners
        return cells[block, touch.thread[which], which % span]

    def _hazard(self, touch: _Touch, i: int) -> Hazard:
        offset = int(touch.cell[i]) % self._shadow.shape[2] * self._cell_bytes
        return Hazard((int(touch.block[i]), int(touch.thread[i])), offset, touch.verb)
