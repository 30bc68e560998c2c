"""Functions on CuTe's `IntTuple`, the type of shapes and strides: an integer, or a nested tuple of integers."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from cutlass_nb.errors import Error

IntTuple = Any

MAX_DEPTH = 32
MAX_LEAVES = 256


def int_tuple(what: str, value: Any) -> IntTuple:
    """Returns `value`, which may hold lists and NumPy integers, as nested tuples of Python integers.

    `what` names the argument in an error, as in "A shape".
    """
    count = 0

    def convert(part: Any, depth: int) -> IntTuple:
        nonlocal count
        if depth > MAX_DEPTH or count >= MAX_LEAVES:
            raise Error(f"{what} may hold {MAX_LEAVES} integers, nested {MAX_DEPTH} deep, and no more.")
        if (isinstance(part, tuple | list) or np.ndim(part)) and len(part):
            return tuple(convert(each, depth + 1) for each in part)
        count += 1
        try:
            return operator.index(part)
        except TypeError:
            raise Error(f"{what} must be made of integers, such as (4, (2, 2)), but it holds {part!r}.") from None

    return convert(value, 0)


def wrap(value: Any) -> tuple[Any, ...]:
    """Returns the top-level parts of a tuple, or a tuple of one part for anything else."""
    return value if isinstance(value, tuple) else (value,)


def leaves(value: IntTuple) -> tuple[Any, ...]:
    """Returns the integers of a nested tuple, in order, with the nesting removed."""
    return tuple(leaf for part in value for leaf in leaves(part)) if isinstance(value, tuple) else (value,)


def product(value: IntTuple) -> int:
    return math.prod(leaves(value))


def nested_like(model: IntTuple, values: Iterable[Any]) -> IntTuple:
    """Returns `model` with each of its integers replaced by the next of `values`."""
    supply = iter(values)
    return tuple(nested_like(part, supply) for part in model) if isinstance(model, tuple) else next(supply)


def congruent(a: IntTuple, b: IntTuple) -> bool:
    """Returns whether two nested tuples are nested in the same way, as (1, (2, 3)) and (4, (5, 6)) are."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(congruent, a, b))
    return not isinstance(a, tuple) and not isinstance(b, tuple)


def sliced(value: IntTuple, coordinate: Any) -> IntTuple:
    """Returns the parts of `value` at which `coordinate` has None, in one tuple. This is CuTe's `slice` of a tuple."""
    if not isinstance(coordinate, tuple):
        return value if coordinate is None else ()
    if len(coordinate) != len(wrap(value)):
        raise Error(f"The coordinate {notation(coordinate)} must have a part for each mode of {notation(value)}.")
    pairs = zip(wrap(value), coordinate, strict=True)
    return tuple(kept for part, at in pairs for kept in ((part,) if at is None else wrap(sliced(part, at))))


def inverted(projection: Any) -> Any:
    """Swaps the parts that a slicing coordinate keeps and drops: (1, None, 1) gives (None, 0, None).

    Slicing by the result keeps the parts at which `projection` has an integer, as CuTe's `dice` does.
    """
    return nested_like(projection, (0 if part is None else None for part in leaves(projection)))


def notation(value: IntTuple) -> str:
    """Returns a nested tuple as CuTe prints it, with `_` for None."""
    return f"({','.join(map(notation, value))})" if isinstance(value, tuple) else "_" if value is None else str(value)


def cpp_type(value: IntTuple, template: str) -> str:
    """Returns a nested tuple as a static CuTe type, such as `Shape<_8, Int<72>>` if `template` is "Shape"."""
    if isinstance(value, tuple):
        return f"{template}<{', '.join(cpp_type(part, template) for part in value)}>"
    if abs(value) >= 2**31:  # too large for Int, which holds an int
        return f"C<{value}>"
    return f"_{value}" if 0 <= value <= 10 or (0 < value <= 65536 and value.bit_count() == 1) else f"Int<{value}>"
