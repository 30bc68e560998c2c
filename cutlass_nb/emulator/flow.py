"""The control-flow graph: basic blocks in an order that brings diverged lanes back together, and live registers."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from cutlass_nb.emulator.batch import Instruction, Reader
from cutlass_nb.emulator.instructions.warp import whole_warp
from cutlass_nb.emulator.parser import Location
from cutlass_nb.emulator.register_sets import members, union

_ARITHMETIC = ("setp.", "mov.", "cvt.", "add.", "sub.", "mul.", "and.", "or.", "xor.", "not.", "shl.", "shr.", "selp.")


@dataclass(eq=False)
class BasicBlock:
    """Instructions that lanes run without a pause. They can be made to wait only before the first.

    Lanes go on to the last successor, or to the first where `condition` holds. With no successor, they exit.
    """

    location: Location
    instructions: Sequence[Instruction] = ()
    condition: Reader | None = None
    successors: list["BasicBlock"] = field(default_factory=list)
    rank: int = 0  # lower ranks run first
    cost: int = 4  # of scheduling it, and then of its instructions
    is_latch: bool = False  # an empty block at the end of a loop, where lanes gather for the next trip
    polls: bool = False  # a latch whose loop may be waiting for another thread
    endless: bool = False  # a latch whose loop no lane can leave, once it has made a trip
    live: int = 0  # the registers needed from its start
    barriers: int = 0  # a bit for the site of each barrier that can be reached from its start
    dying: list[list[int]] = field(default_factory=list)  # those that each instruction is the last to need


def build_graph(instructions: Sequence[Instruction]) -> BasicBlock:
    """Returns the block in which a kernel starts."""
    entry = _split(instructions)
    blocks = _order(entry, read_registers=union(instruction.reads for instruction in instructions))
    _find_live_registers(blocks)
    _find_barriers_ahead(blocks)
    return entry


def _split(instructions: Sequence[Instruction]) -> BasicBlock:
    end = len(instructions)
    starts = {0, end}
    for instruction in instructions:
        if instruction.target is not None:
            starts |= {instruction.target, instruction.site + 1}
    for start, stop in itertools.pairwise(sorted(starts)):
        converged = False  # warps that are whole stay so up to the next branch or gate of another kind
        for instruction in instructions[start:stop]:
            if instruction.gate and not (converged and instruction.gate is whole_warp):
                starts.add(instruction.site)
                converged = instruction.gate is whole_warp and not instruction.guard

    blocks = {start: BasicBlock(instructions[min(start, end - 1)].location) for start in starts}
    for start, stop in itertools.pairwise(sorted(starts)):
        block, last = blocks[start], instructions[stop - 1]
        block.instructions = instructions[start:stop]
        block.cost += sum(instruction.cost for instruction in block.instructions)
        if last.target is not None:
            block.condition = last.guard
            block.successors.append(blocks[last.target])
        if last.target is None or last.guard:
            block.successors.append(blocks[stop])
    return blocks[0]


def _reverse_postorder(entry: BasicBlock) -> list[BasicBlock]:
    finished, seen, path = [], {entry}, [(entry, iter(entry.successors))]
    while path:
        successors = path[-1][1]
        if successor := next((each for each in successors if each not in seen), None):
            seen.add(successor)
            path.append((successor, iter(successor.successors)))
        else:
            finished.append(path.pop()[0])
    return finished[::-1]


def _order(entry: BasicBlock, read_registers: int) -> list[BasicBlock]:
    """Ranks each block after those that lead to it, and whatever follows a loop after the whole loop."""
    blocks = _reverse_postorder(entry)
    position = {block: i for i, block in enumerate(blocks)}
    predecessors = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)

    loops: defaultdict[BasicBlock, list[int]] = defaultdict(list)  # the headers around each block, outermost first
    for header in list(blocks):
        tails = [block for block in predecessors[header] if position[block] >= position[header]]
        if not tails:
            continue
        body, unvisited = {header}, list(tails)
        while unvisited:
            if (block := unvisited.pop()) not in body and position[block] > position[header]:
                body.add(block)
                unvisited += predecessors[block]
        for block in body:
            loops[block].append(position[header])

        latch = BasicBlock(tails[-1].instructions[-1].location, successors=[header], is_latch=True)
        latch.polls = any(each.polls and each.writes & read_registers for block in body for each in block.instructions)
        if all(each in body for block in body - {header} for each in predecessors[block]):
            latch.endless = _is_endless(header, body, tails)
        for tail in tails:
            tail.successors = [latch if successor is header else successor for successor in tail.successors]
        loops[latch], position[latch] = loops[header], len(blocks)
        blocks.append(latch)

    blocks.sort(key=lambda block: (*loops[block], position[block]))
    for rank, block in enumerate(blocks):
        block.rank = -1 if _only_exits(block) else rank  # so that no barrier waits for lanes that are as good as gone
    return blocks


def _is_endless(header: BasicBlock, body: set[BasicBlock], tails: Sequence[BasicBlock]) -> bool:
    """Whether every trip tries every way out of a loop, and on conditions that the loop does not change."""
    written = union(instruction.writes for block in body for instruction in block.instructions)
    exits = [block for block in body if not body.issuperset(block.successors)]
    if any(_inputs_of_branch(block) & written for block in exits):
        return False
    for way_out in exits:
        reached, unvisited = {way_out}, [header]
        while unvisited:
            if (block := unvisited.pop()) in body and block not in reached:
                if block in tails:
                    return False
                reached.add(block)
                unvisited += block.successors
    return True


def _inputs_of_branch(block: BasicBlock) -> int:
    """The registers at the start of a block that settle where it goes; all of them, if more than registers do."""
    *rest, branch = block.instructions
    inputs = branch.reads
    for instruction in reversed(rest):
        if instruction.writes & inputs:
            if instruction.guard or instruction.polls or not instruction.opcode.startswith(_ARITHMETIC):
                return -1
            inputs = inputs & ~instruction.writes | instruction.reads
    return inputs


def _only_exits(block: BasicBlock) -> bool:
    only_jumps = all(instruction.target is not None for instruction in block.instructions)
    return only_jumps and not any(successor.successors for successor in block.successors)


def _find_barriers_ahead(blocks: Sequence[BasicBlock]) -> None:
    for block in blocks:
        block.barriers = union(1 << each.site for each in block.instructions if each.opcode.startswith("bar"))
    settled = False
    while not settled:
        settled = True
        for block in reversed(blocks):
            ahead = union(each.barriers for each in (block, *block.successors))
            settled &= ahead == block.barriers
            block.barriers = ahead


def _find_live_registers(blocks: Sequence[BasicBlock]) -> None:
    settled = False
    while not settled:
        settled = True
        for block in reversed(blocks):
            live = union(successor.live for successor in block.successors)
            block.dying = []
            for instruction in reversed(block.instructions):
                dying = 0 if instruction.target is not None else (instruction.reads | instruction.writes) & ~live
                block.dying.append(list(members(dying)))
                live = (live if instruction.guard else live & ~instruction.writes) | instruction.reads
            block.dying.reverse()
            settled &= live == block.live
            block.live = live
