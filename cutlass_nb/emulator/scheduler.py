"""Runs one batch. Lanes that are at the same basic block form a group, and the earliest group goes first."""

import numpy as np

from cutlass_nb.emulator.batch import Batch, Instruction
from cutlass_nb.emulator.divergence import check_skipped_barriers
from cutlass_nb.emulator.flow import BasicBlock
from cutlass_nb.emulator.hazards import check_exit, check_sums, describe_waits
from cutlass_nb.emulator.lanes import NONE, compact, first
from cutlass_nb.emulator.memory import Fault
from cutlass_nb.emulator.register_sets import members, union
from cutlass_nb.emulator.rendezvous import COLLECTIVES, can_meet, meet
from cutlass_nb.errors import LaunchError

OVERHEAD_LANES = 4096  # calling NumPy at all takes about as long as adding this many lanes
_WARP_COLLECTIVES = (*COLLECTIVES, "elect.", "bar.warp.")
_TRIPS_PER_TURN = 64
_EVERY_REGISTER = -1
_LONGEST_TIMEOUT_BITS = 42  # in nanoseconds, over an hour


class Scheduler:
    def __init__(self, entry: BasicBlock, batch: Batch) -> None:
        self.batch = batch
        self.groups = {entry: batch.live}
        self.work = 0  # in additions of one lane, about a nanosecond each
        self.stuck = False  # the last turn changed nothing, so the next will not unless another batch does
        self.endless = False  # some lane is in a loop that it can never leave
        self._lanes = batch.shape[0] * batch.shape[1] + OVERHEAD_LANES
        self._clock = self._idle_turns = 0
        self._resting: set[BasicBlock] = set()
        self._state: dict[object, np.ndarray] = {}

    def take_turn(self) -> None:
        """Runs until every group has exited or given way, or for a good many trips of a loop."""
        resting, trips = set(self._resting), 0
        while trips < _TRIPS_PER_TURN and (runnable := [block for block in self.groups if block not in resting]):
            block = min(runnable, key=lambda block: block.rank)
            mask = self.groups.pop(block)
            try:
                admitted = self._admit(block, mask)
                if block in self.groups:
                    resting.add(block)
                if admitted is not None:
                    self._execute(block, admitted)
                    arrivals = self._branch(block, admitted)
                    resting = resting | arrivals if block.polls else resting - arrivals
                    trips += block.is_latch
                    self.endless |= block.endless
                if block in self.groups:
                    resting -= self._meet_others(block)
            except Fault as fault:
                where = self.batch.instruction.location
                raise LaunchError(
                    f"At {where}, {self.batch.describe(fault.lane)} {fault.deed}.{where.quoted()}"
                ) from None
        # Groups that gave way rest until all the others have had a go, however many turns that takes.
        cut_short = trips == _TRIPS_PER_TURN
        self.stuck = self._state_repeats() and (cut_short or not self._resting)
        self._resting = resting if cut_short else set()

    def whereabouts(self) -> str:
        """Where the unfinished threads are, for a message."""
        blocks = sorted(self.groups, key=lambda block: block.rank)
        return "".join(
            f"\n{self.batch.describe(first(self.groups[block]))} {_doing(block)} at{block.location.quoted()}"
            for block in blocks[:6]
        ) + describe_waits(self.batch)

    def _admit(self, block: BasicBlock, mask: np.ndarray) -> np.ndarray | None:
        """The lanes that may enter a block, if any. The rest stay in front of it."""
        batch = self.batch
        if not block.instructions or not (gate := block.instructions[0].gate):
            return mask
        if not self._activate(block.instructions[0], mask):
            return mask
        ready = gate(batch)
        if ready is batch.active or not (held := batch.active & ~ready).any():
            return mask
        self.groups[block] = compact(held)
        mask = compact(mask & ~held)
        return mask if mask.any() else None

    def _meet_others(self, block: BasicBlock) -> set[BasicBlock]:
        """Lets lanes that wait at a warp's collective meet members at other copies of it. Returns where they go."""
        here = block.instructions[0] if block.instructions else None
        blocks = [each for each in self.groups if here and each.instructions and can_meet(here, each.instructions[0])]
        arrivals: set[BasicBlock] = set()
        if len(blocks) < 2:
            return arrivals
        parties = {each: self.groups[each] for each in blocks}
        ready = meet(self.batch, [(each.instructions[0], mask) for each, mask in parties.items()])
        for each, mask in parties.items():
            if (passed := compact(mask & ready)).any():
                self._execute(each, passed, met=True)
                self.groups[each] = compact(self.groups[each] & ~passed)
                if not self.groups[each].any():
                    del self.groups[each]
                arrivals |= self._branch(each, passed)
        return arrivals

    def _activate(self, instruction: Instruction, mask: np.ndarray) -> bool:
        batch = self.batch
        batch.instruction, batch.active = instruction, mask
        if not instruction.guard:
            return True
        guard = instruction.guard(batch)
        if guard.all():
            return True
        batch.active, batch.preserved = compact(mask & guard), _EVERY_REGISTER
        return bool(batch.active.any())

    def _execute(self, block: BasicBlock, mask: np.ndarray, met: bool = False) -> None:
        """Runs a block. Lanes that have `met` others are past its first instruction, and so may those others be."""
        batch, registers = self.batch, self.batch.registers
        if profiler := batch.launch.profiler:
            profiler.enter(batch, block, mask)
        needed_elsewhere = _EVERY_REGISTER if met else union(other.live for other in self.groups)
        for instruction, dying in zip(block.instructions[met:], block.dying[met:], strict=True):
            batch.preserved = needed_elsewhere
            batch.instruction, batch.active = instruction, mask
            if instruction.target is None and (not instruction.guard or self._activate(instruction, mask)):
                if instruction.reads & batch.products.registers:
                    check_sums(batch)
                instruction.run(batch)
                if batch.taint:
                    batch.taint.follow(batch)
            for number in dying:
                if not (needed_elsewhere and needed_elsewhere >> number & 1):
                    registers.pop(number, None)
        self.work += block.cost * self._lanes

    def _branch(self, block: BasicBlock, mask: np.ndarray) -> set[BasicBlock]:
        """Sends lanes on from the end of a block, and returns where to."""
        batch = self.batch
        if not block.successors:
            check_exit(batch, mask)
            check_skipped_barriers(batch, mask)
            batch.live = compact(batch.live & ~mask)
            return set()
        ways = [mask]
        if block.condition:
            if batch.taint:
                batch.taint.check(block.instructions[-1], mask)
            taken = block.condition(batch)
            ways = [compact(mask & taken), compact(mask & ~taken)]
        arrivals = set()
        for successor, lanes in zip(block.successors, ways, strict=True):
            if lanes is mask or lanes.any():
                self.groups[successor] = compact(self.groups[successor] | lanes) if successor in self.groups else lanes
                arrivals.add(successor)
                if block.barriers != successor.barriers:
                    way = (block.instructions[-1].site, block.barriers & ~successor.barriers)
                    batch.departures[way] = batch.departures.get(way, NONE) | lanes
        return arrivals

    def _state_repeats(self) -> bool:
        batch = self.batch
        live = members(union(block.live for block in self.groups))
        state: dict[object, np.ndarray] = {
            number: batch.registers[number] for number in live if number in batch.registers
        }
        state.update(self.groups.items())
        state.update(memory=np.array(batch.launch.memory.changes), released=batch.barriers.released)
        before, self._state = self._state, state
        if state.keys() != before.keys() or any((state[key] != before[key]).any() for key in state):
            self._idle_turns = 0
            return False
        if batch.launch.clock == self._clock:
            return True
        # Threads only watch the clock, so hurry it on until any timeout would have passed.
        self._idle_turns += 1
        batch.launch.clock += 1 << min(self._idle_turns, _LONGEST_TIMEOUT_BITS)
        self._clock = batch.launch.clock
        return self._idle_turns > _LONGEST_TIMEOUT_BITS


def _doing(block: BasicBlock) -> str:
    in_warp = block.instructions and block.instructions[0].opcode.startswith(_WARP_COLLECTIVES)
    return "waits for the other lanes of its member mask" if in_warp else "is"
