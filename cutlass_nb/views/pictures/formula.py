"""Works out a layout's offset formula for a tooltip, by running the layout's own code on symbolic coordinates."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutlass_nb.layout import Layout

_OPERATORS: dict[str, tuple[str, int]] = {  # how each is written, and how tightly it binds
    "add": ("+", 1),
    "sub": ("−", 1),
    "mul": ("×", 2),
    "floordiv": ("/", 2),
    "mod": ("%", 2),
    **{name: (sign, 0) for name, sign in [("xor", "^"), ("and", "&"), ("or", "|"), ("lshift", "<<"), ("rshift", ">>")]},
}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "floordiv": 1, "xor": 0, "or": 0, "lshift": 0, "rshift": 0}
_MOST_STEPS = 6


@dataclass(frozen=True, eq=False)
class _Term:
    """A node of an expression tree, with its value at every cell. `name` is that of a coordinate, or of an operator
    such as "add" that is applied to `operands`.
    """

    name: str
    values: np.ndarray
    operands: tuple[Any, ...] = ()

    def __divmod__(self, divisor: int) -> tuple[Any, Any]:
        return _apply("floordiv", self, divisor), _apply("mod", self, divisor)


def _apply(name: str, left: Any, right: Any) -> Any:
    """Applies the operator `name` to two terms or integers, and drops trivial steps such as `x + 0` and `x * 1`."""
    if name in ("add", "mul") and isinstance(left, int) and left in (0, 1):
        left, right = right, left
    if isinstance(right, int) and right == _NEUTRAL.get(name):
        return left
    if isinstance(right, int) and (name, right) in (("mul", 0), ("and", 0), ("mod", 1)):
        return 0
    values = (each.values if isinstance(each, _Term) else each for each in (left, right))
    return _Term(name, getattr(operator, f"__{name}__")(*values), (left, right))


def _method(name: str, reflected: bool) -> Callable[[Any, Any], Any]:
    """Builds the special method of `_Term` for the operator `name`: for "add", `__add__`, or `__radd__` if `reflected`.
    It returns a new node of the expression tree.
    """
    return lambda term, other: _apply(name, other, term) if reflected else _apply(name, term, other)


for _name in _OPERATORS:
    setattr(_Term, f"__{_name}__", _method(_name, reflected=False))
    setattr(_Term, f"__r{_name}__", _method(_name, reflected=True))


def formula(layout: Layout, coordinate: Mapping[str, np.ndarray]) -> tuple[str, dict[str, np.ndarray]]:
    """Writes how a layout computes an offset, as a tooltip template: "offset = {row} × 8 + {column} = {offset}".

    `coordinate` has an array for each axis, by name. Returns the template and a dictionary of extra fields for it: a
    long subexpression that is used twice gets a line of its own, and a field such as "step0" with its values.
    """
    try:
        result = layout._offset(*(_Term(name, values) for name, values in coordinate.items()))
    except (TypeError, IndexError):  # a layout that looks its offsets up has no formula
        return "offset = {offset}", {}
    uses: Counter[_Term] = Counter()
    lines: list[str] = []
    fields: dict[str, np.ndarray] = {}
    named: dict[_Term, str] = {}

    def count_uses(term: Any) -> None:
        if isinstance(term, _Term):
            uses[term] += 1
            for operand in term.operands if uses[term] == 1 else ():
                count_uses(operand)

    def written(term: Any) -> tuple[str, int]:
        """A term's text, and the precedence of its outermost operator, which decides whether it needs brackets."""
        if not isinstance(term, _Term):
            return str(term), 3
        if not term.operands or term in named:
            return f"{{{named.get(term, term.name)}}}", 3
        sign, binding = _OPERATORS[term.name]
        (left, left_binding), (right, right_binding) = map(written, term.operands)
        bare = 1 if binding == 1 else 3  # only sums go without brackets
        left = left if left_binding >= bare else f"({left})"
        right = right if right_binding >= max(bare, 2) else f"({right})"
        text = f"{left} {sign} {right}"
        if uses[term] == 1 or text.count(" ") == 2:
            return text, binding
        named[term] = f"step{len(named)}"
        fields[named[term]] = term.values
        lines.append(f"{text} = {{{named[term]}}}")
        return written(term)

    count_uses(result)
    lines.append(f"offset = {written(result)[0]} = {{offset}}")
    return ("\n".join(lines), fields) if len(fields) <= _MOST_STEPS else ("offset = {offset}", {})
