"""The loads and stores that ptxas makes of the PTX's: merged into vectors, narrowed, or dropped as repeats."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cutlass_nb.emulator.alignment import UNKNOWN, Alignments, LowBits
from cutlass_nb.emulator.batch import Instruction
from cutlass_nb.emulator.memory import WIDEST_ACCESS
from cutlass_nb.emulator.parser import Register, Statement
from cutlass_nb.emulator.placement import Placement
from cutlass_nb.emulator.register_sets import members, union
from cutlass_nb.emulator.types import DTYPES, integer

WORD = 4
_TRANSFER = re.compile(r"(ld|st)(?:\.(shared|global|local|const|param))?\S*?(?:\.v([24]))?\.([a-z]\d+)")
_ADDRESS = re.compile(r"\[([^+-]*)\+?(.*)\]")


class Piece(NamedTuple):
    """An access of `width` bytes, `shift` bytes from the address in the PTX."""

    shift: int
    width: int


class _Transfer(NamedTuple):
    site: int
    is_load: bool
    space: str | None
    base: object
    offset: int
    width: int
    base_bits: LowBits
    needed: frozenset[int]  # the offsets of the words that matter


def plan_accesses(
    statements: Sequence[Statement], instructions: Sequence[Instruction], placement: Placement
) -> dict[int, list[Piece]]:
    """What each plain load and store becomes, by site. A merged access belongs to the first of its parts."""
    alignments = Alignments(statements, instructions, placement)
    read = union(instruction.reads for instruction in instructions)
    transfers = {
        site: transfer
        for site, statement in enumerate(statements)
        if (transfer := _transfer(site, statement, alignments, read))
    }
    _align_by_use(transfers, instructions)
    plan = {}
    for run in _runs(instructions, transfers):
        first = run[0]
        needed = {offset for transfer in run for offset in transfer.needed}
        vectors = [(transfer.offset, transfer.width) for transfer in run]
        if first.width >= WORD:
            vectors += _aligned_vectors(needed, first.base_bits)
        pending = _cover(needed, vectors, first.is_load)
        for transfer in run:
            mine = [(at, width) for at, width in pending if not transfer.needed.isdisjoint(range(at, at + width))]
            pending.difference_update(mine)
            plan[transfer.site] = [Piece(at - transfer.offset, width) for at, width in sorted(mine)]
    return plan


def _transfer(site: int, statement: Statement, alignments: Alignments, read: int) -> _Transfer | None:
    match = _TRANSFER.fullmatch(statement.opcode)
    if not match or match[2] in ("local", "const", "param"):
        return None
    is_load, size = match[1] == "ld", DTYPES[match[4]].itemsize
    width = size * int(match[3] or 1)
    ((name, displacement),) = _ADDRESS.findall(statement.operands[is_load])
    offset = integer(displacement or "0")
    elements = [statement.scope.get(each) for each in statement.operands[not is_load].strip("{}").split(",")]
    used = [not is_load or (isinstance(each, Register) and bool(read >> each.number & 1)) for each in elements]
    needed = frozenset(offset + byte // WORD * WORD for byte in range(width) if used[byte // size])
    bits = (match[2] != "global" and alignments.of(name, statement)) or UNKNOWN
    return _Transfer(site, is_load, match[2], statement.scope.get(name, name), offset, width, bits, needed)


def _align_by_use(transfers: dict[int, _Transfer], instructions: Sequence[Instruction]) -> None:
    """A vector in global memory must be aligned, which proves its base's alignment until the next branch or join."""
    joins = {instruction.target for instruction in instructions}
    proven: dict[Register, LowBits] = {}
    for site, instruction in enumerate(instructions):
        if site in joins or instruction.target is not None:
            proven = {}
        transfer = transfers.get(site)
        if transfer and transfer.space == "global" and isinstance(base := transfer.base, Register):
            bits = proven.get(base, UNKNOWN)
            transfers[site] = transfer._replace(base_bits=bits)
            if transfer.width > 1 << bits.known and not instruction.guard:
                proven[base] = LowBits(-transfer.offset % transfer.width, transfer.width.bit_length() - 1)
        proven = {base: bits for base, bits in proven.items() if not instruction.writes >> base.number & 1}


def _runs(instructions: Sequence[Instruction], transfers: dict[int, _Transfer]) -> list[list[_Transfer]]:
    """Groups the accesses off one base that nothing keeps apart.

    A load may move up past a branch, and out of a loop, but not past a join or a store to its space. A store may move
    past no branch, and no other access to its space unless that is a store off the same base.
    """
    jumps = defaultdict(list)
    for instruction in instructions:
        if instruction.target is not None:
            jumps[instruction.target].append(instruction.site)
    bases = union(1 << each.base.number for each in transfers.values() if isinstance(each.base, Register))
    versions: Counter[int] = Counter()  # how often each base register has been written
    waiting: dict[tuple[object, ...], list[_Transfer]] = {}
    finished: list[list[_Transfer]] = []

    def pass_over(instruction: Instruction) -> None:
        versions.update(members(instruction.writes & bases))
        transfer = transfers.get(instruction.site)
        if transfer or instruction.orders_memory or instruction.target is not None:
            for key in [key for key, run in waiting.items() if _separates(instruction, transfer, run[0])]:
                finished.append(waiting.pop(key))

    for site, instruction in enumerate(instructions):
        if sources := jumps.get(site):
            if min(sources) < site:
                finished += waiting.values()
                waiting.clear()
            for inside_loop in instructions[site : max(sources) + 1] if waiting else ():
                pass_over(inside_loop)
        transfer = transfers.get(site)
        if transfer and not (instruction.guard or instruction.orders_memory or instruction.polls):
            version = versions[transfer.base.number] if isinstance(transfer.base, Register) else 0
            key = (transfer.is_load, transfer.space, transfer.base, version, transfer.width)
            waiting.setdefault(key, []).append(transfer)
        pass_over(instruction)
    return [*finished, *waiting.values()]


def _separates(instruction: Instruction, transfer: _Transfer | None, earlier: _Transfer) -> bool:
    if instruction.orders_memory:
        return True
    if not transfer:
        return not (earlier.is_load and instruction.guard)  # a jump
    if {transfer.space, earlier.space} == {"shared", "global"}:
        return False
    return transfer.is_load != earlier.is_load or (not transfer.is_load and transfer.base != earlier.base)


def _aligned_vectors(offsets: Collection[int], base: LowBits) -> list[tuple[int, int]]:
    width = min(WIDEST_ACCESS, 1 << base.known)
    return [(offset - (base.value + offset) % width, width) for offset in offsets] if width > WORD else []


def _cover(needed: set[int], vectors: Collection[tuple[int, int]], is_load: bool) -> set[tuple[int, int]]:
    """Takes each vector, widest first, if its words are needed (a load may waste one of four), or else its halves."""
    remaining, taken = set(needed), set()

    def take(start: int, width: int) -> None:
        words = range(start, start + width, WORD)
        wanted = remaining.intersection(words)
        if len(wanted) >= len(words) - (is_load and width == WIDEST_ACCESS):
            taken.add((start, width))
            remaining.difference_update(wanted)
        elif wanted:
            take(start, width // 2)
            take(start + width // 2, width // 2)

    for start, width in sorted(set(vectors), key=lambda vector: (-vector[1], vector[0])):
        take(start, width)
    return taken
