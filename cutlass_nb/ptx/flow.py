"""The control-flow graph of a kernel: basic blocks, ranked so that diverged lanes reconverge, and live registers."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from cutlass_nb.ptx.instruction import Instruction, members, union
from cutlass_nb.ptx.locations import Location

Node = TypeVar("Node")

_ARITHMETIC = ("setp", "mov", "cvt", "add", "sub", "mul", "and", "or", "xor", "not", "shl", "shr", "selp")


@dataclass(eq=False)
class BasicBlock:
    """A run of instructions that lanes execute without a pause: they can be made to wait only before the first.

    With two successors, lanes go to the first if the guard of the last instruction holds. With none, they exit.
    """

    location: Location
    instructions: Sequence[Instruction] = ()
    successors: list["BasicBlock"] = field(default_factory=list)
    rank: int = 0  # lower ranks run first
    is_latch: bool = False  # an empty block at the end of a loop, where lanes gather for the next trip
    polls: bool = False  # a latch whose loop may be waiting for another thread
    endless: bool = False  # a latch whose loop no lane can leave, once it has made a trip
    live: int = 0  # the bit set of the registers that are live at its start
    barriers: int = 0  # a bit for the instruction index of each barrier that can be reached from its start
    dying: list[list[int]] = field(default_factory=list)  # the registers that each instruction is the last to use


def build_graph(instructions: Sequence[Instruction], waits: Mapping[int, bool]) -> BasicBlock:
    """Builds a kernel's control-flow graph, and returns its entry block.

    `waits` is keyed by the index of each instruction at which lanes may have to wait, such as a barrier; each starts a
    block. The value is true if lanes wait there only for the rest of their warp, in which case a series of such
    instructions can share a block.
    """
    entry = _split(instructions, waits)
    blocks = _order(entry, read_registers=union(instruction.reads for instruction in instructions))
    _look_ahead(blocks)
    return entry


def reachable(
    start: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]], within: Container[Node] | None = None
) -> list[Node]:
    """The nodes that can be reached from those in `start`, themselves included, in breadth-first order.

    If `within` is given, only its nodes are visited.
    """
    found, queue = dict[Node, None](), list(start)
    for node in queue:
        if node not in found and (within is None or node in within):
            found[node] = None
            queue += neighbours(node)
    return list(found)


def _split(instructions: Sequence[Instruction], waits: Mapping[int, bool]) -> BasicBlock:
    """Cuts the instructions into basic blocks, connects these, and returns the entry block.

    A block starts at each branch target, after each branch, and at each index in `waits`, where lanes may have to wait.
    Its value is true if they wait only for their own warp; a series of such waits shares one block.
    """
    end = len(instructions)
    starts = {0, end}
    for instruction in instructions:
        if instruction.target is not None:
            starts |= {instruction.target, instruction.site + 1}
    for start, stop in itertools.pairwise(sorted(starts)):
        converged = False  # warps that are whole stay so up to the next branch, or wait of another kind
        for instruction in instructions[start:stop]:
            if instruction.site in waits and not (converged and waits[instruction.site]):
                starts.add(instruction.site)
                converged = waits[instruction.site] and not instruction.guard

    blocks = {start: BasicBlock(instructions[min(start, end - 1)].location) for start in starts}
    for start, stop in itertools.pairwise(sorted(starts)):
        block, last = blocks[start], instructions[stop - 1]
        block.instructions = instructions[start:stop]
        if last.target is not None:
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
    """Sets the `rank` of each basic block that `entry` reaches, and returns the blocks in execution order.

    A block ranks after its predecessors, and a loop's exits after its body, so running the lowest rank first makes
    diverged lanes reconverge. A block that only exits gets -1. Each loop gains a latch: an empty block that all its
    back edges go through.

    `read_registers` has a bit for each register that the kernel reads. A loop is marked as polling, that is, as perhaps
    waiting for another thread, if an atomic, a volatile load or the like in it writes one of those.
    """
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
        later = set(blocks[position[header] + 1 :])
        body = {header, *reachable(tails, predecessors.__getitem__, within=later)}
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
    """Whether a lane that completes one iteration of a loop can never leave it.

    That is so if every iteration passes every exit, and the loop changes nothing that the exits' conditions depend on.
    `header` is the loop's first block, and `tails` are those that jump back to it.
    """
    written = union(instruction.writes for block in body for instruction in block.instructions)
    exits = [block for block in body if not body.issuperset(block.successors)]
    if any(_inputs_of_branch(block) & written for block in exits):
        return False
    detours = (reachable([header], lambda block: block.successors, within=body - {way_out}) for way_out in exits)
    return all(set(tails).isdisjoint(blocks) for blocks in detours)


def _inputs_of_branch(block: BasicBlock) -> int:
    """The bit set of the registers whose values on entry to a block decide the branch at its end.

    It is -1, every register, if the condition comes from anything but plain arithmetic, such as a load.
    """
    *rest, branch = block.instructions
    inputs = branch.reads
    for instruction in reversed(rest):
        if instruction.writes & inputs:
            if instruction.guard or instruction.polls or instruction.name not in _ARITHMETIC:
                return -1
            inputs = inputs & ~instruction.writes | instruction.reads
    return inputs


def _only_exits(block: BasicBlock) -> bool:
    """Whether lanes that enter a block do nothing more before they exit."""
    only_jumps = all(instruction.target is not None for instruction in block.instructions)
    return only_jumps and not any(successor.successors for successor in block.successors)


def _look_ahead(blocks: Sequence[BasicBlock]) -> None:
    """Finds, for each block, the live registers, the last uses of registers, and the barriers that it can reach.

    This is a backward data-flow analysis. It sets the blocks' `live`, `dying` and `barriers`.
    """
    settled = False
    while not settled:
        settled = True
        for block in reversed(blocks):
            live, barriers = union(each.live for each in block.successors), union(s.barriers for s in block.successors)
            block.dying = []
            for instruction in reversed(block.instructions):
                dying = 0 if instruction.target is not None else (instruction.reads | instruction.writes) & ~live
                block.dying.append(list(members(dying)))
                live = (live if instruction.guard else live & ~instruction.writes) | instruction.reads
                barriers |= instruction.name.startswith("bar") << instruction.site
            block.dying.reverse()
            settled &= (live, barriers) == (block.live, block.barriers)
            block.live, block.barriers = live, barriers
