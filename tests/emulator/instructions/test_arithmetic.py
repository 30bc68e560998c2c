"""Single instructions, in inline PTX, against Python's exact integers and fractions."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest

CONSTRAINTS = {16: ("h", "short"), 32: ("r", "int"), 64: ("l", "long long")}


def run_each(kernel, instructions, operands):
    """Runs each (text, result bits, operand bits) on rows of three raw operands. Returns [instruction][row]."""
    lines = []
    for n, (text, result, sources) in enumerate(instructions):
        inputs = ", ".join(
            f'"{CONSTRAINTS[bits][0]}"(({CONSTRAINTS[bits][1]})in[3 * i + {j}])' for j, bits in enumerate(sources)
        )
        letter, ctype = CONSTRAINTS[result]
        text = text if "%" in text else f"{text} " + ", ".join(f"%{j}" for j in range(len(sources) + 1))
        end = "" if text.endswith("}") and text.startswith("{") else ";"
        statement = f'asm("{text}{end}" : "={letter}"(r) : {inputs});'
        lines.append(f"{{ unsigned {ctype} r; {statement} out[{n} * rows + i] = r; }}")
    launch = kernel(
        "const unsigned long long* in, unsigned long long* out, int rows", "\n".join(["if (i >= rows) return;", *lines])
    )
    out = np.zeros((len(instructions), len(operands)), np.uint64)
    launch(-(-len(operands) // 128), 128, (np.array(operands, np.uint64), out, len(operands)))
    return out.tolist()


def wrap(value, bits, signed):
    value = int(value) % 2**bits
    return value - 2**bits if signed and value >> bits - 1 else value


def clamp(value, bits, signed):
    least = -(2 ** (bits - 1)) if signed else 0
    return min(max(value, least), least + 2**bits - 1)


def integer_rows(bits):
    rng = random.Random(bits)
    edges = [0, 1, 5, bits - 1, bits, 2**bits - 1, 2 ** (bits - 1), 2 ** (bits - 1) - 1]
    draws = [[rng.getrandbits(rng.choice([5, bits // 2, bits, bits])) for _ in range(3)] for _ in range(300)]
    return [*itertools.product(edges, repeat=3), *draws]


def check_integers(kernel, table, bits, signed):
    """`table` maps an instruction to the exact value, which is None where it is undefined."""
    rows = integer_rows(bits)
    for (form, exact), results in zip(table.items(), run_each(kernel, list(table), rows), strict=True):
        for row, result in zip(rows, results, strict=True):
            operands = [wrap(value, size, signed) for value, size in zip(row, form[2], strict=False)]
            if (expected := exact(*operands)) is not None:
                assert result == int(expected) % 2 ** form[1], (form, operands)


@pytest.mark.parametrize("type", ["s16", "u16", "s32", "u32", "s64", "u64"])
def test_integer_instructions(kernel, type):
    n, signed, b = int(type[1:]), type[0] == "s", f"b{type[1:]}"
    one, two, three = (n,), (n, n), (n, n, n)
    unless_zero = f"{{ .reg .pred p; setp.ne.{type} p, %2, 0; @p NAME.{type} %0, %1, %2; }}"
    table = {
        (f"add.{type}", n, two): lambda a, b: a + b,
        (f"sub.{type}", n, two): lambda a, b: a - b,
        (f"mul.lo.{type}", n, two): lambda a, b: a * b,
        (f"mul.hi.{type}", n, two): lambda a, b: a * b >> n,
        (f"mad.lo.{type}", n, three): lambda a, b, c: a * b + c,
        (unless_zero.replace("NAME", "div"), n, two): lambda a, b: math.trunc(Fraction(a, b)) if b else None,
        (unless_zero.replace("NAME", "rem"), n, two): lambda a, b: a - b * math.trunc(Fraction(a, b)) if b else None,
        (f"min.{type}", n, two): min,
        (f"max.{type}", n, two): max,
        (f"xor.{b}", n, two): lambda a, b: a ^ b,
        (f"shl.{b}", n, (n, 32)): lambda a, b: a << b if 0 <= b < 256 else None,
        (f"shr.{type}", n, (n, 32)): lambda a, b: a >> b if 0 <= b < 256 else None,
        (f"set.lt.u32.{type}", 32, two): lambda a, b: -(a < b),
        (f"cvt.s64.{type}", 64, one): lambda a: a,
        (f"cvt.sat.s8.{type}", 32, one): lambda a: clamp(a, 8, True),
        (f"cvt.sat.u8.{type}", 32, one): lambda a: clamp(a, 8, False),
    }
    if n < 64:
        table[f"mul.wide.{type}", 2 * n, two] = lambda a, b: a * b
    if n > 16:
        table |= {
            (f"sad.{type}", n, three): lambda a, b, c: abs(a - b) + c,
            (f"{{ .reg .{b} x; add.cc.{type} x, %1, %2; addc.cc.{type} x, %3, 0; addc.{type} %0, 0, 0; }}", n, three): (
                lambda a, b, c: c % 2**n + (a % 2**n + b % 2**n >> n) >> n
            ),
            (f"{{ .reg .{b} x; sub.cc.{type} x, %1, %2; subc.{type} %0, %3, 0; }}", n, three): (
                lambda a, b, c: c - (a % 2**n < b % 2**n)
            ),
            (f"{{ .reg .{b} x; mad.lo.cc.{type} x, %1, %2, %3; madc.hi.{type} %0, %1, %2, 0; }}", n, three): (
                lambda a, b, c: a * b + c % 2**n >> n
            ),
            (f"popc.{b}", 32, one): lambda a: (a % 2**n).bit_count(),
            (f"clz.{b}", 32, one): lambda a: n - (a % 2**n).bit_length(),
            (f"brev.{b}", n, one): lambda a: int(f"{a % 2**n:0{n}b}"[::-1], 2),
            (f"bfind.{type}", 32, one): lambda a: max(a, ~a).bit_length() - 1,
            (f"bfe.{type}", n, (n, 32, 32)): lambda a, start, length: (
                (wrap(a >> start, length, signed) if length else 0) if 0 <= start < 256 and 0 <= length < 256 else None
            ),
            (f"bfi.{b} %0, %1, %2, 5, 9", n, two): lambda a, b: b & ~(511 << 5) | (a & 511) << 5,
        }
    check_integers(kernel, table, n, signed)


def permute(a, b, selectors):
    pool = (a % 2**32 | b % 2**32 << 32).to_bytes(8, "little")
    picks = [selectors >> 4 * i & 15 for i in range(4)]
    return int.from_bytes(bytes(pool[p] if p < 8 else 255 * (pool[p - 8] > 127) for p in picks), "little")


def test_instructions_on_words(kernel):
    two, three = (32, 32), (32, 32, 32)
    table = {
        ("prmt.b32", 32, three): permute,
        ("lop3.b32 %0, %1, %2, %3, 0xCA", 32, three): lambda a, b, c: a & b | ~a & c,
        ("shf.l.wrap.b32", 32, three): lambda a, b, c: (b << 32 | a % 2**32) << c % 32 >> 32,
        ("shf.r.clamp.b32", 32, three): lambda a, b, c: (b << 32 | a % 2**32) >> min(c % 2**32, 32),
        ("add.sat.s32", 32, two): lambda a, b: clamp(a + b, 32, True),
        ("mul24.lo.s32", 32, two): lambda a, b: wrap(a, 24, True) * wrap(b, 24, True),
        ("abs.s32", 32, (32,)): abs,
        ("slct.b32.s32", 32, three): lambda a, b, c: a if c >= 0 else b,
        ("mov.b64 %0, {%1, %2}", 64, two): lambda a, b: b << 32 | a % 2**32,
        ("{ .reg .b16 lo, hi; mov.b32 {lo, hi}, %1; mov.b32 %0, {hi, lo}; }", 32, (32,)): lambda a: (
            a << 16 | a % 2**32 >> 16
        ),
        ("dp4a.s32.u32", 32, three): lambda a, b, c: (
            c + sum(wrap(a >> s, 8, True) * wrap(b >> s, 8, False) for s in (0, 8, 16, 24))
        ),
    }
    for bits, signed in itertools.product((4, 8), (True, False)):
        table[f"cvt.pack.sat.{'us'[signed]}{bits}.s32.b32", 32, three] = lambda a, b, c, n=bits, signed=signed: (
            c << 2 * n | clamp(a, n, signed) % 2**n << n | clamp(b, n, signed) % 2**n
        )
    check_integers(kernel, table, 32, True)


FORMATS = {"f16": (11, 15), "bf16": (8, 127), "f32": (24, 127), "f64": (53, 1023)}  # precision, largest exponent
ROUNDINGS = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def rounded(exact, type, mode):
    """IEEE 754 rounding, from its definition."""
    precision, top = FORMATS[type]
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, 1 - top) - precision + 1)
    result = ROUNDINGS[mode](exact / step) * step
    largest = (2**precision - 1) * 2 ** (top - precision + 1)
    if abs(result) <= largest:
        return float(result)
    overflows = mode in ("rn", "rp" if exact > 0 else "rm")
    return (math.inf if overflows else float(largest)) * (1 if exact > 0 else -1)


def floats_of(raw, type):
    if type == "bf16":
        return floats_of(np.array(raw, np.uint64) << 16, "f32")
    size = int(type[1:]) // 8
    return np.array(raw, np.uint64).astype(f"u{size}").view(f"f{size}").tolist()


def float_rows(type):
    size, (precision, top) = int(type[1:]) // 8, FORMATS[type]
    rng, info = np.random.default_rng(size), np.finfo(f"f{size}")
    edges = list(itertools.product([1, -1.5, info.max, info.tiny, -info.smallest_subnormal], repeat=3))
    ordinary = rng.normal(size=(60, 3))
    cancelling = np.column_stack([ordinary[:, :2], -ordinary[:, 0] * ordinary[:, 1]])
    extreme = rng.uniform(-1, 1, (60, 3)) * 2.0 ** rng.integers(-top - 20, top, (60, 3))
    # The product lies midway between two floats, and only a far smaller addend breaks the tie.
    ties = [(1 + 2.0 ** -(precision // 2), 1 + 2.0 ** (-precision // 2), s * 2.0**-120) for s in (1, -1)]
    rows = np.concatenate([edges, ordinary, cancelling, extreme, ties]).astype(f"f{size}")
    return rows[rows.all(axis=1)].view(f"u{size}").tolist()


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_floats_round_correctly_in_every_mode(kernel, type):
    n, rows = int(type[1:]), float_rows(type)
    operations = [
        (f"add.{{}}.{type}", type, 2, lambda a, b, c: a + b),
        (f"sub.{{}}.{type}", type, 2, lambda a, b, c: a - b),
        (f"mul.{{}}.{type}", type, 2, lambda a, b, c: a * b),
        (f"div.{{}}.{type}", type, 2, lambda a, b, c: a / b),
        (f"fma.{{}}.{type}", type, 3, lambda a, b, c: a * b + c),
        *((f"cvt.{{}}.{to}.{type}", to, 1, lambda a, b, c: a) for to in FORMATS if int(to[-2:]) < n),
    ]
    cases = list(itertools.product(operations, ROUNDINGS))
    forms = [(text.format(mode), int(to[-2:]), (n,) * arity) for (text, to, arity, _), mode in cases]
    operands = [[Fraction(x) for x in row] for row in floats_of(rows, type)]
    for ((text, to, _, exact), mode), results in zip(cases, run_each(kernel, forms, rows), strict=True):
        assert floats_of(results, to) == [rounded(exact(*row), to, mode) for row in operands], text.format(mode)


@pytest.mark.parametrize("integer", ["s32", "u32", "s64", "u64"])
@pytest.mark.parametrize("type", ["f32", "f64"])
def test_conversions_between_integers_and_floats(kernel, integer, type):
    bits, signed, n = int(integer[1:]), integer[0] == "s", int(type[1:])
    values = np.array(
        [0.5, 1.5, 2.5, -0.5, -2.5, 7.3, 2**31, -(2**31) - 1, 2**32, 2**63, -(2**63), 2**64, 1e30], f"f{n // 8}"
    )
    integers = [row[0] for row in integer_rows(bits)[448:]]
    rows = list(zip(integers, itertools.cycle(values.view(f"u{n // 8}").tolist()), integers))
    forms = [(f"cvt.{mode}.{type}.{integer}", n, (bits,)) for mode in ROUNDINGS]
    forms += [(f"cvt.{mode}i.{integer}.{type} %0, %2", bits, (bits, n)) for mode in ROUNDINGS]
    results = run_each(kernel, forms, rows)
    for mode, to_float, to_integer in zip(ROUNDINGS, results[:4], results[4:], strict=True):
        assert floats_of(to_float, type) == [rounded(Fraction(wrap(x, bits, signed)), type, mode) for x in integers]
        assert to_integer[: len(values)] == [clamp(ROUNDINGS[mode](x), bits, signed) % 2**bits for x in values.tolist()]


def test_nans_infinities_and_signed_zeros(kernel):
    nan, inf = math.nan, math.inf
    table = [
        ("min.f32", (nan, 2), 2),
        ("min.f32", (0.0, -0.0), -0.0),
        ("max.f32", (-0.0, 0.0), 0.0),
        ("max.NaN.f32", (nan, 2), nan),
        ("add.f32", (inf, -inf), nan),
        ("add.rm.f32", (1, -1), -0.0),
        ("add.rz.f32", (inf, 1), inf),
        ("mul.rp.f32", (-1, 0), -0.0),
        ("add.sat.f32", (nan, 1), 0.0),
        ("add.ftz.f32", (1e-40, 1e-40), 0.0),
        ("sqrt.rn.f32", (-1,), nan),
        ("rcp.rn.f32", (-0.0,), -inf),
        ("copysign.f32", (-1, 3), -3),
        ("cvt.rni.f32.f32", (-0.5,), -0.0),
        ("cvt.rzi.s32.f32", (nan,), 0.0),
        ("set.ne.u32.f32", (nan, 1), 0.0),
    ]
    rows = np.array([(*operands, 0, 0)[:3] for _, operands, _ in table], np.float32).view(np.uint32)
    results = run_each(kernel, [(text, 32, (32,) * len(operands)) for text, operands, _ in table], rows)
    for i, (text, _, expected) in enumerate(table):
        assert results[i][i] == (0x7FFFFFFF if expected is nan else np.float32(expected).view(np.uint32)), text


def test_the_maths_library(kernel):
    x = np.linspace(0.1, 20, 64)
    out = np.zeros((64, 6))
    body = """
        float f = x[i];
        double all[] = {expf(f), logf(f), tanhf(f), sinf(f), exp(x[i]), log(x[i])};
        for (int j = 0; j < 6; ++j) out[6 * i + j] = all[j];
    """
    kernel("const double* x, double* out", body)(1, 64, (x, out))
    np.testing.assert_allclose(out[:, :4].T, [np.exp(x), np.log(x), np.tanh(x), np.sin(x)], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(out[:, 4:].T, [np.exp(x), np.log(x)], rtol=1e-15)
