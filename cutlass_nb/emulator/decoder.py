"""Statement → instruction: the table of decoders, and what they use to take a statement apart.

A decoder claims the modifiers that it understands and returns a function of the batch. A modifier that nobody claims
gets the instruction refused, so nothing is ever ignored in silence.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.batch import Action, Batch, Instruction, Reader, Writer
from cutlass_nb.emulator.memory import WINDOWS
from cutlass_nb.emulator.parser import Label, Register, Statement, Variable
from cutlass_nb.emulator.placement import Placement
from cutlass_nb.emulator.products import join_products
from cutlass_nb.emulator.register_sets import union
from cutlass_nb.emulator.special import CLOCKS, SPECIAL_REGISTERS
from cutlass_nb.emulator.types import DTYPES, integer, literal, raw
from cutlass_nb.errors import Error, LaunchError

Function = Callable[..., np.ndarray]
Decoder = Callable[["Form"], Action]
DECODERS: defaultdict[str, list[tuple[Collection[str], Decoder]]] = defaultdict(list)

_SUM = re.compile(r"([^+-]*)\+?(.*)")
_UNDEFINED = "0xCDCDCDCDCDCDCDCD"  # what a register holds until it is written


class Unsupported(Exception):
    """A decoder's way to refuse a form of its instruction."""


class Address(NamedTuple):
    read: Reader
    base: object
    offset: int


def decodes(*names: str, types: Collection[str] = ()) -> Callable[[Decoder], Decoder]:
    """Enters a decoder for the instructions called `names`; with `types`, only for forms that end in one of them."""

    def enter(decoder: Decoder) -> Decoder:
        for name in names:
            DECODERS[name].append((types, decoder))
        return decoder

    return enter


def elementwise(name: str, types: Collection[str], signature: str, function: Function) -> None:
    """Enters an instruction with no modifiers. `signature` types the result, then the sources; T is its own type."""

    @decodes(name, types=types)
    def decode(form: "Form") -> Action:
        return form.apply(function, *signature.replace("T", form.type()).split())


def decode(statements: Sequence[Statement], placement: Placement) -> list[Instruction]:
    instructions = []
    refused: dict[str, Statement] = {}
    for site, statement in enumerate(statements):
        try:
            instructions.append(Form(site, statement, placement, len(statements)).decode())
        except (Unsupported, Error):
            refused.setdefault(statement.opcode, statement)
    if refused:
        listed = [f"\n`{opcode}`{statement.location.quoted()}" for opcode, statement in refused.items()]
        raise LaunchError(
            "The emulator does not support these instructions, or their operands. Run the kernel on a GPU, or see "
            f"docs/emulator.md for what is supported.{''.join(listed[:8])}"
        )
    join_products(instructions)
    return instructions


