"""Comparison and selection."""

from collections.abc import Callable

import numpy as np

from cutlass_nb.emulator.batch import Action, Batch
from cutlass_nb.emulator.decoder import Form, decodes, elementwise
from cutlass_nb.emulator.instructions.floats import flush
from cutlass_nb.emulator.types import BITS, FLOATS, INTEGERS

_TYPES = (*BITS, *INTEGERS, *FLOATS)

# A name that ends in "u" also holds where an operand is NaN.
_RELATIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b) if a.dtype.kind == "f" else a != b,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_CONNECTIVES = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


@decodes("setp", "set", types=_TYPES)
def _compare(form: Form) -> Action:
    """`setp p|q` writes the outcome and its opposite; `set` writes all ones for true."""
    result = form.choice("u32", "s32") if form.name == "set" else "pred"
    type, relation, flushes = form.type(), _RELATIONS[form.choice(*_RELATIONS)], form.flag("ftz")
    a, b = (form.source(operand, type) for operand in form.operands[1:3])
    writers = [form.destination(operand, result) for operand in form.operands[0].split("|")]
    connective = form.option(*_CONNECTIVES)
    other = form.source(form.operands[3], "pred") if connective else None

    def run(batch: Batch) -> None:
        holds = relation(flush(a(batch)), flush(b(batch))) if flushes else relation(a(batch), b(batch))
        outcomes = [holds, ~holds] if len(writers) == 2 else [holds]
        if connective and other:
            outcomes = [_CONNECTIVES[connective](outcome, other(batch)) for outcome in outcomes]
        for write, outcome in zip(writers, outcomes, strict=True):
            write(batch, -outcome.astype(np.int32) if result in INTEGERS else outcome)

    return run


@decodes("slct")
def _select_by_sign(form: Form) -> Action:
    type, selector = form.type(), form.type()
    return form.apply(lambda a, b, c: select(a, b, c >= 0), type, type, type, selector)


def select(a: np.ndarray, b: np.ndarray, condition: np.ndarray) -> np.ndarray:
    if condition.size == 1:
        return a if condition.item() else b
    return np.where(condition, a, b)


elementwise("selp", _TYPES, "T T T pred", select)
