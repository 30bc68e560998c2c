"""Evaluates PTX's literals and constant expressions, such as the `2*4` in `[%rd1+2*4]`.

They follow C, except that every integer has 64 bits. An integer is unsigned if it has a `U` suffix or is too large to
be signed, and unsignedness spreads through most operators.
"""

import operator
import re
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from cutlass_nb.ptx.types import Number

_TOKEN = re.compile(r"0[xXbBfFdD]\w+|[\d.]+(?:[eE][-+]?\d+)?U?|\w+|\(\.[su]64\)|<<|>>|[<>=!]=|&&|\|\||\S")
_UNARY: dict[str, Callable[[Any], Any]] = {
    "+": operator.pos,
    "-": operator.neg,
    "!": lambda a: np.int64(not a),
    "~": lambda a: ~a.astype(np.uint64),
    "(.s64)": lambda a: a.astype(np.int64),
    "(.u64)": lambda a: a.astype(np.uint64),
}
_BINARY: list[dict[str, Callable[[Any, Any], Any]]] = [  # loosest first
    {"||": np.logical_or},
    {"&&": np.logical_and},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": operator.lshift, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {
        "*": operator.mul,
        "/": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
        "%": lambda a, b: (a.astype(np.uint64) % b.astype(np.uint64)).astype(np.int64),
    },
]


def number(text: str) -> Number:
    """The value of a literal or a constant expression. Raises ValueError if the text is neither."""
    if text.isdecimal() and text[0] != "0":  # the commonest case, for speed
        return int(text)
    tokens = deque([*_TOKEN.findall(text), ""])
    try:
        with np.errstate(all="ignore"):
            value = _conditional(tokens)
    except (IndexError, OverflowError, RecursionError, TypeError) as error:
        raise ValueError(text) from error
    if tokens[0]:
        raise ValueError(text)
    return value if value.dtype.kind == "f" else int(value)


def _conditional(tokens: deque[str]) -> Any:
    """Removes a whole expression, which may be a `?:`, from the front of `tokens`, and returns its value."""
    condition = _binary(tokens, 0)
    if tokens[0] != "?":
        return condition
    tokens.popleft()
    if_true, _, if_false = _conditional(tokens), tokens.popleft(), _conditional(tokens)
    return if_true if condition else if_false


def _binary(tokens: deque[str], level: int) -> Any:
    """Evaluates an expression from the front of `tokens`, up to an operator of lower precedence than `level`."""
    if level == len(_BINARY):
        return _unary(tokens)
    a = _binary(tokens, level + 1)
    while (symbol := tokens[0]) in _BINARY[level]:
        tokens.popleft()
        b = _binary(tokens, level + 1)
        common = a.dtype if symbol in ("<<", ">>") else max(a.dtype, b.dtype, key=lambda each: "iuf".index(each.kind))
        a = _BINARY[level][symbol](a.astype(common), b.astype(common))
        a = np.int64(a) if a.dtype == bool else a
    return a


def _unary(tokens: deque[str]) -> Any:
    """Evaluates a literal or parenthesised expression, with any prefix operators, from the front of `tokens`."""
    token = tokens.popleft()
    if token in _UNARY:
        return _UNARY[token](_unary(tokens))
    if token == "(":
        value, _ = _conditional(tokens), tokens.popleft()
        return value
    if token[:2].lower() in ("0f", "0d"):  # the bits of a float or a double
        return np.frombuffer(bytes.fromhex(token[2:])[::-1], "f4" if token[1] in "fF" else "f8")[0]
    if re.fullmatch(r"[\d.]*[.eE][-+\deE]*", token):
        return np.float64(token)
    digits = token.replace("WARP_SZ", "32").removesuffix("U")
    value = int(digits, 8 if digits.startswith("0") and digits.isdigit() else 0)
    return np.uint64(value) if token.endswith("U") or value >= 2**63 else np.int64(value)
