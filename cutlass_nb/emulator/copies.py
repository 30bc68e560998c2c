"""Each thread's groups of asynchronous operations, which complete in the order in which they were committed."""

import numpy as np

from cutlass_nb.emulator.clocks import Clocks
from cutlass_nb.emulator.lanes import NONE, compact, value_at
from cutlass_nb.emulator.register_sets import union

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
            self._finish(mask, self._times[in_flight])
        while self._times and (self._times[-1] <= self.waited).all():
            self._times.pop()

    def newer_than(self, lane: tuple[int, int], time: int) -> int:
        """How many groups a lane has committed since `time`."""
        return sum(value_at(times, lane) > time for times in self._times)

    @property
    def waited(self) -> np.ndarray:
        """Each lane has seen its operations from before this time complete."""
        return self._clocks.waited

    def _finish(self, mask: np.ndarray, times: np.ndarray) -> None:
        self._clocks.finish_copies(mask, times)


class AgentGroups(CommitGroups):
    """Groups of bulk stores, or of products. `agents` has the one that works for each thread."""

    def __init__(self, clocks: Clocks, agents: np.ndarray) -> None:
        super().__init__(clocks)
        self.registers = 0  # those that work under way may be writing
        self.results: dict[int, tuple[int, np.ndarray]] = {}  # for each set of them, the site and each lane's time
        self._agents = agents
        self._issuers = NONE
        self._waited = np.zeros((1, 1), np.int64)

    def issue(self, mask: np.ndarray, registers: int = 0, site: int = 0) -> None:
        self._issuers = compact(self._issuers | mask)
        if registers:
            _, before = self.results.get(registers, (site, 0))
            self.results[registers] = site, compact(np.where(mask, self._clocks.now, before))
            self.registers |= registers

    @property
    def waited(self) -> np.ndarray:
        return self._waited

    def _finish(self, mask: np.ndarray, times: np.ndarray) -> None:
        if (learners := compact(mask & self._issuers & (times > self._waited))).any():
            self._clocks.finish(learners, self._agents, times)
        self._waited = compact(np.maximum(self._waited, times * mask))
        self.results = {key: each for key, each in self.results.items() if self.under_way(each[1]).any()}
        self.registers = union(self.results)

    def under_way(self, times: np.ndarray) -> np.ndarray:
        return (times > 0) & (times >= self._waited)
