"""Counts how often each source line runs, and with how many lanes."""

from collections import Counter, defaultdict

import numpy as np

from cutlass_nb.emulator.machine.batch import Batch, BatchObserver, LaunchState
from cutlass_nb.emulator.machine.lanes import by_warp
from cutlass_nb.ptx.flow import BasicBlock
from cutlass_nb.ptx.locations import Location


class Tally:
    """A launch's counts, each under the name of its field in `LineProfile`. Its size does not grow with the launch."""

    def __init__(self, launch: LaunchState) -> None:
        self._counts: defaultdict[Location | BasicBlock, Counter[str]] = defaultdict(Counter)

    def add(self, batch: Batch, place: Location | BasicBlock, **counts: int | np.ndarray) -> None:
        """Adds the sums of arrays indexed [block, ...] to a line, or to each instruction of a basic block."""
        sums = {name: int(np.sum(each)) * (batch.shape[0] // np.shape(each)[0]) for name, each in counts.items()}
        self._counts[place].update(sums)

    def by_location(self) -> list[tuple[Location, Counter[str]]]:
        """The counts of every location that has any, in the order of the source."""
        totals: defaultdict[Location, Counter[str]] = defaultdict(Counter)
        for place, counts in self._counts.items():
            for location in [place] if isinstance(place, Location) else [each.location for each in place.instructions]:
                totals[location].update(counts)
        return sorted(totals.items(), key=lambda item: item[0])


class ExecutionCount(BatchObserver):
    """Counts the warps and the lanes that enter each basic block."""

    def entered(self, block: BasicBlock, lanes: np.ndarray) -> None:
        warps = by_warp(lanes, self.batch.threads)
        self.batch.launch.state(Tally).add(self.batch, block, executions=warps.max(axis=-1), lane_executions=warps)
