"""Follows uninitialised values through registers, to catch uses such as `x == 42` that no fill pattern would reveal.

It errs towards silence: a value is forgotten at any instruction that might mask it or move it to another lane.
"""

import numpy as np

from cutlass_nb.emulator.checks.shared_races import SharedRaceCheck
from cutlass_nb.emulator.machine.batch import Batch, BatchObserver
from cutlass_nb.emulator.machine.lanes import NONE
from cutlass_nb.emulator.machine.memory import MemoryAccess, forbid
from cutlass_nb.ptx.flow import BasicBlock
from cutlass_nb.ptx.instruction import members, registers_in
from cutlass_nb.ptx.operands import Register

_ARITHMETIC = ("mov", "cvt", "add", "sub", "mul", "mad", "fma", "neg", "abs", "setp", "not")
_OUTPUTS = ("st.global", "atom.global", "red.global")


class Taint(BatchObserver):
    """Faults when an uninitialised value decides a branch or reaches global memory.

    It observes only the reruns by which `trials.py` decides whether a read of unwritten memory affects the results.
    """

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._fresh = NONE  # the lanes in which the running instruction has read unwritten memory
        self._lanes: dict[int, np.ndarray] = {}  # the tainted ones, by register

    def loading(self, access: MemoryAccess) -> None:
        if access.region.space == "shared" and self.batch.instruction.name == "ld":
            unwritten = self.batch.observer(SharedRaceCheck).shadow.unwritten(access)
            self._fresh = unwritten if unwritten.any() else NONE

    def undefined(self, lanes: np.ndarray, title: str, problem: str) -> None:
        if self.batch.instruction.name != "shfl":  # reductions add up such values in lanes that they then ignore
            self._fresh = lanes

    def executed(self) -> None:
        instruction, fresh, self._fresh = self.batch.instruction, self._fresh, NONE
        if not self._lanes and fresh is NONE:
            return
        if instruction.opcode.startswith(_OUTPUTS):
            self._require_clean(instruction.reads, self.batch.active)
        result = self._result(fresh)
        for number in members(instruction.writes):
            if (lanes := np.where(self.batch.active, result, self._lanes.pop(number, NONE))).any():
                self._lanes[number] = lanes

    def branched(self, block: BasicBlock, successor: BasicBlock, lanes: np.ndarray) -> None:
        if len(block.successors) == 2:
            self._require_clean(block.instructions[-1].reads, lanes)

    def _require_clean(self, registers: int, mask: np.ndarray) -> None:
        forbid(mask & self._tainted(registers), "uses an uninitialised value")

    def _result(self, fresh: np.ndarray) -> np.ndarray:
        """A mask of the lanes in which the current instruction's result depends on an uninitialised value.

        `fresh` has the lanes in which the instruction has itself just loaded or produced one.
        """
        instruction, registers = self.batch.instruction, self.batch.registers
        if any(isinstance(each, tuple) and len(each) > 1 for each in instruction.operands):  # a part may be clean
            return NONE
        if instruction.name == "selp" and isinstance(choice := instruction.operands[3], Register):
            first, second, either = (self._tainted(registers_in(each)) for each in instruction.operands[1:])
            return either | np.where(registers.get(choice.number, NONE), first, second)
        return self._tainted(instruction.reads) if instruction.name in _ARITHMETIC else fresh

    def _tainted(self, registers: int) -> np.ndarray:
        """A mask of the lanes in which any of `registers` holds a value that depends on an uninitialised one.

        `registers` is a bit set: bit n stands for register n.
        """
        lanes = NONE
        for number in members(registers):
            lanes = lanes | self._lanes.get(number, NONE)
        return lanes
