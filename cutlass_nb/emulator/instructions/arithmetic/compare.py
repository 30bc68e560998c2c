"""Comparison and selection."""

from collections.abc import Callable

import numpy as np

from cutlass_nb.emulator.instructions.arithmetic.floats import flush
from cutlass_nb.emulator.instructions.form import Form, decodes, elementwise
from cutlass_nb.emulator.machine.batch import Action, Batch
from cutlass_nb.ptx.operands import elements
from cutlass_nb.ptx.types import BITS, DTYPES, FLOATS, HALVES, INTEGERS, element_of, pack, unpack

_TYPES = (*BITS, *INTEGERS, *FLOATS)

# A name that ends in "u" also holds where an operand is NaN.
_RELATIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "eq": np.equal,
    "ne": lambda a, b: a != b if a.dtype.kind in "iu" else (a < b) | (a > b),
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


@decodes("setp", "set", types=(*_TYPES, *HALVES))
def _compare(form: Form) -> Action:
    """Decodes `set` and `setp`.

    `setp p|q` writes the outcome and its opposite or, for a pair of halves, the outcome for each.
    """
    result = form.type() if form.name == "set" else "pred"
    type, relation, flushes = form.type(), _RELATIONS[form.choice(*_RELATIONS)], form.flag("ftz")
    a, b = (form.source(operand, type) for operand in form.operands[1:3])
    writers = [form.destination(operand, result) for operand in elements(form.operands[0])]
    connective = form.option(*_CONNECTIVES)
    other = form.source(form.operands[3], "pred") if connective else None
    paired, element = type.endswith("x2"), element_of(type)

    def run(batch: Batch) -> None:
        x, y = (unpack(a(batch), element), unpack(b(batch), element)) if paired else (a(batch), b(batch))
        holds = relation(flush(x), flush(y)) if flushes else relation(x, y)
        outcomes = [holds[..., 0], holds[..., 1]] if paired else [holds, ~holds] if len(writers) == 2 else [holds]
        if connective and other:
            outcomes = [_CONNECTIVES[connective](outcome, other(batch)) for outcome in outcomes]
        if result != "pred":
            outcomes = [_as_number(np.stack(outcomes, axis=-1), result)]
        for write, outcome in zip(writers, outcomes, strict=False):
            write(batch, outcome)

    return run


def _as_number(outcomes: np.ndarray, type: str) -> np.ndarray:
    """Turns boolean `outcomes`, [block, thread, 1 or 2], into what `set` writes in the PTX `type`.

    True is all ones in an integer and 1.0 in a float. Two outcomes are packed into the halves of one register.
    """
    if type in INTEGERS:
        return pack(-outcomes.astype(f"i{DTYPES[type].itemsize // outcomes.shape[-1]}"), DTYPES[type])
    return pack(outcomes.astype(element_of(type)), DTYPES[type])


@decodes("slct")
def _select_by_sign(form: Form) -> Action:
    type, selector, flushes = form.type(), form.type(), form.flag("ftz")
    return form.apply(lambda a, b, c: select(a, b, (flush(c) if flushes else c) >= 0), type, type, type, selector)


def select(a: np.ndarray, b: np.ndarray, condition: np.ndarray) -> np.ndarray:
    """`condition ? a : b`, with no work if the condition is the same in every lane."""
    if condition.size == 1:
        return a if condition.item() else b
    return np.where(condition, a, b)


elementwise("selp", _TYPES, "T T T pred", select)
