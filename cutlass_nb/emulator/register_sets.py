"""Sets of registers, as integers with a bit for each register's number."""

import functools
import operator
from collections.abc import Iterable, Iterator


def union(sets: Iterable[int]) -> int:
    return functools.reduce(operator.or_, sets, 0)


def members(registers: int) -> Iterator[int]:
    while registers:
        number = registers.bit_length() - 1
        yield number
        registers ^= 1 << number
