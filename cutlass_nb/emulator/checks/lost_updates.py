"""Finds `total[0] += x` and `++bins[b]` in global memory, where an atomic was needed.

Threads that run one store together are never ordered, so if two of them update the same place, one update is lost.
Other stores to one place, as of a flag or of any one winner, are left alone.
"""

import numpy as np

from cutlass_nb.emulator.checks.findings import Check
from cutlass_nb.emulator.machine.batch import Executable, LaunchState
from cutlass_nb.emulator.machine.lanes import spread
from cutlass_nb.emulator.machine.memory import MemoryAccess
from cutlass_nb.ptx.operands import Operand


def _updates(kernel: Executable) -> set[int]:
    """The sites of the plain stores that put back a sum of what was loaded from the same address."""
    loaded: dict[Operand, Operand] = {}  # the address, by register
    sums: dict[Operand, set[Operand]] = {}  # the addresses of its terms
    sites = set()
    for instruction in kernel.instructions:
        opcode, operands = instruction.opcode, instruction.operands
        if opcode.startswith("ld.global"):
            loaded[operands[0]] = operands[1]
        elif instruction.name in ("add", "sub", "mad", "fma"):
            sums[operands[0]] = {loaded[term] for term in operands[1:] if term in loaded}
        elif opcode.startswith("st.global") and operands[0] in sums.get(operands[1], ()):
            sites.add(instruction.site)
    return sites


def _unchecked(launch: LaunchState) -> set[int]:
    return set(launch.kernel.analysis(_updates))


class LostUpdateCheck(Check):
    def storing(self, access: MemoryAccess, values: np.ndarray | None) -> None:
        batch, unchecked = self.batch, self.batch.launch.state(_unchecked)
        if batch.instruction.site not in unchecked:
            return
        unchecked.remove(batch.instruction.site)  # for speed, each is checked once
        block, thread = np.nonzero(spread(access.mask, batch.shape))
        index, lanes = spread(access.index, batch.shape)[block, thread], np.arange(len(block))
        winners = np.empty(len(access.elements), np.intp)
        winners[index] = lanes
        if ((winner := winners[index]) == lanes).all():
            return
        changes = spread(np.any(values != access.load(), axis=2), batch.shape)[block, thread]
        for i in np.flatnonzero((winner != lanes) & (changes | changes[winner]))[:1]:
            one, other = (batch.describe((int(block[each]), int(thread[each]))) for each in (i, winner[i]))
            message = (
                f"Global-memory race at {batch.instruction.location}: {one} and {other} both add to "
                f"{access.region.describe(int(index[i]) * access.width)}, so one of the sums is lost. Use atomicAdd, "
                "or give each thread an element of its own."
            )
            self.report("race", message)
