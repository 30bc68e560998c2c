"""Instructions in which the lanes of a warp exchange values."""

import numpy as np

from cutlass_nb.emulator.batch import Action, Batch, Reader, Writer
from cutlass_nb.emulator.decoder import Form, Function, decodes
from cutlass_nb.emulator.hazards import report_absent_lane
from cutlass_nb.emulator.lanes import ballot, by_warp, first, spread, value_at
from cutlass_nb.emulator.memory import POISON, Fault
from cutlass_nb.emulator.special import lane_ids
from cutlass_nb.emulator.types import DTYPES, pack
from cutlass_nb.hardware import WARP_SIZE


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


def _result_and_predicate(form: Form, type: str) -> tuple[Writer, Writer]:
    """The first operand, `d` or `d|p`."""
    result, _, predicate = form.operands[0].partition("|")
    return form.destination(result, type), form.destination(predicate or "_", "pred")


def _present(batch: Batch, members: Reader) -> np.ndarray:
    """For each lane, the mask of its members that have not exited."""
    return ballot(batch.active, batch.threads) & members(batch)


def _whole_warp_of(values: np.ndarray, threads: int) -> np.ndarray:
    """For each lane, the values of all 32 in its warp, as [block, thread, lane]."""
    return by_warp(values, threads).repeat(WARP_SIZE, axis=1)


# The lane to read from, given one's own, the operand, and the bits of a lane's number that name its segment.
_SHUFFLES: dict[str, Function] = {
    "up": lambda lane, b, segment: lane - b,
    "down": lambda lane, b, segment: lane + b,
    "bfly": lambda lane, b, segment: lane ^ b,
    "idx": lambda lane, b, segment: lane & segment | b & ~segment,
}


@decodes("shfl")
def _shuffle(form: Form) -> Action:
    members, mode, type = _collective(form), form.choice(*_SHUFFLES), form.type()
    write, write_in_range = _result_and_predicate(form, type)
    a, b, c = (form.source(operand, "s32") for operand in form.operands[1:4])

    def run(batch: Batch) -> None:
        lane, segment = lane_ids(batch), c(batch) >> 8 & 31
        bound = lane & segment | c(batch) & 31 & ~segment
        source = _SHUFFLES[mode](lane, b(batch) & 31, segment)
        valid = source >= bound if mode == "up" else source <= bound
        threads = np.arange(batch.threads) + np.where(valid, source - lane, 0)
        values = spread(a(batch), (len(a(batch)), batch.threads))
        values = np.take_along_axis(values, threads, axis=1)
        if batch.active.size > 1 or (members(batch) != 0xFFFFFFFF).any():
            absent = batch.active & (_present(batch, members) >> threads % WARP_SIZE & 1 == 0)
            if absent.any():
                report_absent_lane(batch, absent, threads)
                rubbish = np.frombuffer((batch.launch.trial_filling or bytes([POISON])) * 4, np.int32)[0]
                values = np.where(absent, rubbish, values)
        write(batch, values)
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
        voters = _present(batch, members)
        write(batch, outcome(ballot(votes(batch), batch.threads) & voters, voters))

    return run


@decodes("match")
def _match(form: Form) -> Action:
    members, unanimous = _collective(form), form.choice("any", "all") == "all"
    (write, write_agreed), read = _result_and_predicate(form, "b32"), form.source(form.operands[1], form.type())
    form.instruction.cost = WARP_SIZE

    def run(batch: Batch) -> None:
        present, same = _present(batch, members), _whole_warp_of(read(batch), batch.threads) == read(batch)[..., None]
        peers = pack(np.packbits(same, axis=-1, bitorder="little"), DTYPES["b32"]) & present
        write(batch, peers * (peers == present) if unanimous else peers)
        write_agreed(batch, peers == present)

    return run


REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@decodes("redux", types=("b32", "s32", "u32"))
def _reduce(form: Form) -> Action:
    members, name, type = _collective(form), form.choice(*REDUCTIONS), form.type()
    write, read = form.destination(form.operands[0], type), form.source(form.operands[1], type)
    limits, lanes = np.iinfo(DTYPES[type]), np.arange(WARP_SIZE, dtype=np.uint32)
    neutral = {"min": limits.max, "and": limits.max, "max": limits.min}.get(name, 0)
    form.instruction.cost = WARP_SIZE

    def run(batch: Batch) -> None:
        counted = _present(batch, members)[..., None] >> lanes & 1
        terms = np.where(counted, _whole_warp_of(read(batch), batch.threads), neutral)
        write(batch, REDUCTIONS[name].reduce(terms, axis=-1))

    return run


@decodes("elect")
def _elect(form: Form) -> Action:
    """The lowest member wins."""
    members, (write, write_elected) = _collective(form), _result_and_predicate(form, "u32")

    def run(batch: Batch) -> None:
        present = _present(batch, members)
        leader = np.bitwise_count(~present & present - 1)
        write(batch, leader)
        write_elected(batch, leader == lane_ids(batch))

    return run


@decodes("activemask")
def _active_mask(form: Form) -> Action:
    write = form.destination(form.operands[0], form.type())
    return lambda batch: write(batch, ballot(batch.active, batch.threads))
