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
    """A launch's running counts for each instruction or basic block, named like the fields of `LineProfile`."""

    def __init__(self, launch: LaunchState) -> None:
        self.counts: defaultdict[Instruction | BasicBlock, Counter[str]] = defaultdict(Counter)

    def add(self, batch: Batch, place: Instruction | BasicBlock, **counts: Any) -> None:
        """Adds to the counts of an instruction, or of every instruction in a basic block.

        Each keyword names a count, and its value is an array indexed [block, ...] to be summed. If that has one row,
        the row stands for every block of the `batch`.
        """
        totals = self.counts[place]
        for name, each in counts.items():
            totals[name] += int(each.sum()) * (batch.shape[0] // len(each))

    def by_location(self) -> list[tuple[Location, Counter[str]]]:
        """The total counts of each source line. A line that is called from several others appears once for each."""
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
