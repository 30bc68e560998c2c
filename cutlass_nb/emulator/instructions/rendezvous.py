"""Completes shuffles, votes, matches and reductions whose members wait at different copies of the instruction."""

from collections.abc import Sequence

import numpy as np

from cutlass_nb.emulator.instructions.form import Form
from cutlass_nb.emulator.machine.batch import Batch, Reader, Writer
from cutlass_nb.emulator.machine.lanes import NONE, agreeing, ballot, compact
from cutlass_nb.ptx.instruction import Instruction
from cutlass_nb.ptx.operands import SINK, Operand, elements


def meet(batch: Batch, parties: Sequence[tuple[Instruction, np.ndarray]]) -> np.ndarray:
    """Runs several copies of a warp collective, such as a shuffle in each arm of a branch, as one instruction.

    `parties` has each copy with a mask of the lanes that wait at it. A lane takes part only if all the lanes in its
    member mask have come, with that same mask. Returns a mask of the lanes that took part.
    """
    joint, waiting = _JointForm(parties), NONE
    for _, lanes in parties:
        waiting = waiting | lanes
    members = joint.source(joint.operands[-1], "b32")(batch)
    present = agreeing(members, batch.threads) & ballot(waiting, batch.threads)
    ready = compact(waiting & (members & ballot(batch.live, batch.threads) & ~present == 0))
    if ready.any():
        batch.active, batch.preserved = ready, -1
        joint.decode().run(batch)
    return ready


class _JointForm(Form):
    """Decodes several copies of an instruction as one, in which each lane uses the operands of its own copy.

    Its `operands` are only indices into those of the copies.
    """

    def __init__(self, parties: Sequence[tuple[Instruction, np.ndarray]]) -> None:
        super().__init__(leader := parties[0][0], {})
        self._parties, self.operands = parties, ((0, 1), *range(1, len(leader.operands)))

    def source(self, operand: Operand, type: str) -> Reader:
        assert isinstance(operand, int)
        reads = [(Form(each, {}).source(each.operands[operand], type), lanes) for each, lanes in self._parties]

        def read(batch: Batch) -> np.ndarray:
            values = reads[0][0](batch)
            for own, lanes in reads[1:]:
                values = np.where(lanes, own(batch), values)
            return values

        return read

    def destination(self, operand: Operand, type: str) -> Writer:
        def write(batch: Batch, values: np.ndarray) -> None:
            ready = batch.active
            for instruction, lanes in self._parties:
                batch.active, own = ready & lanes, (*elements(instruction.operands[0]), SINK)[operand == 1]
                Form(instruction, {}).destination(own, type)(batch, values)
            batch.active = ready

        return write
