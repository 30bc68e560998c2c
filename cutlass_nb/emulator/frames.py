"""Gives each local array of a kernel a variable of its own, so that an overrun from one into the next is seen.

The compiler puts them all in one "depot", and takes the address of each by adding a constant to %SP or %SPL.
"""

import bisect
import itertools
import re

from cutlass_nb.emulator.parser import Marker, Operation, Token

_DEPOT = re.compile(r"\.local\s+\.align\s+\d+\s+\.b8\s+(__local_depot\d+)\[(\d+)]")
_DIRECT = re.compile(r"\[(%SPL?)\+(\d+)]")
_TAKES_ADDRESS = {"%SP": "cvta.local.u64", "%SPL": "mov.u64"}  # a generic one, and a local one


def separate_local_arrays(tokens: list[Token]) -> list[Token]:
    depots = {token: found for token in tokens if isinstance(token, Marker) and (found := _DEPOT.match(token.text))}
    if len(depots) != 1:
        return tokens
    ((declaration, depot),) = depots.items()
    name, size = depot[1], int(depot[2])
    starts = sorted({0, *(start for token in tokens if 0 < (start := _start(token)) < size)})

    def direct(access: re.Match[str]) -> str:
        start = starts[bisect.bisect(starts, int(access[2])) - 1]
        return f"[{name}${start}+{int(access[2]) - start}]" if start else access[0]

    def rewritten(token: Token) -> list[Token]:
        if token is declaration:
            (_, first), *rest = itertools.pairwise([*starts, size])
            texts = [
                token.text.replace(f"[{size}]", f"[{first}]"),
                *(f".local .b8 {name}${a}[{b - a}]" for a, b in rest),
            ]
            return [Marker("declaration", text) for text in texts]
        if isinstance(token, Marker):
            return [token]
        if (start := _start(token)) in starts[1:]:
            return [Operation(token.guard, _TAKES_ADDRESS[token.operands[1]], [token.operands[0], f"{name}${start}"])]
        return [token._replace(operands=[_DIRECT.sub(direct, operand) for operand in token.operands])]

    return [each for token in tokens for each in rewritten(token)]


def _start(token: Token) -> int:
    """The offset of the array whose address a token takes; otherwise 0."""
    if isinstance(token, Operation) and token.opcode == "add.u64" and token.operands[1] in _TAKES_ADDRESS:
        return int(token.operands[2]) if token.operands[2].isdecimal() else 0
    return 0
