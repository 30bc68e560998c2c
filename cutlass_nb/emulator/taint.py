"""Follows uninitialised values through registers, to catch uses that no choice of rubbish would show, as `x == 42`.

It errs towards silence: a value is forgotten at any instruction that might mask it or move it to another lane.
"""

from typing import TYPE_CHECKING

import numpy as np

from cutlass_nb.emulator.lanes import NONE
from cutlass_nb.emulator.memory import Fault
from cutlass_nb.emulator.parser import Register
from cutlass_nb.emulator.register_sets import members

if TYPE_CHECKING:
    from cutlass_nb.emulator.batch import Batch, Instruction

_ARITHMETIC = tuple(f"{name}." for name in ("mov", "cvt", "add", "sub", "mul", "mad", "fma", "neg", "abs", "setp"))
_OUTPUTS = ("st.global", "atom.global", "red.global")


class Taint:
    def __init__(self) -> None:
        self.loaded = NONE  # the lanes in which the running instruction has read unwritten memory
        self._lanes: dict[int, np.ndarray] = {}  # by register

    def follow(self, batch: "Batch") -> None:
        """Call it after each instruction, while the registers that it read still exist."""
        instruction, loaded, self.loaded = batch.instruction, self.loaded, NONE
        if not self._lanes and loaded is NONE:
            return
        if instruction.opcode.startswith(_OUTPUTS):
            self.check(instruction, batch.active)
        result = self._result(batch, loaded)
        for number in members(instruction.writes):
            if (lanes := np.where(batch.active, result, self._lanes.pop(number, NONE))).any():
                self._lanes[number] = lanes

    def check(self, instruction: "Instruction", mask: np.ndarray) -> None:
        if (lanes := mask & self._of(instruction.reads)).any():
            raise Fault(lanes, "uses an uninitialised value")

    def _result(self, batch: "Batch", loaded: np.ndarray) -> np.ndarray:
        instruction = batch.instruction
        opcode, statement = instruction.opcode, instruction.statement
        if any("," in operand for operand in statement.operands):  # a vector, of which a part may be sound
            return NONE
        if opcode.startswith("ld."):
            return loaded
        if opcode.startswith("selp."):
            a, b, choice = (statement.scope.get(name) for name in statement.operands[1:])
            if isinstance(choice, Register) and choice.number in batch.registers:
                first, second, either = (
                    self._of(1 << each.number if isinstance(each, Register) else 0) for each in (a, b, choice)
                )
                return either | np.where(batch.registers[choice.number], first, second)
        return self._of(instruction.reads) if opcode.startswith(_ARITHMETIC) else NONE

    def _of(self, registers: int) -> np.ndarray:
        lanes = NONE
        for number in members(registers):
            lanes = lanes | self._lanes.get(number, NONE)
        return lanes
