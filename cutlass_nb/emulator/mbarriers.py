"""The mbarrier objects in the shared memory of a batch. Each part of their state is a column, by block."""

import numpy as np

from cutlass_nb.emulator.clocks import Clocks
from cutlass_nb.emulator.lanes import NONE, compact, first, spread, value_at
from cutlass_nb.emulator.memory import Fault

LARGEST_COUNT = 2**20 - 1
_ZERO = np.zeros((1, 1), np.int32)


class Mbarrier:
    """The barrier at one address, in every block. A phase ends when no arrivals and no bytes are pending."""

    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self.valid = self.waiting = NONE  # `waiting` has the lanes whose last look found their phase unfinished
        self.expected = self.pending = self.pending_bytes = self.phase = _ZERO
        self._gathered = self._published = _ZERO  # clocks of all the arrivals, and of those in finished phases

    def initialise(self, mask: np.ndarray, counts: np.ndarray) -> None:
        if (wrong := mask & ((counts < 1) | (counts > LARGEST_COUNT))).any():
            count = value_at(counts, first(wrong))
            raise Fault(wrong, f"gives an mbarrier a count of {count}, but it must be 1 to {LARGEST_COUNT:,}")
        blocks = mask.any(axis=1, keepdims=True)
        self.valid = compact(self.valid | blocks)
        self.expected = compact(np.where(blocks, (counts * mask).max(axis=1, keepdims=True), self.expected))
        self.pending = compact(np.where(blocks, self.expected, self.pending))
        self.pending_bytes, self.phase = compact(self.pending_bytes * ~blocks), compact(self.phase * ~blocks)

    def invalidate(self, mask: np.ndarray) -> None:
        self.valid = compact(self.valid & ~mask.any(axis=1, keepdims=True))

    def expect_bytes(self, mask: np.ndarray, counts: np.ndarray) -> None:
        """Negative `counts` are bytes that have been delivered."""
        self.pending_bytes = compact(self.pending_bytes + self._total(mask, counts))
        self._advance()

    def include(self, clock: np.ndarray) -> None:
        """Whoever sees the current phase end will know what `clock` does."""
        self._gathered = np.maximum(self._gathered, clock)

    def arrive(self, mask: np.ndarray, counts: np.ndarray, drop: bool = False) -> None:
        total = self._total(mask, counts)
        if (excess := mask & (total > self.pending)).any():
            arrivals, pending = (value_at(each, first(excess)) for each in (total, self.pending))
            raise Fault(
                excess,
                f"makes one of {arrivals} arrivals at an mbarrier whose pending count is {pending}. "
                "Initialise it with the number of arrivals in a phase",
            )
        self.pending = compact(self.pending - total)
        if drop:
            self.expected = compact(self.expected - total)
        self._advance()

    def test(self, mask: np.ndarray, parity: np.ndarray, acquire: bool) -> np.ndarray:
        """Whether the latest phase of that parity is over."""
        over = (self.phase ^ parity) & 1 == 1
        self.waiting = compact(np.where(mask, ~over, self.waiting))
        if acquire and (passed := compact(mask & over)).any():
            self._clocks.acquire(passed, self._published)
        return over

    def _advance(self) -> None:
        if (over := (self.pending == 0) & (self.pending_bytes == 0) & (self.expected > 0)).any():
            self.phase = compact(self.phase + over)
            self.pending = compact(np.where(over, self.expected, self.pending))
            self._published = compact(np.where(over, self._gathered, self._published))
            self.waiting = compact(self.waiting & ~over)

    def _total(self, mask: np.ndarray, counts: np.ndarray) -> np.ndarray:
        counts = counts * mask
        return spread(counts, (len(counts), self._clocks.threads)).sum(axis=1, keepdims=True)
