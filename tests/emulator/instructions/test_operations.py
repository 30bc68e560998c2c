"""Single operations against their definitions, on the operands that the recordings use."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import cutlass_nb as cn
from tests.recordings.cases._operations import FLOATS, SINGLES, cpp, ptx, table
from tests.recordings.cases.collectives import CELLS, MASKS, atomic, atomic_128, vector_atomic


@pytest.fixture
def run(backend):
    """For each operation, a row of bits for each operand and one for the result."""

    def rows(operations, **options):
        case = table("test", operations, **options)
        inputs, outputs = case.fresh_arguments()
        cn.Kernel(case.source, case.kernel, arch="sm_90a", backend=backend)(case.grid, case.block, (inputs, outputs))
        by_type = dict(zip(sorted({type for each in operations for type in each.sources}), inputs, strict=True))
        return [
            [*(by_type[type][i] for i, type in enumerate(operation.sources)), result]
            for operation, result in zip(operations, outputs, strict=True)
        ]

    return rows


def values(bits, dtype):
    with np.errstate(invalid="ignore"):
        return bits.astype(f"u{np.dtype(dtype).itemsize}").view(dtype).astype(float)


def nearest(exact, dtype):
    info = ml_dtypes.finfo(dtype)
    spacing = Fraction(2) ** (max(math.frexp(exact)[1] - 1, info.minexp) - info.nmant)
    rounded = float(round(exact / spacing) * spacing)
    return rounded if abs(rounded) <= float(info.max) else math.copysign(math.inf, rounded)


@pytest.mark.parametrize("type", ["f16", "bf16"])
def test_half_arithmetic_rounds_once(run, type):
    formulas = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "fma": lambda a, b, c: a * b + c}
    results = run([ptx(f"{name}.rn.{type}x2", 3 + (name == "fma")) for name in formulas])
    for formula, rows in zip(formulas.values(), results, strict=True):
        halves = np.hstack([values(np.array(rows) >> shift, FLOATS[type]) for shift in (0, 16)])
        for *operands, result in halves.T[np.isfinite(halves[:-1]).all(axis=0)]:
            assert result == nearest(formula(*map(Fraction, operands)), FLOATS[type])
        assert set((rows[-1] & 0xFFFF)[np.isnan(values(rows[-1], FLOATS[type]))]) == {0x7FFF}


def test_a_tiny_addend_breaks_a_tie(kernel):
    x = np.array([1.0625, 1.0625, 2.0**-100, 0], ml_dtypes.bfloat16)
    kernel("nv_bfloat16* x", "x[3] = __hfma(x[0], x[1], x[2]);", "#include <cuda_bf16.h>\n")(1, 1, (x,))
    assert float(x[3]) == 1.0625**2 + 2.0**-8


def test_fp8_is_the_nearest_finite_value(run):
    dtypes = {"e4m3x2": ml_dtypes.float8_e4m3fn, "e5m2x2": ml_dtypes.float8_e5m2}
    results = run([ptx(f"cvt.rn.satfinite.{type}.f32", "b16 f32 f32") for type in dtypes])
    for dtype, (high, low, pair) in zip(dtypes.values(), results, strict=True):
        largest = float(ml_dtypes.finfo(dtype).max)
        given = values(np.hstack([high, low]), np.float32).clip(-largest, largest)
        expected = [x if math.isnan(x) else nearest(Fraction(x), dtype) for x in given]
        np.testing.assert_array_equal(values(np.hstack([pair >> 8, pair]), dtype), expected)


def test_directed_roots_of_doubles_enclose_the_root(run):
    (x, below), (_, above) = values(np.array(run([ptx("sqrt.rm.f64", 2), ptx("sqrt.rp.f64", 2)])), np.float64)
    for lane in np.flatnonzero(np.isfinite(x) & (x >= 0)):
        low, high = Fraction(below[lane]) ** 2, Fraction(above[lane]) ** 2
        assert low == x[lane] == high or (low < x[lane] < high and above[lane] == np.nextafter(below[lane], np.inf))


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_the_math_library_agrees_with_the_hosts(run, type):
    names = "exp expm1 log log1p log10 sin cos tan asin atan sinh tanh asinh cbrt erf erfc tgamma"
    dtype, suffix = FLOATS[type], "f" * (type == "f32")
    results = run([cpp(f"{name}{suffix}(x)", f"{type} {type}") for name in names.split()], threads=SINGLES)
    for name, rows in zip(names.split(), results, strict=True):
        for x, result in values(np.array(rows), dtype).T:
            try:
                expected = getattr(math, name.replace("tgamma", "gamma"))(x)
            except (ValueError, OverflowError):
                assert not math.isfinite(result), (name, x)
                continue
            info = np.finfo(dtype)
            expected = expected * math.inf if abs(expected) > float(info.max) else expected
            assert result == pytest.approx(expected, rel=10 * float(info.eps), abs=float(info.tiny), nan_ok=True), (
                name,
                x,
            )


def nth_bit(mask, base, n):
    path = range(base, 32) if n > 0 else range(base, -1, -1) if n < 0 else [base]
    return ([bit for bit in path if mask >> bit & 1][max(abs(n) - 1, 0) :] or [-1])[0]


def fields(word, bits, signed=False):
    return np.array([word], np.uint32).view(f"{'i' if signed else 'u'}{bits // 8}").astype(int)


def word(fields, bits):
    return sum(int(field) % 2**bits << bits * i for i, field in enumerate(fields))


INTEGER_DEFINITIONS = {
    cpp("__fns(x, y % 32, int(z % 11) - 5)", "u32 u32 u32 u32"): lambda a, b, c: nth_bit(a, b % 32, c % 11 - 5),
    cpp("__vsadu4(x, y)", "u32 u32 u32"): lambda a, b: abs(fields(a, 8) - fields(b, 8)).sum(),
    cpp("__vabsdiffu4(x, y)", "u32 u32 u32"): lambda a, b: word(abs(fields(a, 8) - fields(b, 8)), 8),
    cpp("__vadd2(x, y)", "u32 u32 u32"): lambda a, b: word(fields(a, 16) + fields(b, 16), 16),
    ptx("min.relu.s16x2", 3): lambda a, b: word(np.minimum(fields(a, 16, True), fields(b, 16, True)).clip(0), 16),
    ptx("prmt.b32.f4e", 4): lambda a, b, c: (b << 32 | a) >> 8 * (c % 4),
    ptx("bmsk.clamp.b32", 3): lambda a, b: sum(1 << bit for bit in range(32) if a <= bit < a + b),
    ptx("szext.wrap.s32", 3): lambda a, b: a % 2 ** (b % 32) - (2 * a & 2 ** (b % 32)),
}


def test_integer_intrinsics(run):
    for (operation, definition), rows in zip(INTEGER_DEFINITIONS.items(), run([*INTEGER_DEFINITIONS]), strict=True):
        for *operands, result in np.array(rows).T.tolist():
            assert result == definition(*operands) % 2**32, (operation.label, operands)


def test_matches_and_reductions_keep_to_their_members(run):
    calls = [f"__match_any_sync({MASKS[1]}, x % 3)", f"__reduce_add_sync({MASKS[1]}, x)"]
    (x, peers), (_, totals) = run([cpp(call, "u32 u32") for call in calls])
    for t in range(len(x)):
        members = [other for other in range(len(x)) if other // 32 == t // 32 and other & 2 == t & 2]
        assert peers[t] == sum(1 << other % 32 for other in members if x[other] % 3 == x[t] % 3)
        assert totals[t] == x[members].sum() % 2**32


@np.errstate(all="ignore")
def test_atomics_on_pairs_vectors_and_128_bits(run):
    operations = [atomic("atom.add.noftz.f16x2", "shared"), vector_atomic("red.add.v2.f32"), atomic_128("cas", 0)]
    pairs, vectors, swaps = run(operations, prelude=CELLS)
    a, b, _, total = np.array(pairs, np.uint32).view(np.float16)
    np.testing.assert_array_equal(total, a + b)

    a, b, _, total = np.array(vectors, np.uint32).view(np.float32)
    a, b = (np.where(abs(x) < 2.0**-126, 0, x) for x in (a, b))
    np.testing.assert_array_equal(total, np.where(abs(a + b) < 2.0**-126, 0, a + b))

    a, b, c, new_and_old = swaps
    np.testing.assert_array_equal(new_and_old, np.where(a == b, c, a) + 3 * a)
