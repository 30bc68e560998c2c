"""Finds `total[0] += x` and `++bins[b]` in global memory, where an atomic was needed.

Threads that run one store together are never ordered, so if two of them update the same place, one update is lost.
Other stores to one place, as of a flag or of any one winner, are left alone.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cutlass_nb.emulator.hazards import report_lost_update
from cutlass_nb.emulator.lanes import spread
from cutlass_nb.emulator.memory import Access

if TYPE_CHECKING:
    from cutlass_nb.emulator.batch import Batch, Instruction

_SUMS = ("add.", "sub.", "mad.", "fma.")


def find_updates(instructions: Sequence["Instruction"]) -> set[int]:
    """The sites of the plain stores that put back a sum of what was loaded from the same address."""
    loaded: dict[str, str] = {}  # the address, by the name of a register
    sums: dict[str, set[str]] = {}  # the addresses of its terms
    sites = set()
    for instruction in instructions:
        opcode, operands = instruction.opcode, instruction.statement.operands
        if opcode.startswith("ld.global"):
            loaded[operands[0]] = operands[1]
        elif opcode.startswith(_SUMS):
            sums[operands[0]] = {loaded[term] for term in operands[1:] if term in loaded}
        elif opcode.startswith("st.global") and operands[0] in sums.get(operands[1], ()):
            sites.add(instruction.site)
    return sites


def check_update(batch: "Batch", access: Access, values: np.ndarray) -> None:
    block, thread = np.nonzero(spread(access.mask, batch.shape))
    index, lanes = spread(access.index, batch.shape)[block, thread], np.arange(len(block))
    winners = np.empty(len(access.elements), np.intp)
    winners[index] = lanes
    if ((winner := winners[index]) == lanes).all():
        return
    changes = spread((values != access.load()).any(axis=2), batch.shape)[block, thread]
    for i in np.flatnonzero((winner != lanes) & (changes | changes[winner]))[:1]:
        one, other = ((int(block[each]), int(thread[each])) for each in (i, winner[i]))
        report_lost_update(batch, one, other, access.region.describe(int(index[i]) * access.width))
