"""Finds uses of an accumulator before the `wgmma.wait_group` that makes it valid, and a missing fence."""

import numpy as np

from cutlass_nb.emulator.checks.findings import Check
from cutlass_nb.emulator.checks.ordering import Ordering
from cutlass_nb.emulator.machine.batch import Batch
from cutlass_nb.emulator.machine.lanes import NONE, compact, first
from cutlass_nb.ptx.instruction import union
from cutlass_nb.ptx.locations import Location


class AccumulatorCheck(Check):
    """Reports a read of an accumulator that a `wgmma` may still be writing, and a `wgmma` with no fence before it.

    A read by `mov` is not reported, since compilers emit such copies and they are harmless.
    """

    opcodes = ("wgmma",)

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._ordering = batch.observer(Ordering)
        self._in_flight: dict[int, tuple[Location, np.ndarray]] = {}  # by set of registers: where and when issued
        self._fenced = NONE  # the lanes that have run a `wgmma.fence`
        self._registers = 0  # the union of those sets

    def executed(self) -> None:
        batch, instruction = self.batch, self.batch.instruction
        if instruction.name == "wgmma":
            if instruction.has("fence"):
                self._fenced = compact(self._fenced | batch.active)
            elif instruction.writes:
                if (unfenced := batch.active & ~self._fenced).any():
                    who = batch.describe(first(unfenced))
                    advice = "A wgmma.fence must come before the first, and after any other write to its registers."
                    self.report("undefined", f"Missing fence at {instruction.location}: {who} runs wgmma. {advice}")
                _, before = self._in_flight.get(instruction.writes, (None, 0))
                times = compact(np.where(batch.active, self._ordering.clocks.now, before))
                self._in_flight[instruction.writes] = instruction.location, times
            elif instruction.has("wait_group"):
                self._in_flight = {key: each for key, each in self._in_flight.items() if self._pending(each[1]).any()}
            self._registers = union(self._in_flight)
        elif instruction.reads & self._registers and instruction.name != "mov":
            for registers, (there, times) in self._in_flight.items():
                if instruction.reads & registers and (early := batch.active & self._pending(times)).any():
                    message = (
                        f"Missing wait at {instruction.location}: {batch.describe(first(early))} reads an accumulator, "
                        f"which the wgmma at {there} may still be writing. Run wgmma.commit_group and "
                        "wgmma.wait_group first."
                    )
                    self.report("missing wait", message, there)

    def _pending(self, times: np.ndarray) -> np.ndarray:
        """A [block, thread] mask of the lanes that have issued a given `wgmma` and not yet waited for it.

        `times` holds the logical time at which each lane issued it, or 0 if the lane did not.
        """
        return (times > 0) & (times >= self._ordering.groups["wgmma"].waited)
