"""Correctly rounded floating point, in all four of PTX's modes, built from NumPy's round-to-nearest.

Rounding twice can give the wrong result. The remedy used here is to round "to odd" first, in a type at least two bits
wider: an inexact result gets its last bit set, which records that something was lost.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from cutlass_nb.ptx.types import raw

MODES = ("rn", "rz", "rm", "rp")
_SMALLEST_NORMAL = 0x00800000  # the bits of that float32


def narrow(wide: np.ndarray, dtype: np.dtype, mode: str) -> np.ndarray:
    """Rounds float64 values to a smaller float `dtype`, in the PTX `mode` "rn", "rz", "rm" or "rp".

    To avoid double rounding, they must be exact, or else rounded to odd: with the last bit set if anything was lost.
    """
    if dtype.itemsize < 4 and dtype != np.float16:  # ml_dtypes would round twice, by way of float32
        single = wide.astype(np.float32)
        wide = _to_odd(single, wide - single)
    nearest = wide.astype(dtype)
    if mode == "rn":
        return nearest
    rounded = nearest.astype(wide.dtype)
    return redirect(nearest, np.where(wide == rounded, 0, wide - rounded), mode)


def redirect(nearest: np.ndarray, error: np.ndarray, mode: str) -> np.ndarray:
    """Turns a result rounded to nearest into one rounded by `mode`. `error` has the sign of exact - nearest."""
    negative = np.signbit(nearest)
    too_large = np.where(negative, error > 0, error < 0)
    too_small = np.where(negative, error < 0, error > 0)
    outwards = {"rz": np.False_, "rm": negative, "rp": ~negative}[mode]
    bits = nearest.view(raw(nearest.dtype))
    return (bits + (too_small & outwards) - (too_large & ~outwards)).view(nearest.dtype)


def sum_to_odd(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a + b, rounded to odd: towards zero, with the last bit set if it is inexact. That is safe to round again."""
    return _to_odd(*two_sum(a, b))


def two_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """a + b rounded to nearest, and the exact error of that rounding (Knuth's TwoSum)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def fma(a: np.ndarray, b: np.ndarray, c: np.ndarray, mode: str) -> np.ndarray:
    """a * b + c in float32 or float64, rounded once by `mode`."""
    if mode == "rm":  # the mirror image of rounding up, down to the sign of an exact zero
        return -fma(-a, b, -c, "rp")
    return (_fma32 if a.dtype == np.float32 else _fma64)(a, b, c, mode)


def square_root(x: np.ndarray, mode: str) -> np.ndarray:
    """The square root of a float64, rounded in a mode other than to nearest."""
    fraction, exponent = np.frexp(x)
    scaled = np.ldexp(fraction, exponent & 1)  # its root has the same digits, and the residual cannot underflow
    root = np.sqrt(scaled)
    return redirect(np.sqrt(x), fma(-root, root, scaled, "rn"), mode)


def exactly(
    function: Callable[..., Any], estimate: np.ndarray, operands: list[np.ndarray], where: np.ndarray, mode: str
) -> np.ndarray:
    """Returns `function(*operands)` in float64, computed in exact fractions and rounded in a PTX `mode`.

    This is slow, so it is done only in the lanes of the mask `where` whose operands are finite. The other lanes, and
    results of exactly zero, keep their `estimate`.
    """
    operands = [np.broadcast_to(operand, estimate.shape) for operand in operands]
    where = where & np.isfinite(operands).all(axis=0)
    nearest, error = estimate.copy(), np.zeros(estimate.shape)
    for lane in zip(*np.nonzero(where), strict=True):
        if exact := function(*(Fraction(operand[lane]) for operand in operands)):
            try:
                nearest[lane] = rounded = float(exact)
            except OverflowError:
                nearest[lane] = rounded = math.inf if exact > 0 else -math.inf
            error[lane] = (exact > rounded) - (exact < rounded)
    return nearest if mode == "rn" else redirect(nearest, error, mode)


def _fma32(a: np.ndarray, b: np.ndarray, c: np.ndarray, mode: str) -> np.ndarray:
    product = np.multiply(a, b, dtype=np.float64)  # exact
    if mode == "rn":
        # Rounding twice is harmless unless the first lands midway between two floats, or among the subnormals.
        total = product + c
        result = total.astype(np.float32)
        suspect = total.view(np.uint64).astype(np.uint32) << 3 == 1 << 31
        suspect |= (result.view(np.uint32) << 1) - 1 < 2 * _SMALLEST_NORMAL  # without its sign, and not zero
        if len(doubtful := np.flatnonzero(suspect)):
            terms = (np.broadcast_to(term, total.shape).flat[doubtful] for term in (product, c))
            result.flat[doubtful] = sum_to_odd(*terms)
        return result
    return narrow(sum_to_odd(product, c), a.dtype, mode)


def _fma64(a: np.ndarray, b: np.ndarray, c: np.ndarray, mode: str) -> np.ndarray:
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total, remainder = two_sum(c, product)
    result, error = two_sum(total, sum_to_odd(remainder, lost))
    if mode != "rn":
        result = redirect(result, error, mode)

    # The steps above are exact unless one of them overflows or underflows.
    plain = np.where(np.isinf(c) & np.isfinite(a) & np.isfinite(b), c, product + c)
    safe = np.isfinite(error) & (np.abs(product) > 2.0**-900)
    estimate = np.where(safe & (result != 0), result, plain)
    unsafe = ~safe & (a != 0) & (b != 0)
    return exactly(lambda a, b, c: a * b + c, estimate, [a, b, c], unsafe, mode) if unsafe.any() else estimate


def _halves(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Splits a double into two of 26 bits each, whose products are exact (Veltkamp's split)."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _to_odd(nearest: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Turns a result rounded to nearest into one rounded to odd: towards zero, with the last bit set if inexact.

    `error` has the sign of exact - nearest.
    """
    inexact = (error < 0) | (error > 0)
    return (redirect(nearest, error, "rz").view(raw(nearest.dtype)) | inexact).view(nearest.dtype)
