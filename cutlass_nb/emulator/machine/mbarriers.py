"""The state of the mbarrier objects in a batch's shared memory."""

import numpy as np

from cutlass_nb.emulator.machine.lanes import NONE, ZERO, block_totals, compact
from cutlass_nb.emulator.machine.memory import forbid
from cutlass_nb.emulator.machine.observer import Channel, Observer

LARGEST_COUNT = 2**20 - 1


def require_count(mask: np.ndarray, counts: np.ndarray, what: str, least: int) -> None:
    """Faults unless the count of each lane in `mask` is at least `least`, and fits an mbarrier's 20 bits.

    `what` names it in the message, as "a byte count".
    """
    wrong = mask & ((counts < least) | (counts > LARGEST_COUNT))
    forbid(wrong, f"gives an mbarrier {what} of {{}}, but it must be {least} to {LARGEST_COUNT:,}", counts)


class Mbarrier:
    """The mbarrier at one offset of shared memory, in every block of a batch. Its counts have shape [block, 1].

    A phase ends when no arrivals and no bytes (PTX's tx-count) are pending. In each method, `mask` has the lanes that
    act.
    """

    def __init__(self, offset: int, threads: int, notify: Observer) -> None:
        self.channel, self._threads, self._notify = Channel("mbarrier", offset), threads, notify
        self.valid = self.waiting = NONE  # `waiting` has the lanes whose last test found their phase unfinished
        self.expected = self.pending = self.pending_bytes = self.phase = ZERO

    def initialise(self, mask: np.ndarray, counts: np.ndarray) -> None:
        require_count(mask, counts, "a count", least=1)
        blocks = mask.any(axis=1, keepdims=True)
        self.valid = compact(self.valid | blocks)
        self.expected = compact(np.where(blocks, (counts * mask).max(axis=1, keepdims=True), self.expected))
        self.pending = compact(np.where(blocks, self.expected, self.pending))
        self.pending_bytes, self.phase = compact(self.pending_bytes * ~blocks), compact(self.phase * ~blocks)

    def invalidate(self, mask: np.ndarray) -> None:
        self.valid = compact(self.valid & ~mask.any(axis=1, keepdims=True))

    def expect_bytes(self, mask: np.ndarray, counts: np.ndarray) -> None:
        """Adds each lane's count to the bytes that are pending. Negative counts are bytes that have been delivered."""
        self.pending_bytes = compact(self.pending_bytes + block_totals(counts * mask, self._threads))
        require_count(mask, self.pending_bytes, "a total pending byte count", least=-LARGEST_COUNT)
        self._advance()

    def arrive(self, mask: np.ndarray, counts: np.ndarray, drop: bool = False) -> None:
        """Takes each lane's count off the pending arrivals and, with `drop`, off those expected in later phases too."""
        total = block_totals(counts * mask, self._threads)
        problem = "makes one of {} arrivals at an mbarrier whose pending count is {}"
        advice = "Initialise it with the number of arrivals in a phase"
        forbid(mask & (total > self.pending), f"{problem}. {advice}", total, self.pending)
        self.pending = compact(self.pending - total)
        if drop:
            self.expected = compact(self.expected - total)
        self._advance()

    def test(self, mask: np.ndarray, parity: np.ndarray, acquire: bool) -> np.ndarray:
        """Whether the latest phase of that `parity` has ended, as `mbarrier.test_wait.parity` returns it to each lane.

        With `acquire`, the lanes in `mask` that find it ended are ordered after its arrivals.
        """
        over = (self.phase ^ parity) & 1 == 1
        self.waiting = compact(np.where(mask, ~over, self.waiting))
        if acquire and (passed := compact(mask & over)).any():
            self._notify.passed(self.channel, passed)
        return over

    def _advance(self) -> None:
        """Starts the next phase in the blocks where nothing is pending."""
        if (over := (self.pending == 0) & (self.pending_bytes == 0) & (self.expected > 0)).any():
            self.phase = compact(self.phase + over)
            self.pending = compact(np.where(over, self.expected, self.pending))
            self._notify.phase_ended(self.channel, over)
            self.waiting = compact(self.waiting & ~over)
