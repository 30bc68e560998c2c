"""What the blocks of a cluster have in common: a barrier, and a way into each other's shared memory.

A cluster takes one row of a batch, with its blocks' lanes side by side and their shared memories end to end. So the
clocks and the race check see it as one large block.
"""

import numpy as np

from cutlass_nb.emulator.clocks import Clocks
from cutlass_nb.emulator.lanes import compact, first, value_at
from cutlass_nb.emulator.memory import Fault

RANK_SHIFT = 24  # above this bit, a shared address has 0 for the thread's own block, or else 1 + the rank of a block
STAY = ". Synchronise the cluster before any of its blocks ends"
_ZERO = np.zeros((1, 1), np.int32)


class Cluster:
    def __init__(self, clocks: Clocks, size: int, stride: int) -> None:
        self.size = size
        self.stride = stride  # from one block's shared memory to the next
        self.ranks = compact(np.arange(clocks.threads)[None] // (clocks.threads // size))
        self.departed = [_ZERO] * size  # for each block, a clock of its threads that have exited
        self._clocks = clocks
        self._arrivals = self._waits = _ZERO  # how many each lane has made
        self._gathered: dict[int, np.ndarray] = {}  # the clocks of the barrier's latest phases
        self._visits: dict[tuple[int, int], np.ndarray] = {}  # by rank and site, when each lane last reached in

    def rank_of(self, addresses: np.ndarray) -> np.ndarray:
        named = addresses >> RANK_SHIFT
        return np.where(named > 0, named - 1, self.ranks)

    def resolve(self, addresses: np.ndarray, mask: np.ndarray, live: np.ndarray, site: int | None) -> np.ndarray:
        """Shared addresses as offsets into the cluster's memory. Given a `site`, the owner must stay for the access."""
        named = addresses >> RANK_SHIFT
        mapped = (named > 0) & (named <= self.size)
        if (beyond := mask & (named == self.size + 1)).any():
            raise Fault(beyond, f"accesses a block whose rank is out of bounds: its cluster has only {self.size}")
        if self.size == 1:
            return addresses - (mapped << RANK_SHIFT) if mapped.any() else addresses
        ranks, within = np.where(mapped, named - 1, self.ranks), addresses - (named * mapped << RANK_SHIFT)
        if (outside := mask & ((within < 0) | (within >= self.stride))).any():
            raise Fault(
                outside, f"accesses byte {value_at(within, first(outside))} of shared memory, which is out of bounds"
            )
        for rank in range(self.size) if mapped.any() else ():
            if (visitors := mask & (ranks == rank) & (self.ranks != rank)).any():
                if (late := visitors & ~self._running(rank, live)).any():
                    raise Fault(late, f"accesses the shared memory of the block of rank {rank}, which has exited{STAY}")
                if site is not None:
                    before = self._visits.get((rank, site), _ZERO)
                    self._visits[rank, site] = compact(np.where(visitors, self._clocks.now, before))
        return ranks * self.stride + within

    def arrive(self, mask: np.ndarray, ordered: bool) -> None:
        """A relaxed arrival passes on only what a fence has released."""
        if (again := mask & (self._arrivals > self._waits)).any():
            raise Fault(again, "arrives at the cluster's barrier twice. Put a barrier.cluster.wait between the two")
        for phase in np.unique(np.where(mask, self._arrivals, -1)).tolist():
            if phase >= 0:
                clock = self._clocks.release(mask & (self._arrivals == phase)) if ordered else self._clocks.fenced
                self._gathered[phase % 2] = np.maximum(self._gathered.get(phase % 2, _ZERO), clock)
        self._arrivals = compact(self._arrivals + mask)
        self._visits = {key: times * ~mask for key, times in self._visits.items() if (times * ~mask).any()}

    def wait(self, mask: np.ndarray, live: np.ndarray) -> np.ndarray:
        """The lanes in `mask` that may go on, as they now must. Threads that have exited are not waited for."""
        everyone = np.where(live, self._arrivals, np.iinfo(np.int32).max).min(axis=1, keepdims=True)
        passing = compact(mask & (everyone > self._waits))
        for parity, clock in self._gathered.items():
            if (lanes := passing & (self._waits % 2 == parity)).any():
                for departed in self.departed:
                    clock = np.maximum(clock, departed)
                self._clocks.acquire(lanes, clock)
        self._waits = compact(self._waits + passing)
        return passing

    def exit(self, mask: np.ndarray, live: np.ndarray) -> tuple[tuple[int, int], int, int] | None:
        """If a block ends before it knows another's access to its memory to be over: that lane, the rank, the site."""
        for rank in range(self.size):
            if (leaving := mask & (self.ranks == rank)).any():
                self.departed[rank] = np.maximum(self.departed[rank], self._clocks.release(leaving))
        for (rank, site), times in self._visits.items():
            unseen = (times > 0) & (times >= self.departed[rank][:, : self._clocks.threads])
            if (unseen := unseen & ~self._running(rank, live & ~mask)).any():
                return first(unseen), rank, site
        return None

    def _running(self, rank: int, live: np.ndarray) -> np.ndarray:
        return (live & (self.ranks == rank)).any(axis=1, keepdims=True)
