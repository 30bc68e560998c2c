"""Gives each local array of a kernel a variable of its own, so that an overrun from one into the next can be caught.

The compiler puts them all in one "depot", and takes the address of each by adding a constant to %SP or %SPL.
"""

import bisect
import itertools
from dataclasses import replace

from cutlass_nb.ptx.operands import Address, Operand, Variable
from cutlass_nb.ptx.parser import BodyItem, Statement

_TAKES_ADDRESS: dict[Operand, str] = {"%SP": "cvta.local.u64", "%SPL": "mov.u64"}  # a generic one, and a local one


def separate_local_arrays(body: list[BodyItem]) -> list[BodyItem]:
    """Returns a kernel's body with its one local-memory variable, `__local_depot`, cut into one for each array.

    An array is taken to start at each offset whose address the kernel computes.
    """
    depots = [item for item in body if isinstance(item, Variable) and item.name.startswith("__local_depot")]
    if len(depots) != 1:
        return body
    (depot,) = depots
    starts = sorted({0, *(start for item in body if 0 < (start := _array_start(item)) < depot.size)})

    def rebased(operand: Operand) -> Operand:
        if not isinstance(operand, Address) or operand.base not in _TAKES_ADDRESS:
            return operand
        start = starts[bisect.bisect(starts, operand.offset) - 1]
        return Address(f"{depot.name}${start}", operand.offset - start) if start else operand

    def rewritten(item: BodyItem) -> list[BodyItem]:
        if item is depot:
            (_, first), *rest = itertools.pairwise([*starts, depot.size])
            others = [replace(depot, name=f"{depot.name}${a}", size=b - a, alignment=1) for a, b in rest]
            return [replace(depot, size=first), *others]
        if not isinstance(item, Statement):
            return [item]
        if (start := _array_start(item)) in starts[1:]:
            result, base, _ = item.operands
            return [item._replace(opcode=_TAKES_ADDRESS[base], operands=(result, f"{depot.name}${start}"))]
        return [item._replace(operands=tuple(map(rebased, item.operands)))]

    return [each for item in body for each in rewritten(item)]


def _array_start(item: BodyItem) -> int:
    """The constant that an `add.u64` adds to %SP or %SPL, which is a local array's byte offset in the stack frame.

    It is 0 for any other item of a function's body.
    """
    if isinstance(item, Statement) and item.opcode == "add.u64" and item.operands[1] in _TAKES_ADDRESS:
        return item.operands[2] if isinstance(item.operands[2], int) else 0
    return 0
