"""The groups that `commit_group` makes of each thread's asynchronous operations, and what `wait_group` completes."""

import numpy as np

from cutlass_nb.emulator.checks.clocks import Clocks
from cutlass_nb.emulator.machine.lanes import NONE, compact, value_at
from cutlass_nb.emulator.machine.observer import MOST_GROUPS


class CommitGroups:
    """The `cp.async` groups of every lane. A group is kept as the time of its commit: it has all issued before then."""

    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._times: list[np.ndarray] = []  # newest first, each by lane; 0 where a lane has fewer groups
        self._issuers = NONE

    def issue(self, mask: np.ndarray) -> None:
        """Notes that the lanes in `mask` have work of their own to wait for."""
        self._issuers = compact(self._issuers | mask)

    def commit(self, mask: np.ndarray) -> None:
        """The lanes in `mask` close a group."""
        shifted = [np.full((1, 1), self._clocks.tick()), *self._times]
        if not mask.all():
            unshifted = [*self._times, np.zeros((1, 1), int)]
            shifted = [compact(np.where(mask, new, old)) for new, old in zip(shifted, unshifted, strict=True)]
        self._times = shifted[:MOST_GROUPS]

    def wait(self, mask: np.ndarray, in_flight: int) -> None:
        """The lanes in `mask` see all but their newest `in_flight` groups complete."""
        if in_flight < len(self._times):
            self._finish(mask, self._times[in_flight])
        while self._times and (self._times[-1] <= self.waited).all():
            self._times.pop()

    def newer_than(self, lane: tuple[int, int], time: int) -> int:
        """How many groups a lane has committed since `time`."""
        return sum(value_at(times, lane) > time for times in self._times)

    @property
    def waited(self) -> np.ndarray:
        """For each lane, the time before which it knows all its operations to be complete."""
        return self._clocks.waited

    def _finish(self, mask: np.ndarray, times: np.ndarray) -> None:
        self._clocks.finish_copies(mask, times)


class AgentGroups(CommitGroups):
    """Groups of bulk stores, or of `wgmma`.

    `agents` has, for each thread, the entry of the clocks that does its work.
    """

    def __init__(self, clocks: Clocks, agents: np.ndarray) -> None:
        super().__init__(clocks)
        self._agents = agents
        self._waited = np.zeros((1, 1), np.int64)

    @property
    def waited(self) -> np.ndarray:
        return self._waited

    def _finish(self, mask: np.ndarray, times: np.ndarray) -> None:
        if (learners := compact(mask & self._issuers & (times > self._waited))).any():
            self._clocks.finish(learners, self._agents, times)
        self._waited = compact(np.maximum(self._waited, times * mask))
