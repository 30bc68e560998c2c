"""Logic, shifts and bit fields."""

import functools

import numpy as np

from cutlass_nb.emulator.instructions.form import Form, Function, decodes, elementwise
from cutlass_nb.emulator.machine.batch import Action
from cutlass_nb.ptx.types import BITS, INTEGERS, bit_count, raw

_NOT_FOUND = 0xFFFFFFFF


def _amount(count: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Clamps a shift count to the width of `like`, and casts it to that dtype.

    At that count NumPy, like PTX, shifts every bit out.
    """
    return np.minimum(count, bit_count(like)).astype(like.dtype)


def _low_bits(count: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A mask of the lowest `count` bits, in the type of `like`."""
    return ~(~np.zeros((1, 1), like.dtype) << _amount(count, like))


def _bit_length(a: np.ndarray) -> np.ndarray:
    for step in (1, 2, 4, 8, 16, 32):
        a = a | a >> step
    return np.bitwise_count(a).astype(np.uint32)


def _reverse(a: np.ndarray) -> np.ndarray:
    bits = np.unpackbits(np.ascontiguousarray(a.byteswap()).view(np.uint8), axis=-1)
    return np.packbits(bits, axis=-1, bitorder="little").view(a.dtype)


def _field_bound(x: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The start or length `x` of a bit field for `bfe` or `bfi`, clamped to the width of `like`.

    PTX wants it below 256. An H100 ignores its higher bits, but only for 32-bit types.
    """
    return _amount(x & 0xFF if like.itemsize == 4 else x, like)


def _extract(a: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
    """`bfe`: a bit field, sign-extended if `a` is signed."""
    shifted = a >> _field_bound(start, a)
    spare = bit_count(a) - _field_bound(length, a)
    return shifted << spare >> spare


def _insert(field: np.ndarray, base: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
    """`bfi`: `base`, with the low `length` bits of `field` put in at bit `start`."""
    shift = _field_bound(start, base)
    mask = _low_bits(_field_bound(length, base), base) << shift
    return base & ~mask | field << shift & mask


def _joined(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return high.astype(np.uint64) << 32 | low


def _permute(a: np.ndarray, b: np.ndarray, selectors: np.ndarray) -> np.ndarray:
    """`prmt`: each nibble of `selectors` picks a byte of `a` or `b` or, if its top bit is set, that byte's sign."""
    pool = _joined(a, b)
    result = np.zeros((1, 1), np.uint32)
    for i in range(4):
        selector = selectors >> 4 * i
        byte = (pool >> 8 * (selector & 7)).astype(np.uint32) & 0xFF
        if (selector & 8).any():
            byte = np.where(selector & 8, (byte >> 7) * 0xFF, byte)
        result = result | byte << 8 * i
    return result


# The selectors that each of prmt's modes has for the four values of its last operand.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@decodes("prmt")
def _permutation(form: Form) -> Action:
    types = [form.choice("b32")] * 4
    if mode := form.option(*_PERMUTATIONS):
        selectors = np.array(_PERMUTATIONS[mode], np.uint32)
        return form.apply(lambda a, b, c: _permute(a, b, selectors[c & 3]), *types)
    return form.apply(_permute, *types)


def _limit(form: Form) -> Function:
    """Consumes the modifier `.clamp` or `.wrap`, and returns its function of a bit count: min(n, 32) or n % 32."""
    clamps = form.choice("clamp", "wrap") == "clamp"
    return lambda count: np.minimum(count, 32) if clamps else count & 31


@decodes("szext")
def _extend(form: Form) -> Action:
    type, limit = form.type(), _limit(form)
    return form.apply(lambda a, count: _extract(a, np.zeros_like(count), limit(count)), type, type, "u32")


@decodes("bmsk")
def _mask(form: Form) -> Action:
    limit = _limit(form)
    return form.apply(lambda start, count: _low_bits(limit(count), count) << limit(start), *[form.choice("b32")] * 3)


def _find_nth_bit(mask: np.ndarray, base: np.ndarray, n: np.ndarray) -> np.ndarray:
    """`fns`: the position of the nth set bit of `mask` from bit `base`, upwards or, for negative n, downwards.

    For n = 0, only `base` is looked at. The result is 0xFFFFFFFF if there is no such bit.
    """
    mask, base, n, bit = mask[..., None], base[..., None], n[..., None], np.arange(32, dtype=np.uint32)
    on_the_way = np.where(n > 0, bit >= base, np.where(n < 0, bit <= base, bit == base))
    ones = on_the_way & (mask >> bit & 1 == 1)
    rank = ones.cumsum(axis=-1)
    found = ones & (rank == np.where(n > 0, n, rank[..., -1:] + np.minimum(n + 1, 0)))
    return np.where(found.any(axis=-1), found.argmax(axis=-1), _NOT_FOUND)


@decodes("lop3")
def _lookup(form: Form) -> Action:
    """Decodes `lop3`: any bitwise function of three operands, given by its truth table in the last operand."""
    type, table = form.type(), form.integer(-1)

    def lookup(a: np.ndarray, b: np.ndarray, c: np.ndarray, _: np.ndarray) -> np.ndarray:
        rows = (row for row in range(8) if table >> row & 1)
        terms = ((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows)
        return functools.reduce(np.bitwise_or, terms, np.zeros_like(a))

    return form.apply(lookup, *[type] * 5)


@decodes("shf")
def _funnel_shift(form: Form) -> Action:
    type, left, limit = form.type(), form.choice("l", "r") == "l", _limit(form)

    def shift(low: np.ndarray, high: np.ndarray, count: np.ndarray) -> np.ndarray:
        return _joined(low, high) >> (32 - limit(count) if left else limit(count))

    return form.apply(shift, type, type, type, "u32")


@decodes("bfind")
def _find_top_bit(form: Form) -> Action:
    type, from_top = form.type(), form.flag("shiftamt")

    def find(a: np.ndarray) -> np.ndarray:
        length = _bit_length(np.where(a < 0, ~a, a).view(raw(a.dtype)))
        return np.where(length == 0, _NOT_FOUND, bit_count(a) - length if from_top else length - 1)

    return form.apply(find, "u32", type)


elementwise("and", (*BITS, "pred"), "T T T", np.bitwise_and)
elementwise("or", (*BITS, "pred"), "T T T", np.bitwise_or)
elementwise("xor", (*BITS, "pred"), "T T T", np.bitwise_xor)
elementwise("not", (*BITS, "pred"), "T T", np.invert)
elementwise("cnot", BITS, "T T", np.logical_not)
elementwise("shl", BITS, "T T u32", lambda a, count: a << _amount(count, a))
elementwise("shr", (*BITS, *INTEGERS), "T T u32", lambda a, count: a >> _amount(count, a))
elementwise("popc", BITS, "u32 T", np.bitwise_count)
elementwise("clz", BITS, "u32 T", lambda a: bit_count(a) - _bit_length(a))
elementwise("brev", BITS, "T T", _reverse)
elementwise("bfe", INTEGERS, "T T u32 u32", _extract)
elementwise("bfi", BITS, "T T T u32 u32", _insert)
_BASES = (lambda mask, base, n: base > 31, "Undefined fns", "searches from a bit above 31, and uses the result")
elementwise("fns", ("b32",), "T T T s32", _find_nth_bit, _BASES)
