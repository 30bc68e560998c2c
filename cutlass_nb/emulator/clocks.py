"""Happens-before among the threads of each block, as vector clocks.

A clock has an entry for each thread of the block: the time up to which that thread's accesses are known to be over.
Every kind of synchronisation is a `release`, which gives a clock, and a later `acquire` of that clock.
"""

import numpy as np

from cutlass_nb.emulator.lanes import compact, spread
from cutlass_nb.hardware import WARP_SIZE


class Clocks:
    """Threads that synchronised together know the same things, so they share one row of a table."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.now = 1
        self.floor = np.ones((1, 1), np.int64)  # each block's last barrier of all its threads
        self._table = np.zeros((1, threads), np.int32)
        self._rows = np.zeros((1, threads), np.int64)
        self._fenced = np.zeros((1, threads), np.int32)

    def knows(self, block: np.ndarray, thread: np.ndarray, other: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Whether what `other` did at `time` happens before what `thread` does now."""
        rows = self._rows[block % len(self._rows), thread]
        return (thread == other) | (time < self._table[rows, other])

    @property
    def blocks(self) -> int:
        """1 for as long as all the blocks have synchronised alike."""
        return max(len(self.floor), len(self._rows))

    def sync_blocks(self, blocks: np.ndarray) -> None:
        """Orders everything so far in each of `blocks`, a column, before everything to come."""
        self.now += 1
        self.floor = compact(np.where(blocks, self.now, self.floor))

    def sync_warps(self, mask: np.ndarray, members: np.ndarray) -> None:
        """Orders each lane in `mask` after the lanes of its warp that its `members` name."""
        leaders = np.bitwise_count((members & -members) - np.uint32(1))
        teams = np.arange(self.threads) // WARP_SIZE * WARP_SIZE + leaders
        block, thread = self._lanes(mask, len(teams))
        _, team = np.unique(block * self.threads + teams[block % len(teams), thread], return_inverse=True)
        self._learn(block, thread, team, self._gather(block, thread, team, team.max() + 1))

    def release(self, mask: np.ndarray) -> np.ndarray:
        """For each block, a clock of all that the lanes in `mask` have done or know of."""
        block, thread = self._lanes(mask, 1)
        return compact(self._gather(block, thread, block, len(self._rows)))

    def acquire(self, mask: np.ndarray, clocks: np.ndarray) -> None:
        """The lanes in `mask` learn what their block's clock knows."""
        block, thread = self._lanes(mask, len(clocks))
        self._learn(block, thread, block, spread(clocks, (len(self._rows), self.threads)))

    def fence(self, mask: np.ndarray) -> None:
        """Orders the lanes in `mask` after every earlier fence of their block, but not after each other."""
        released = self.release(mask)
        self.acquire(mask, self._fenced)
        self._fenced = np.maximum(self._fenced, released)

    def _lanes(self, mask: np.ndarray, blocks: int) -> tuple[np.ndarray, ...]:
        shape = (max(blocks, len(mask), len(self._rows)), self.threads)
        self._rows = spread(self._rows, shape).copy()
        return np.nonzero(spread(mask, shape))

    def _gather(self, block: np.ndarray, thread: np.ndarray, team: np.ndarray, teams: int) -> np.ndarray:
        """One clock for each team, joining those of its lanes."""
        self.now += 1
        owners, rows, _ = self._pairs(block, thread, team)
        clocks = np.zeros((teams, self.threads), np.int32)
        present, starts = np.unique(owners, return_index=True)
        clocks[present] = np.maximum.reduceat(self._table[rows], starts)
        clocks[team, thread] = self.now
        return clocks

    def _learn(self, block: np.ndarray, thread: np.ndarray, team: np.ndarray, clocks: np.ndarray) -> None:
        owners, rows, pair = self._pairs(block, thread, team)
        self._rows[block, thread] = len(self._table) + pair
        table = np.concatenate([self._table, np.maximum(self._table[rows], clocks[owners])])
        used, renumbered = np.unique(self._rows, return_inverse=True)
        self._table, self._rows = table[used], renumbered.reshape(self._rows.shape)

    def _pairs(self, block: np.ndarray, thread: np.ndarray, team: np.ndarray) -> tuple[np.ndarray, ...]:
        """The distinct (team, row) pairs among some lanes, and which of them each lane has."""
        pairs, which = np.unique(team * len(self._table) + self._rows[block, thread], return_inverse=True)
        return *np.divmod(pairs, len(self._table)), which
