"""Which loads and stores ptxas may merge into one vector access. The profile counts the merged ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from cutlass_nb.emulator.batch import Instruction
from cutlass_nb.emulator.parser import Register
from cutlass_nb.emulator.register_sets import members


def find_neighbours(instructions: Sequence[Instruction]) -> None:
    """Tells each access in straight-line code of the others, off the same base, that nothing keeps it apart from."""
    runs: defaultdict[object, list[tuple[int, Instruction]]] = defaultdict(list)
    versions: Counter[int] = Counter()  # how often each base register has been written
    bases = stretch = 0
    last_op = None
    for instruction in instructions:
        if instruction.orders_memory:
            last_op = None
        if instruction.footprint:
            op, base, offset, width = instruction.footprint
            stretch += op != last_op  # a load cannot pass a store, nor a store a load
            last_op = op
            if isinstance(base, Register):
                bases |= 1 << base.number
                base = (base, versions[base.number])
            if width >= 4 and not instruction.guard:
                runs[stretch, base, width].append((offset, instruction))
        versions.update(members(instruction.writes & bases))

    for run in runs.values():
        offsets = {offset for offset, _ in run}
        for offset, instruction in run:
            instruction.neighbours = frozenset(step for step in range(-12, 16, 4) if offset + step in offsets)
