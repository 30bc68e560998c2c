"""Arithmetic on floats and doubles. Approximate instructions give the correctly rounded result."""

import operator

import ml_dtypes
import numpy as np

from cutlass_nb.emulator.batch import Action
from cutlass_nb.emulator.decoder import Form, Function, Unsupported, decodes, elementwise
from cutlass_nb.emulator.rounding import MODES, exactly, fma, narrow
from cutlass_nb.emulator.types import FLOATS, literal

_NAN = literal("0f7FFFFFFF", np.dtype(np.float32))  # the only NaN that single-precision arithmetic gives


def flush(x: np.ndarray) -> np.ndarray:
    """Subnormals as zeros of the same sign."""
    return np.where(np.abs(x) < ml_dtypes.finfo(x.dtype).tiny, x * x.dtype.type(0), x)


def clamp_to_unit(x: np.ndarray) -> np.ndarray:
    return np.where(x > 0, np.minimum(x, 1), 0).astype(x.dtype)


def rectify(x: np.ndarray) -> np.ndarray:
    return np.where(x <= 0, 0, x)


def _apply(form: Form, function: Function, arity: int) -> Action:
    """Wraps a function in the modifiers that all these instructions share."""
    type, flushes, saturates = form.type(), form.flag("ftz"), form.flag("sat")

    def compute(*operands: np.ndarray) -> np.ndarray:
        result = flush(function(*map(flush, operands))) if flushes else function(*operands)
        if saturates:
            return clamp_to_unit(result)
        if type == "f32" and (invalid := np.isnan(result)).any():
            return np.where(invalid, _NAN, result)
        return result

    form.instruction.cost = 2
    return form.apply(compute, *[type] * (1 + arity))


# Each of these as NumPy rounds it, and as a multiply-add that can round any way.
_SUMS: dict[str, tuple[Function, Function]] = {
    "add": (np.add, lambda a, b, mode: fma(a, np.ones_like(b), b, mode)),
    "sub": (np.subtract, lambda a, b, mode: fma(a, np.ones_like(b), -b, mode)),
    "mul": (np.multiply, lambda a, b, mode: fma(a, b, np.copysign(0, a * b), mode)),
}


@decodes(*_SUMS, types=FLOATS)
def _sum_or_product(form: Form) -> Action:
    nearest, directed = _SUMS[form.name]
    mode = form.option(*MODES) or "rn"
    return _apply(form, nearest if mode == "rn" else lambda a, b: directed(a, b, mode), 2)


@decodes("fma", "mad", types=FLOATS)
def _multiply_add(form: Form) -> Action:
    mode = form.choice(*MODES)
    return _apply(form, lambda a, b, c: fma(a, b, c, mode), 3)


_FUNCTIONS: dict[str, Function] = {
    "div": operator.truediv,
    "rcp": lambda x: 1 / x,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}


@decodes(*_FUNCTIONS, types=FLOATS)
def _function(form: Form) -> Action:
    function, arity = _FUNCTIONS[form.name], 2 if form.name == "div" else 1
    mode = "rn" if form.option("approx", "full") else form.choice(*MODES)

    def single(*operands: np.ndarray) -> np.ndarray:
        return narrow(function(*(x.astype(np.float64) for x in operands)), operands[0].dtype, mode)

    def directed_double(*operands: np.ndarray) -> np.ndarray:
        return exactly(function, function(*operands), list(operands), operands[-1] != 0, mode)

    if "f32" in form.modifiers:
        return _apply(form, single, arity)
    if mode != "rn" and form.name == "sqrt":
        raise Unsupported
    return _apply(form, function if mode == "rn" else directed_double, arity)


def extreme(form: Form) -> Function:
    """`min` or `max`, for any float type. -0 counts as less than +0."""
    least = form.name == "min"
    pick, keeps_nan = np.minimum if least else np.maximum, form.flag("NaN")

    def plain(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if not keeps_nan:  # np.fmin and np.fmax may not ignore a signalling NaN
            a, b = np.where(np.isnan(a), b, a), np.where(np.isnan(b), a, b)
        return np.where(a == b, np.where(np.signbit(a) == least, a, b), pick(a, b))

    def by_magnitude(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        magnitude = plain(np.abs(a), np.abs(b))
        return np.where(np.signbit(a) ^ np.signbit(b), -magnitude, magnitude)

    return by_magnitude if form.flag("xorsign") and form.choice("abs") else plain


@decodes("min", "max", types=FLOATS)
def _extreme(form: Form) -> Action:
    return _apply(form, extreme(form), 2)


@decodes("abs", "neg", types=FLOATS)
def _sign(form: Form) -> Action:
    return _apply(form, np.abs if form.name == "abs" else np.negative, 1)


_CLASSES: dict[str, Function] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda x: ~np.isnan(x),
    "notanumber": np.isnan,
    "normal": lambda x: np.isfinite(x) & (flush(x) == x),
    "subnormal": lambda x: np.isfinite(x) & (flush(x) != x),
}


@decodes("testp")
def _classify(form: Form) -> Action:
    return form.apply(_CLASSES[form.choice(*_CLASSES)], "pred", form.type())


elementwise("copysign", FLOATS, "T T T", lambda sign, magnitude: np.copysign(magnitude, sign))
