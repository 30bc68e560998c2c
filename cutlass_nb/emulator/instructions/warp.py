"""Instructions in which the lanes of a warp exchange values."""

import numpy as np

from cutlass_nb.emulator.batch import Action, Batch, Reader
from cutlass_nb.emulator.decoder import Form, Function, decodes
from cutlass_nb.emulator.lanes import ballot, first, spread, value_at
from cutlass_nb.emulator.memory import Fault
from cutlass_nb.emulator.special import lane_ids


def whole_warp(batch: Batch) -> np.ndarray:
    """The gate of an instruction that every lane of a warp must run together."""
    return _assembled(batch, np.uint32(0xFFFFFFFF))


def member_mask(form: Form, operand: str) -> Reader:
    """The operand that names the lanes taking part, among which each must count itself."""
    read = form.source(operand, "b32")

    def members(batch: Batch) -> np.ndarray:
        masks = read(batch)
        if (masks != 0xFFFFFFFF).any() and (strays := batch.active & (masks >> lane_ids(batch) & 1 == 0)).any():
            raise Fault(strays, f"is not in its own member mask, {value_at(masks, first(strays)):#010x}")
        return masks

    return members


def _assembled(batch: Batch, members: np.ndarray | np.uint32) -> np.ndarray:
    """The active lanes whose members have all either come or exited."""
    if batch.active is batch.live or not (absent := batch.live & ~batch.active).any():
        return batch.active
    return batch.active & (ballot(absent, batch.threads) & members == 0)


def _collective(form: Form) -> Reader:
    """Makes lanes wait for the members that the last operand names."""
    form.choice("sync")
    members = member_mask(form, form.operands[-1])
    form.instruction.gate = lambda batch: _assembled(batch, members(batch))
    form.instruction.cost = 4
    return members


# The lane to read from, given one's own, the operand, and the bits of a lane's number that name its segment.
_SHUFFLES: dict[str, Function] = {
    "up": lambda lane, b, segment: lane - b,
    "down": lambda lane, b, segment: lane + b,
    "bfly": lambda lane, b, segment: lane ^ b,
    "idx": lambda lane, b, segment: lane & segment | b & ~segment,
}


@decodes("shfl")
def _shuffle(form: Form) -> Action:
    _collective(form)
    mode, type = form.choice(*_SHUFFLES), form.type()
    result, _, in_range = form.operands[0].partition("|")
    write, write_in_range = form.destination(result, type), form.destination(in_range or "_", "pred")
    a, b, c = (form.source(operand, "s32") for operand in form.operands[1:4])

    def run(batch: Batch) -> None:
        lane, segment = lane_ids(batch), c(batch) >> 8 & 31
        bound = lane & segment | c(batch) & 31 & ~segment
        source = _SHUFFLES[mode](lane, b(batch) & 31, segment)
        valid = source >= bound if mode == "up" else source <= bound
        threads = batch.thread_ids + np.where(valid, source - lane, 0)
        values = spread(a(batch), (len(a(batch)), batch.threads))
        write(batch, np.take_along_axis(values, threads, axis=1))
        write_in_range(batch, valid)

    return run


_VOTES: dict[str, Function] = {
    "ballot": lambda ayes, voters: ayes,
    "all": lambda ayes, voters: ayes == voters,
    "any": lambda ayes, voters: ayes != 0,
    "uni": lambda ayes, voters: (ayes == voters) | (ayes == 0),
}


@decodes("vote")
def _vote(form: Form) -> Action:
    members, outcome = _collective(form), _VOTES[form.choice(*_VOTES)]
    write, votes = form.destination(form.operands[0], form.type()), form.source(form.operands[1], "pred")

    def run(batch: Batch) -> None:
        voters = ballot(batch.active, batch.threads) & members(batch)
        write(batch, outcome(ballot(votes(batch), batch.threads) & voters, voters))

    return run


@decodes("activemask")
def _active_mask(form: Form) -> Action:
    write = form.destination(form.operands[0], form.type())
    return lambda batch: write(batch, ballot(batch.active, batch.threads))
