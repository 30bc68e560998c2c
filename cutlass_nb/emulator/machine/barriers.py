"""The 16 named barriers of each block, and `__syncwarp`: which lanes wait at them, and which may go on."""

from dataclasses import dataclass

import numpy as np

from cutlass_nb.emulator.machine.clusters import Cluster
from cutlass_nb.emulator.machine.lanes import NONE, ZERO, agreeing, ballot, block_totals, by_warp, compact
from cutlass_nb.emulator.machine.memory import forbid
from cutlass_nb.emulator.machine.observer import Channel, Observer
from cutlass_nb.hardware import WARP_SIZE

BARRIERS = 16


@dataclass
class _Barrier:
    """A barrier that some lanes have arrived at, but that is not yet complete."""

    arrived: np.ndarray
    waiting: np.ndarray  # those of the arrived lanes that have stopped for the rest
    true_votes: np.ndarray  # those that brought a true predicate to `bar.red`
    expected: np.ndarray  # each block's thread count; 0 stands for every thread that has not exited


class Barriers:
    """The state of the barriers in a batch of blocks. Barrier i of the block of cluster rank r has the number 16r + i.

    A lane is `parked` from when it arrives to wait until it leaves, which it may once it is `released`.
    """

    def __init__(self, cluster: Cluster, threads: int, notify: Observer) -> None:
        self.parked = self.released = NONE
        self.true_votes = self.voters = ZERO  # the tally of the last barrier that each lane passed
        self._cluster, self._threads, self._notify = cluster, threads, notify
        self._open: dict[int, _Barrier] = {}
        self._at_syncwarp = NONE
        self._members = np.zeros((1, 1), np.uint32)

    def arrive(self, number: int, mask: np.ndarray, expected: np.ndarray, votes: np.ndarray, wait: bool) -> None:
        """The lanes in `mask` arrive at barrier `number`, and stop there if `wait` is true, as for `bar.sync`.

        `expected` is the instruction's thread count, or 0 for the whole block. `votes` is each lane's predicate for
        `bar.red`.
        """
        barrier = self._open.setdefault(number, _Barrier(NONE, NONE, NONE, ZERO))
        if expected.any() or barrier.expected.any():
            self._check_count(barrier, mask, expected)
        barrier.arrived = barrier.arrived | mask
        barrier.true_votes = barrier.true_votes | mask & votes
        if expected.any() or self._cluster.size > 1:
            barrier.expected = np.maximum(barrier.expected, (expected * mask).max(axis=1, keepdims=True))
            self._notify.arriving(Channel("barrier", number), mask, True)
        if wait:
            barrier.waiting = barrier.waiting | mask
            self.parked = self.parked | mask

    def settle(self, live: np.ndarray) -> None:
        """Releases the lanes of every barrier that is complete.

        Only the `live` lanes, not yet exited, are waited for.
        """
        for number, barrier in list(self._open.items()):
            complete = self._complete(barrier, live & self.users(number))
            if not complete.any():
                continue
            leaving = compact(barrier.waiting & complete)
            if (whole := complete & (barrier.expected == 0) & (self._cluster.size == 1)).any():
                self._notify.blocks_synchronised(whole)
            if (counted := complete & ~whole).any():
                self._notify.phase_ended(Channel("barrier", number), counted)
            if (counted := leaving & counted).any():
                self._notify.passed(Channel("barrier", number), counted)
            self.released = self.released | leaving
            true_votes, voters = (block_totals(each, self._threads) for each in (barrier.true_votes, barrier.arrived))
            self.true_votes = compact(np.where(leaving, true_votes, self.true_votes))
            self.voters = compact(np.where(leaving, voters, self.voters))
            self._open[number] = rest = _Barrier(*(compact(state * ~complete) for state in vars(barrier).values()))
            if not rest.arrived.any():
                del self._open[number]

    def sync_warps(self, mask: np.ndarray, members: np.ndarray, live: np.ndarray) -> None:
        """The lanes in `mask` arrive at a `__syncwarp`, and are released once all their `live` members have arrived.

        `members` is each lane's 32-bit member mask. The members need not all be at the same `__syncwarp` in the source.
        """
        self._members = compact(np.where(mask, members, self._members))
        self._at_syncwarp = self._at_syncwarp | mask
        self.parked = self.parked | mask
        present = ballot(self._at_syncwarp, self._threads)
        if self._members.shape[1] > 1:  # a lane that waits with another mask is in another `__syncwarp`
            present = present & agreeing(self._members, self._threads)
        absent = ballot(live, self._threads) & ~present
        leaving = compact(self._at_syncwarp & (self._members & absent == 0))
        if leaving.any():
            self._notify.warps_synchronised(leaving, self._members)
            self._at_syncwarp = compact(self._at_syncwarp & ~leaving)
            self.released = self.released | leaving

    def leave(self, mask: np.ndarray) -> np.ndarray:
        """Lets those lanes in `mask` whose barrier is complete stop waiting, and returns them as a mask."""
        leaving = mask & self.released
        self.parked, self.released = compact(self.parked & ~leaving), compact(self.released & ~leaving)
        return leaving

    def users(self, number: int) -> np.ndarray:
        """A mask of the lanes that use barrier `number`: those of the block whose cluster rank is `number // 16`."""
        return self._cluster.ranks == number // BARRIERS

    def waiting_for_all(self, number: int) -> np.ndarray:
        """The lanes that wait at a barrier for their whole block, as at `__syncthreads`, with no thread count."""
        barrier = self._open.get(number)
        return barrier.waiting & (barrier.expected == 0) if barrier else NONE

    def _check_count(self, barrier: _Barrier, mask: np.ndarray, expected: np.ndarray) -> None:
        """Faults unless the thread count `expected` is a multiple of 32, and the same as earlier arrivals gave."""
        ragged = (expected < 0) | (expected % WARP_SIZE != 0)
        forbid(mask & ragged, "gives a barrier a thread count of {}, but it must be a multiple of 32", expected)
        everyone = self._threads // self._cluster.size
        own, theirs = (np.where(each == 0, everyone, each) for each in (expected, barrier.expected))
        theirs = np.where(barrier.arrived.any(axis=1, keepdims=True), theirs, (own * mask).max(axis=1, keepdims=True))
        forbid(
            mask & (own != theirs), "gives a barrier a thread count of {}, where other threads give it {}", own, theirs
        )

    def _complete(self, barrier: _Barrier, live: np.ndarray) -> np.ndarray:
        """A mask, of shape [block, 1], of the blocks in which a barrier has all the arrivals that it expects."""
        absent = live & ~barrier.arrived
        everyone = barrier.arrived.any(axis=1, keepdims=True) & ~absent.any(axis=1, keepdims=True)
        if not barrier.expected.any():
            return everyone
        # A thread count is met warp by warp, and a warp counts as 32 however few of its lanes are left.
        warps = by_warp(barrier.arrived, self._threads).any(axis=2) & ~by_warp(absent, self._threads).any(axis=2)
        enough = warps.sum(axis=1, keepdims=True) * WARP_SIZE >= barrier.expected
        return np.where(barrier.expected == 0, everyone, enough)
