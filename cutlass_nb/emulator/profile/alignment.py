"""What a compiler can prove about the low bits of each register, and so about the alignment of an address."""

from collections.abc import Callable
from typing import NamedTuple

from cutlass_nb.emulator.machine.batch import Executable
from cutlass_nb.ptx.instruction import Instruction, members
from cutlass_nb.ptx.operands import Operand, Register, Variable

TRACKED_BITS = 8


class LowBits(NamedTuple):
    """What is known of a number: its lowest `known` bits equal `value`."""

    value: int
    known: int

    @property
    def zeros(self) -> int:
        """How many of the lowest bits are known to be zero."""
        return _trailing_zeros(self.value | 1 << self.known)


UNKNOWN = LowBits(0, 0)


class Alignments:
    """The known low bits of every register of a kernel: those on which all the assignments to it agree."""

    def __init__(self, kernel: Executable) -> None:
        self._addresses = kernel.placement.addresses
        self._registers: dict[int, LowBits] = {}
        settled = False
        while not settled:
            settled = True
            for instruction in kernel.instructions:
                if instruction.writes and (result := self._result(instruction)):
                    for number in members(instruction.writes):
                        before = self._registers.get(number)
                        self._registers[number] = _either(before or result, result)
                        settled &= self._registers[number] == before

    def of(self, operand: Operand) -> LowBits | None:
        """What is known of an operand's low bits. None for a register that nothing is yet known to write."""
        if isinstance(operand, Register):
            return self._registers.get(operand.number)
        if isinstance(operand, Variable) and operand.space == "shared":
            return _low(self._addresses[operand])
        return _low(operand) if isinstance(operand, int) else UNKNOWN

    def _result(self, instruction: Instruction) -> LowBits | None:
        plain = _PLAIN_MODIFIERS.issuperset(instruction.modifiers) and not isinstance(instruction.operands[0], tuple)
        if instruction.name not in _RULES or not plain:
            return UNKNOWN
        sources = [self.of(operand) for operand in instruction.operands[1:]]
        return None if None in sources else _RULES[instruction.name](*sources)


def _trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1


def _low(value: int, *limits: int) -> LowBits:
    """A `LowBits` that knows the lowest n bits of `value`. n is the least of `limits`, and at most 8."""
    known = min((TRACKED_BITS, *limits))
    return LowBits(value % (1 << known), known)


def _either(a: LowBits, b: LowBits) -> LowBits:
    """What is known of a number that may be `a` or `b`: the low bits on which they agree."""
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
