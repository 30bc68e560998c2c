"""Integer arithmetic."""

import operator

import numpy as np

from cutlass_nb.emulator.instructions.form import Form, Function, decodes, elementwise
from cutlass_nb.emulator.machine.batch import Action, Batch
from cutlass_nb.ptx.instruction import CARRY
from cutlass_nb.ptx.operands import SINK
from cutlass_nb.ptx.types import DTYPES, INTEGERS, SIGNED, bit_count, element_of, pack, raw, unpack

_PAIRS = ("s16x2", "u16x2")


def saturate(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Clamps integers to the range of another integer type."""
    have, want = np.iinfo(values.dtype), np.iinfo(dtype)
    return np.minimum(np.maximum(values, max(have.min, want.min)), min(have.max, want.max)).astype(dtype)


def _wide_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.multiply(a, b, dtype=f"{a.dtype.kind}{2 * a.itemsize}")


def _high_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The upper half of the full product, as `mul.hi` gives. NumPy has no 128-bit type, so 64-bit factors are split."""
    if a.itemsize < 8:
        return (_wide_product(a, b) >> bit_count(a)).astype(a.dtype)
    (a_high, a_low), (b_high, b_low) = (np.divmod(x.view(np.uint64), 1 << 32) for x in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    carry = a_low * b_high + (middle & 0xFFFFFFFF) >> 32
    unsigned = (a_high * b_high + (middle >> 32) + carry).view(a.dtype)
    return unsigned - (a < 0) * b - (b < 0) * a


def _product24(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The 48-bit product of the low 24 bits of each factor."""
    return _wide_product(a << 8 >> 8, b << 8 >> 8)


_PRODUCTS: dict[str, dict[str, Function]] = {
    "": {"lo": operator.mul, "hi": _high_product, "wide": _wide_product},
    "24": {
        "lo": lambda a, b: _product24(a, b).astype(a.dtype),
        "hi": lambda a, b: (_product24(a, b) >> 16).astype(a.dtype),
    },
}


def _with_carry(form: Form, type: str, first_term: Function, subtracts: bool = False) -> Action:
    """Decodes an instruction that reads or writes the carry flag, such as `add.cc`, `subc` or `madc`.

    The result is x + last source, or x - last source if `subtracts`, with the carry. x is `first_term` applied to the
    other sources: their product for `mad`. As on a GPU, a subtraction adds the complement, so its flag means "no
    borrow". NVRTC's 128-bit division needs that.
    """
    write = form.destination(form.operands[0], type)
    *factors, last = (form.source(operand, type) for operand in form.operands[1:])
    carry_in = form.source(CARRY if form.name.endswith("c") else int(subtracts), "pred")
    carry_out = form.destination(CARRY if form.flag("cc") else SINK, "pred")
    unsigned = raw(DTYPES[type])

    def run(batch: Batch) -> None:
        a, b = first_term(*(read(batch) for read in factors)).view(unsigned), last(batch).view(unsigned)
        carry = carry_in(batch)
        total = a + (~b if subtracts else b) + carry
        write(batch, total)
        carry_out(batch, (total < a) | carry & (total == a))

    return run


@decodes("add", "sub", "addc", "subc", types=INTEGERS)
def _add(form: Form) -> Action:
    type, subtracts = form.type(), form.name.startswith("sub")
    operation = np.subtract if subtracts else np.add
    if form.name.endswith("c") or "cc" in form.modifiers:
        return _with_carry(form, type, lambda a: a, subtracts)
    if form.flag("sat"):
        return form.apply(lambda a, b: saturate(operation(a, b, dtype=np.int64), a.dtype), type, type, type)
    return form.apply(operation, type, type, type)


@decodes("mul", "mad", "madc", "mul24", "mad24", types=INTEGERS)
def _multiply(form: Form) -> Action:
    products = _PRODUCTS[form.name[3:].removesuffix("c")]
    type, part = form.type(), form.choice(*products)
    product = products[part]
    result = f"{type[0]}{2 * int(type[1:])}" if part == "wide" else type
    if form.name == "madc" or "cc" in form.modifiers:
        return _with_carry(form, type, product)
    if form.name.startswith("mul"):
        return form.apply(product, result, type, type)
    if form.flag("sat"):
        return form.apply(lambda a, b, c: saturate(product(a, b).astype(np.int64) + c, c.dtype), *[type] * 4)
    return form.apply(lambda a, b, c: product(a, b) + c, result, type, type, result)


@decodes("add", types=_PAIRS)
@decodes("min", "max", types=(*INTEGERS, *_PAIRS))
def _extreme_or_packed_sum(form: Form) -> Action:
    type, pick = form.type(), {"add": np.add, "min": np.minimum, "max": np.maximum}[form.name]
    function: Function = (lambda a, b: np.maximum(pick(a, b), 0)) if form.flag("relu") else pick
    if type not in _PAIRS:
        return form.apply(function, type, type, type)
    half = element_of(type)
    return form.apply(lambda a, b: pack(function(unpack(a, half), unpack(b, half)), a.dtype), type, type, type)


@decodes("vabsdiff2", "vabsdiff4")
def _packed_distance(form: Form) -> Action:
    """Decodes `vabsdiff2` and `vabsdiff4`: the absolute differences of packed unsigned 16-bit or 8-bit values.

    With `.add`, the result is their sum plus the last operand.
    """
    types, field = [form.choice("u32") for _ in range(3)], np.dtype(f"u{4 // int(form.name[-1])}")
    accumulates = form.flag("add")

    def distance(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        distances = _distance(unpack(a, field), unpack(b, field))
        return distances.sum(axis=-1, dtype=c.dtype) + c if accumulates else pack(distances, c.dtype)

    return form.apply(distance, *types, "u32")


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(a, b) - np.minimum(a, b)


@decodes("dp4a", "dp2a")
def _dot_product(form: Form) -> Action:
    a_type, b_type = form.type(), form.type()
    terms = int(form.name[2])
    skipped = 2 if terms == 2 and form.choice("lo", "hi") == "hi" else 0

    def field(word: np.ndarray, index: int, bits: int) -> np.ndarray:
        return (word << 32 - bits * (index + 1) >> 32 - bits).view(DTYPES["s32"])

    def dot(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        return sum((field(a, i, 32 // terms) * field(b, skipped + i, 8) for i in range(terms)), start=c)

    return form.apply(dot, "s32", a_type, b_type, "s32")


_DIVISORS = (lambda a, b: b == 0, "Division by zero", "divides an integer by zero, and uses the result")
elementwise("div", INTEGERS, "T T T", lambda a, b: (a - np.fmod(a, b)) // b, _DIVISORS)  # towards zero, unlike //
elementwise("rem", INTEGERS, "T T T", np.fmod, _DIVISORS)
elementwise("abs", SIGNED, "T T", np.abs)
elementwise("neg", SIGNED, "T T", np.negative)
elementwise("sad", INTEGERS, "T T T T", lambda a, b, c: _distance(a, b) + c)
