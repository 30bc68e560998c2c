"""The operands of PTX instructions, and the parser that reads them from text."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cutlass_nb.ptx.constants import number
from cutlass_nb.ptx.types import Number

SINK = "_"  # as a destination, it discards the result


@dataclass(frozen=True, slots=True)
class Register:
    """A virtual register. Its `number` is unique within a linked kernel.

    `dtype` is how its bits are stored: the unsigned integer of its width, or bool for a predicate.
    """

    number: int
    dtype: np.dtype


@dataclass(eq=False, slots=True)
class Label:
    """A branch target. `site` is the index, in the linked kernel, of the instruction that follows the label."""

    site: int = 0


@dataclass(frozen=True, eq=False)
class Variable:
    """A declared variable or kernel parameter, in a state `space` such as "shared".

    Until a kernel is linked, registers are variables too, in the space "reg".
    """

    name: str
    space: str
    dtype: np.dtype
    size: int  # in bytes; 0 for dynamic shared memory
    alignment: int
    initial: tuple["Number | Address", ...] = ()


@dataclass(frozen=True, slots=True)
class Address:
    """A base plus a constant byte offset: `[%rd1+8]`, or `table+8` as a value. TMA's `[map, {x, y}]` has coordinates.

    In a variable's initialiser, `mask` selects some bits of the address, as `0xFF00(table)` does.
    """

    base: "Operand"
    offset: int = 0
    coordinates: tuple["Operand", ...] = ()
    mask: int = -1


@dataclass(frozen=True, slots=True)
class Negated:
    """The opposite of a predicate, `!p`."""

    predicate: "Operand"


# A tuple is a vector `{a, b}`, a pair of destinations `d|p`, or the arguments of a call. A string is a name; after
# linking, only special registers such as `%tid.x` and the sink still have one.
Operand = Number | str | Register | Label | Variable | Address | Negated | tuple["Operand", ...]

_ITEM = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,])+")
_NAME_AND_OFFSET = re.compile(r"((?!WARP_SZ)[A-Za-z_$%][\w$.]*)([-+].*)?")


def parse_operands(text: str, call: bool = False) -> tuple[Operand, ...]:
    """Parses the comma-separated operands of an instruction. Raises ValueError for anything that is not one.

    With `call`, a list in parentheses, as a `call` has for its arguments, becomes a tuple.
    """
    items = _ITEM.findall("".join(text.split()))
    return tuple(parse_operands(item[1:-1]) if call and item[0] == "(" else _parse(item) for item in items)


@functools.lru_cache(maxsize=1 << 14)
def _parse(text: str) -> Operand:
    if text[0] == "{":
        return parse_operands(text[1:-1])
    if text[0] == "[":
        pointer, *rest = parse_operands(text[1:-1])
        return pointer if isinstance(pointer, Address) else Address(pointer, 0, elements(rest[0]) if rest else ())
    if match := _NAME_AND_OFFSET.fullmatch(text):
        return Address(match[1], int(number(match[2].removeprefix("+")))) if match[2] else match[1]
    if text[0] == "!" and _NAME_AND_OFFSET.fullmatch(text[1:]):
        return Negated(text[1:])
    if _NAME_AND_OFFSET.fullmatch(text.partition("|")[0]):
        return tuple(text.split("|"))
    return number(text)


def elements(operand: Operand) -> tuple[Operand, ...]:
    """The elements of a vector operand. Any other operand is a vector of one."""
    return operand if isinstance(operand, tuple) else (operand,)


def leaves(operand: Operand | None) -> Iterator[Operand | None]:
    """Every register, name and constant within an operand, looking inside vectors, addresses and negations."""
    if isinstance(operand, tuple):
        for element in operand:
            yield from leaves(element)
    elif isinstance(operand, Address):
        yield from leaves((operand.base, *operand.coordinates))
    else:
        yield operand.predicate if isinstance(operand, Negated) else operand


def resolve(operand: Operand, lookup: Callable[[str], Operand]) -> Operand:
    """A copy of an operand in which each name is replaced with what `lookup` returns for it."""
    if isinstance(operand, str):
        return lookup(operand)
    if isinstance(operand, tuple):
        return tuple(resolve(element, lookup) for element in operand)
    if isinstance(operand, Address):
        return Address(resolve(operand.base, lookup), operand.offset, elements(resolve(operand.coordinates, lookup)))
    return Negated(resolve(operand.predicate, lookup)) if isinstance(operand, Negated) else operand
