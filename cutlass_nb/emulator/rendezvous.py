"""Shuffles, votes, matches and reductions whose members have come to different copies of the same instruction."""

from collections import ChainMap
from collections.abc import Sequence

import numpy as np

from cutlass_nb.emulator.batch import Batch, Instruction, Reader, Writer
from cutlass_nb.emulator.decoder import Form
from cutlass_nb.emulator.lanes import NONE, ballot, by_warp, compact
from cutlass_nb.emulator.parser import Statement
from cutlass_nb.emulator.placement import Placement

COLLECTIVES = ("shfl.", "vote.", "match.", "redux.")


def can_meet(one: Instruction, other: Instruction) -> bool:
    return one.opcode == other.opcode and one.opcode.startswith(COLLECTIVES) and not (one.guard or other.guard)


def meet(batch: Batch, parties: Sequence[tuple[Instruction, np.ndarray]]) -> np.ndarray:
    """Runs the instructions as one, for the lanes whose members have all come with the same mask. Returns those."""
    joint = _Joint(parties)
    waiting = NONE
    for _, lanes in parties:
        waiting = waiting | lanes
    members = joint.source(str(len(joint.operands) - 1), "b32")(batch)
    masks, here = by_warp(members, batch.threads), by_warp(waiting, batch.threads)
    agreeing = (masks[..., :, None] == masks[..., None, :]) & here[..., None, :]
    present = np.packbits(agreeing, axis=-1, bitorder="little").view(np.uint32).reshape(-1, batch.threads)
    ready = compact(waiting & (members & ballot(batch.live, batch.threads) & ~present == 0))
    if ready.any():
        batch.active, batch.preserved = ready, -1
        joint.decode().run(batch)
    return ready


class _Joint(Form):
    """An instruction whose operands are numbers, each of which stands for that operand of every lane's own."""

    def __init__(self, parties: Sequence[tuple[Instruction, np.ndarray]]) -> None:
        nowhere, leader = Placement([]), parties[0][0]
        self._parties = [(Form(each.site, each.statement, nowhere, 0), lanes) for each, lanes in parties]
        operands = [str(i) for i in range(len(leader.statement.operands))]
        if any("|" in form.operands[0] for form, _ in self._parties):
            operands[0] = "0|predicate"
        super().__init__(leader.site, Statement(None, leader.opcode, operands, ChainMap(), leader.location), nowhere, 0)

    def source(self, operand: str, type: str) -> Reader:
        reads = [(form.source(form.operands[int(operand)], type), lanes) for form, lanes in self._parties]

        def read(batch: Batch) -> np.ndarray:
            values = reads[0][0](batch)
            for own, lanes in reads[1:]:
                values = np.where(lanes, own(batch), values)
            return values

        return read

    def destination(self, operand: str, type: str) -> Writer:
        part = {"0": 0, "predicate": 2}.get(operand)
        writes = [
            (form.destination(form.operands[0].partition("|")[part] or "_", type), lanes)
            for form, lanes in self._parties
            if part is not None
        ]

        def write(batch: Batch, values: np.ndarray) -> None:
            ready = batch.active
            for own, lanes in writes:
                batch.active = ready & lanes
                own(batch, values)
            batch.active = ready

        return write
