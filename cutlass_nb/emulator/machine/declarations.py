"""Recovers from the C++ source what PTX drops about a variable, such as its name and shape, for use in messages."""

import math
import re


def source_name(symbol: str) -> str:
    """A variable's name in the source: the last identifier of its mangled symbol."""
    for match in re.finditer(r"(?=(\d+)([A-Za-z_]\w*)$)", symbol if symbol.startswith("_Z") else ""):
        length, rest = int(match[1]), match[2]
        if length <= len(rest) and re.fullmatch(r"E?(_+\d+_?)?", rest[length:]):
            return rest[:length]
    return symbol


def declared_shape(name: str, size: int, source: str) -> tuple[int, ...]:
    """The extents of a `__shared__` array of `size` bytes, such as (32, 33), or () if the source leaves any doubt.

    There must be one declaration of that name, and its extents must be sums of numbers and plain constants.
    """
    found = set(re.findall(rf"__shared__[^;]*?\b{re.escape(name)}\s*((?:\[[^\]]+\]\s*)+)", source))
    if len(found) != 1:
        return ()
    extents = [[_value(term.strip(), source) for term in each.split("+")] for each in re.findall(r"\[(.*?)\]", *found)]
    shape = tuple(map(sum, extents))
    return shape if all(map(all, extents)) and size % math.prod(shape) == 0 else ()


def lacks_initialiser(name: str, source: str) -> bool:
    """Whether the source declares a `__constant__` with no initialiser. In PTX it looks like one that is all zeros."""
    return bool(re.search(rf"^[^/\n]*__constant__[^;={{(]*\b{re.escape(name)}\s*(\[[^\]]*]\s*)*[;,]", source, re.M))


def _value(term: str, source: str) -> int:
    """The value of a decimal literal, or of a macro or constant that is defined once as one. 0 if it is neither."""
    if term.isdecimal():
        return int(term)
    name = re.escape(term)
    values = re.findall(
        rf"(?:#define\s+{name}\s+|\bconst(?:expr)?\s[^;(]*\b{name}\s*=\s*)(\d+)\s*(?:[;,\n]|//)", source
    )
    return int(values[0]) if len(values) == 1 else 0
