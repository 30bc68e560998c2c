"""The 16 barriers of each block, and `__syncwarp`: who waits at them, and who may go on."""

from dataclasses import dataclass

import numpy as np

from cutlass_nb.emulator.clocks import Clocks
from cutlass_nb.emulator.clusters import Cluster
from cutlass_nb.emulator.lanes import NONE, ballot, by_warp, compact, spread
from cutlass_nb.hardware import WARP_SIZE

BARRIERS = 16


@dataclass
class _Barrier:
    arrived: np.ndarray
    waiting: np.ndarray  # those of the arrived lanes that have stopped for the rest
    ayes: np.ndarray  # those that brought a true predicate
    expected: np.ndarray  # in each block; 0 stands for every thread that has not exited
    clock: np.ndarray


class Barriers:
    """A lane is `parked` from when it arrives to wait until it leaves, which it may once it is `released`.

    The barriers of a cluster are numbered straight through its blocks.
    """

    def __init__(self, clocks: Clocks, cluster: Cluster) -> None:
        self.parked = self.released = NONE
        self.ayes = self.voters = np.zeros((1, 1), np.int64)  # the tally of the last barrier that each lane passed
        self._clocks = clocks
        self._cluster = cluster
        self._threads = clocks.threads
        self._open: dict[int, _Barrier] = {}
        self._at_syncwarp = NONE
        self._members = np.zeros((1, 1), np.uint32)

    def arrive(self, number: int, mask: np.ndarray, expected: np.ndarray, votes: np.ndarray, wait: bool) -> None:
        zero = np.zeros((1, 1), np.int32)
        barrier = self._open.setdefault(number, _Barrier(NONE, NONE, NONE, zero, zero))
        barrier.arrived = barrier.arrived | mask
        barrier.ayes = barrier.ayes | mask & votes
        if expected.any() or self._cluster.size > 1:
            barrier.expected = np.maximum(barrier.expected, (expected * mask).max(axis=1, keepdims=True))
            barrier.clock = np.maximum(barrier.clock, self._clocks.release(mask))
        if wait:
            barrier.waiting = barrier.waiting | mask
            self.parked = self.parked | mask

    def settle(self, live: np.ndarray) -> None:
        """Releases the lanes of every barrier that is complete. Threads that have exited are not waited for."""
        for number, barrier in list(self._open.items()):
            complete = self._complete(barrier, live & self.users(number))
            if not complete.any():
                continue
            leaving = compact(barrier.waiting & complete)
            if (whole := complete & (barrier.expected == 0) & (self._cluster.size == 1)).any():
                self._clocks.sync_blocks(whole)
            if (counted := leaving & ~whole).any():
                self._clocks.acquire(counted, np.maximum(barrier.clock, self._cluster.departed[number // BARRIERS]))
            self.released = self.released | leaving
            self.ayes = compact(np.where(leaving, self._count(barrier.ayes), self.ayes))
            self.voters = compact(np.where(leaving, self._count(barrier.arrived), self.voters))
            self._open[number] = rest = _Barrier(*(compact(state * ~complete) for state in vars(barrier).values()))
            if not rest.arrived.any():
                del self._open[number]

    def sync_warps(self, mask: np.ndarray, members: np.ndarray, live: np.ndarray) -> None:
        """Lanes in `mask` arrive at a `__syncwarp`. Their `members` may well arrive at another."""
        self._members = compact(np.where(mask, members, self._members))
        self._at_syncwarp = self._at_syncwarp | mask
        self.parked = self.parked | mask
        absent = ballot(live & ~self._at_syncwarp, self._threads)
        leaving = compact(self._at_syncwarp & (self._members & absent == 0))
        if leaving.any():
            self._clocks.sync_warps(leaving, self._members)
            self._at_syncwarp = compact(self._at_syncwarp & ~leaving)
            self.released = self.released | leaving

    def leave(self, mask: np.ndarray) -> np.ndarray:
        """The lanes in `mask` that may go on, as they now must."""
        leaving = mask & self.released
        self.parked, self.released = compact(self.parked & ~leaving), compact(self.released & ~leaving)
        return leaving

    def users(self, number: int) -> np.ndarray:
        """The lanes of the block that has a barrier."""
        return self._cluster.ranks == number // BARRIERS

    def waiting_for_all(self, number: int) -> np.ndarray:
        """The lanes that wait at a barrier for the whole of their block."""
        barrier = self._open.get(number)
        return barrier.waiting & (barrier.expected == 0) if barrier else NONE

    def _complete(self, barrier: _Barrier, live: np.ndarray) -> np.ndarray:
        absent = live & ~barrier.arrived
        everyone = barrier.arrived.any(axis=1, keepdims=True) & ~absent.any(axis=1, keepdims=True)
        if not barrier.expected.any():
            return everyone
        # A thread count is met warp by warp, and a warp counts as 32 however few of its lanes are left.
        warps = by_warp(barrier.arrived, self._threads).any(axis=2) & ~by_warp(absent, self._threads).any(axis=2)
        enough = warps.sum(axis=1, keepdims=True) * WARP_SIZE >= barrier.expected
        return np.where(barrier.expected == 0, everyone, enough)

    def _count(self, mask: np.ndarray) -> np.ndarray:
        return spread(mask, (len(mask), self._threads)).sum(axis=1, keepdims=True)
