"""Counts how often each source line runs, and with how many lanes."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from cutlass_nb.emulator.machine.batch import Batch, BatchObserver, LaunchState
from cutlass_nb.emulator.machine.lanes import by_warp
from cutlass_nb.ptx.flow import BasicBlock
from cutlass_nb.ptx.instruction import Instruction
from cutlass_nb.ptx.locations import Location


class Tally:
    """A launch's counts, each under the name of its field in `LineProfile`. Its size does not grow with the launch."""

    def __init__(self, launch: LaunchState) -> None:
        self.counts: defaultdict[Instruction | BasicBlock, Counter[str]] = defaultdict(Counter)

    def add(self, batch: Batch, place: Instruction | BasicBlock, **counts: Any) -> None:
        """Adds the sums of arrays indexed [block, ...] to an instruction, or to each instruction of a basic block."""
        totals = self.counts[place]
        for name, each in counts.items():
            totals[name] += int(each.sum()) * (batch.shape[0] // len(each))

    def by_location(self) -> list[tuple[Location, Counter[str]]]:
        """The totals for each location. One that is called from several lines appears once for each."""
        totals: defaultdict[tuple[Location, object], Counter[str]] = defaultdict(Counter)
        for place, counts in self.counts.items():
            for instruction in place.instructions if isinstance(place, BasicBlock) else [place]:
                totals[instruction.location, instruction.location.callers].update(counts)
        return [(location, counts) for (location, _), counts in totals.items()]


class ExecutionCount(BatchObserver):
    """Counts the warps and the lanes that enter each basic block."""

    def entered(self, block: BasicBlock, lanes: np.ndarray) -> None:
        warps = by_warp(lanes, self.batch.threads)
        self.batch.launch.state(Tally).add(self.batch, block, executions=warps.max(axis=-1), lane_executions=warps)
