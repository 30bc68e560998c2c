"""What a compiler can prove about the low bits of each register, and so about the alignment of an address."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cutlass_nb.emulator.batch import Instruction
from cutlass_nb.emulator.parser import Register, Statement, Variable
from cutlass_nb.emulator.placement import Placement
from cutlass_nb.emulator.register_sets import members
from cutlass_nb.emulator.types import integer

TRACKED_BITS = 8


class LowBits(NamedTuple):
    """A number whose lowest `known` bits are `value`."""

    value: int
    known: int

    @property
    def zeros(self) -> int:
        return _trailing_zeros(self.value | 1 << self.known)


UNKNOWN = LowBits(0, 0)


class Alignments:
    """Joins all the assignments to each register, wherever they are, until nothing changes."""

    def __init__(
        self, statements: Sequence[Statement], instructions: Sequence[Instruction], placement: Placement
    ) -> None:
        self._placement = placement
        self._registers: dict[int, LowBits] = {}
        settled = False
        while not settled:
            settled = True
            for statement, instruction in zip(statements, instructions, strict=True):
                if instruction.writes and (result := self._result(statement)):
                    for number in members(instruction.writes):
                        before = self._registers.get(number)
                        self._registers[number] = _either(before or result, result)
                        settled &= self._registers[number] == before

    def of(self, operand: str, statement: Statement) -> LowBits | None:
        """None for a register that nothing is known to write."""
        symbol = statement.scope.get(operand)
        if isinstance(symbol, Register):
            return self._registers.get(symbol.number)
        if isinstance(symbol, Variable):
            return _low(self._placement.addresses[symbol]) if symbol.space == "shared" else UNKNOWN
        try:
            return _low(integer(operand))
        except ValueError:
            return UNKNOWN

    def _result(self, statement: Statement) -> LowBits | None:
        name, *modifiers = statement.opcode.split(".")
        plain = all(word in _PLAIN_MODIFIERS for word in modifiers)
        if name not in _RULES or not plain or "{" in statement.operands[0]:
            return UNKNOWN
        sources = [self.of(operand, statement) for operand in statement.operands[1:]]
        return None if None in sources else _RULES[name](*sources)


def _trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1


def _low(value: int, *limits: int) -> LowBits:
    known = min((TRACKED_BITS, *limits))
    return LowBits(value % (1 << known), known)


def _either(a: LowBits, b: LowBits) -> LowBits:
    return _low(a.value, a.known, b.known, _trailing_zeros(a.value ^ b.value | 1 << TRACKED_BITS))


def _sum(a: LowBits, b: LowBits) -> LowBits:
    return _low(a.value + b.value, a.known, b.known)


def _product(a: LowBits, b: LowBits) -> LowBits:
    return _low(a.value * b.value, a.known + b.zeros, b.known + a.zeros)


_PLAIN_MODIFIERS = {"lo", "wide", "to", "shared", *(f"{kind}{bits}" for kind in "bsu" for bits in (16, 32, 64))}
_RULES: dict[str, Callable[..., LowBits]] = {
    **dict.fromkeys(("mov", "cvt", "cvta"), lambda a: a),
    "selp": lambda a, b, _: _either(a, b),
    "add": _sum,
    "sub": lambda a, b: _low(a.value - b.value, a.known, b.known),
    "mul": _product,
    "mad": lambda a, b, c: _sum(_product(a, b), c),
    "shl": lambda a, b: _product(a, _low(1 << b.value) if b.known == TRACKED_BITS else UNKNOWN),
    "and": lambda a, b: _low(a.value & b.value, max(min(a.known, b.known), a.zeros, b.zeros)),
    "or": lambda a, b: _low(a.value | b.value, a.known, b.known),
    "xor": lambda a, b: _low(a.value ^ b.value, a.known, b.known),
}