class Form:
    """One statement, in the course of being decoded."""

    def __init__(self, site: int, statement: Statement, placement: Placement, end: int) -> None:
        self.name, *self.modifiers = statement.opcode.split(".")
        self.operands = statement.operands
        self.instruction = Instruction(site, statement.opcode, statement.location)
        self.instruction.statement = statement
        self.end = end  # the site after the kernel's last
        self._scope = statement.scope
        self._placement = placement
        if statement.guard:
            self.instruction.guard = self.source(statement.guard, "pred")

    def decode(self) -> Instruction:
        last_type = next((word for word in reversed(self.modifiers) if word in DTYPES), None)
        for types, decoder in DECODERS.get(self.name, ()):
            if not types or last_type in types:
                self.instruction.run = decoder(self)
                if not self.modifiers:
                    return self.instruction
                break
        raise Unsupported

    def option(self, *choices: str) -> str | None:
        """Claims the first modifier that is among `choices`, if any is."""
        for word in self.modifiers:
            if word in choices:
                self.modifiers.remove(word)
                return word
        return None

    def choice(self, *choices: str) -> str:
        if word := self.option(*choices):
            return word
        raise Unsupported

    def flag(self, word: str) -> bool:
        return self.option(word) is not None

    def type(self) -> str:
        return self.choice(*DTYPES)

    def ignore(self, *prefixes: str) -> None:
        """Claims modifiers that make no difference to an emulator."""
        self.modifiers = [word for word in self.modifiers if not word.startswith(prefixes)]

    def apply(self, function: Function, result: str, *sources: str) -> Action:
        """The action `first operand = function(*the other operands)`, given their types."""
        if len(self.operands) != 1 + len(sources):
            raise Unsupported
        write = self.destination(self.operands[0], result)
        reads = [self.source(operand, type) for operand, type in zip(self.operands[1:], sources, strict=True)]
        if len(reads) == 2:  # the commonest case, spelt out for speed
            a, b = reads
            return lambda batch: write(batch, function(a(batch), b(batch)))
        return lambda batch: write(batch, function(*[read(batch) for read in reads]))

    def source(self, operand: str, type: str) -> Reader:
        dtype = DTYPES[type]
        if operand.startswith("!"):
            plain = self.source(operand[1:], type)
            return lambda batch: ~plain(batch)
        if isinstance(register := self._scope.get(operand), Register):
            return self._register_reader(register, dtype)
        if special := SPECIAL_REGISTERS.get(operand):
            self.instruction.polls |= operand in CLOCKS
            return lambda batch: special(batch).astype(dtype)
        ((name, offset),) = _SUM.findall(operand)[:1]
        try:
            if isinstance(variable := self._scope.get(name), Variable):
                operand = str(self._placement.addresses[variable] + integer(offset or "0"))
            constant = literal(operand, dtype)
        except ValueError as error:
            raise Unsupported from error
        return lambda batch: constant

    def register_type(self, operand: str) -> np.dtype | None:
        register = self._scope.get(operand)
        return register.dtype if isinstance(register, Register) else None

    def destination(self, operand: str, type: str) -> Writer:
        """Writes values, cast to `type`. A register wider than that is filled with their sign, or with zeros."""
        if operand == "_":
            return lambda batch, values: None
        if not isinstance(register := self._scope.get(operand), Register):
            raise Unsupported
        number, held = register
        self.instruction.writes |= 1 << number
        dtype = DTYPES[type]
        if dtype == held:
            return lambda batch, values: batch.set(number, values.astype(dtype, copy=False))
        if dtype.itemsize == held.itemsize:
            return lambda batch, values: batch.set(number, values.astype(dtype, copy=False).view(held))
        bits = dtype if dtype.kind == "i" else raw(dtype)
        return lambda batch, values: batch.set(number, values.astype(dtype, copy=False).view(bits).astype(held))

    def sources(self, operand: str, type: str) -> list[Reader]:
        """The elements of a vector operand, `{a, b}`, or a lone one."""
        return [self.source(element, type) for element in operand.strip("{}").split(",")]

    def destinations(self, operand: str, type: str) -> list[Writer]:
        return [self.destination(element, type) for element in operand.strip("{}").split(",")]

    def vector_source(self, operand: str, type: str) -> Callable[[Batch], list[np.ndarray]]:
        """All of `sources` in one call, which is quicker for a long vector."""
        reads, numbers = self.sources(operand, type), self._plain_registers(operand, type)
        if not numbers:
            return lambda batch: [read(batch) for read in reads]
        undefined = [_UNDEFINED_VALUES[DTYPES[type]]] * len(numbers)
        return lambda batch: list(map(batch.registers.get, numbers, undefined))

    def vector_destination(self, operand: str, type: str) -> Callable[[Batch, list[np.ndarray]], None]:
        """All of `destinations` in one call, for values that have the type already."""
        writes, numbers = self.destinations(operand, type), self._plain_registers(operand, type)
        written = union(1 << number for number in numbers)

        def write_all(batch: Batch, words: list[np.ndarray]) -> None:
            if numbers and not batch.preserved & written:
                batch.registers.update(zip(numbers, words, strict=True))
            else:
                for write, word in zip(writes, words, strict=True):
                    write(batch, word)

        return write_all

    def _plain_registers(self, operand: str, type: str) -> list[int]:
        """The numbers of a vector's registers, if it has nothing else and they all hold `type` as it is."""
        symbols = [self._scope.get(element) for element in operand.strip("{}").split(",")]
        numbers = [each.number for each in symbols if isinstance(each, Register) and each.dtype == DTYPES[type]]
        return numbers if len(numbers) == len(symbols) else []

    def address(self, operand: str, space: str | None) -> Address:
        """`[base + offset]`, as int64."""
        name, displacement = _SUM.findall(operand.strip("[]"))[0]
        symbol, offset = self._scope.get(name), integer(displacement or "0")
        if isinstance(symbol, Register) and symbol.dtype.itemsize == 4:
            narrow, wrapped = self.source(name, "s32"), literal(str(offset), DTYPES["s32"])
            return Address(lambda batch: (narrow(batch) + wrapped).astype(np.int64), symbol, offset)
        base = self.source(name, "s64")
        shift = offset + (WINDOWS.get(symbol.space, 0) if isinstance(symbol, Variable) and not space else 0)
        return Address((lambda batch: base(batch) + shift) if shift else base, symbol, offset)

    def label(self, operand: str) -> int:
        if not isinstance(label := self._scope.get(operand), Label):
            raise Unsupported
        return label.position

    def _register_reader(self, register: Register, dtype: np.dtype) -> Reader:
        number, held = register
        self.instruction.reads |= 1 << number
        undefined = _UNDEFINED_VALUES[held]
        if dtype == held:
            return lambda batch: batch.registers.get(number, undefined)
        if dtype.itemsize == held.itemsize:
            return lambda batch: batch.registers.get(number, undefined).view(dtype)
        bits = raw(dtype)
        return lambda batch: batch.registers.get(number, undefined).astype(bits).view(dtype)


_UNDEFINED_VALUES = {raw(dtype): literal(_UNDEFINED, raw(dtype)) for dtype in DTYPES.values()}


def read_vector(batch: Batch, elements: Sequence[Reader]) -> np.ndarray:
    """A vector operand, as [block, thread, element]."""
    if len(elements) == 1:
        return elements[0](batch)[..., None]
    return as_vector([read(batch) for read in elements])


def as_vector(values: Sequence[np.ndarray]) -> np.ndarray:
    vector = np.empty((*np.broadcast(*values).shape, len(values)), values[0].dtype)
    for i, value in enumerate(values):
        vector[..., i] = value
    return vector


def write_vector(batch: Batch, elements: Sequence[Writer], vector: np.ndarray) -> None:
    for i, write in enumerate(elements):
        write(batch, vector[..., i])


def nothing(batch: Batch) -> None:
    """The action of an instruction that only steers the scheduler."""
