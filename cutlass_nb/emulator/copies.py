"""Each thread's groups of asynchronous operations, which complete in the order in which they were committed."""

import numpy as np

from cutlass_nb.emulator.clocks import Clocks
from cutlass_nb.emulator.lanes import compact, value_at

MOST_GROUPS = 64  # that a wait can leave in flight


class CommitGroups:
    """A group is the time at which it was committed: it holds what its thread issued before then."""

    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._times: list[np.ndarray] = []  # newest first, each by lane; 0 where a lane has fewer groups

    def commit(self, mask: np.ndarray) -> None:
        shifted = [np.full((1, 1), self._clocks.tick()), *self._times]
        if not mask.all():
            unshifted = [*self._times, np.zeros((1, 1), int)]
            shifted = [compact(np.where(mask, new, old)) for new, old in zip(shifted, unshifted, strict=True)]
        self._times = shifted[:MOST_GROUPS]

    def wait(self, mask: np.ndarray, in_flight: int) -> None:
        """The lanes in `mask` see all but their newest `in_flight` groups complete."""
        if in_flight < len(self._times):
            self._clocks.finish_copies(mask, self._times[in_flight])
        while self._times and (self._times[-1] <= self._clocks.waited).all():
            self._times.pop()

    def newer_than(self, lane: tuple[int, int], time: int) -> int:
        """How many groups a lane has committed since `time`."""
        return sum(value_at(times, lane) > time for times in self._times)
