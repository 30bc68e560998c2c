"""Builds a case from a list of operations: a thread for each set of operands, a row of results for each operation."""

import itertools
import re
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.recordings.harness import Case

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
CPP_TYPES = {"f16": "half", "bf16": "nv_bfloat16", "f16x2": "half2", "bf16x2": "nv_bfloat162"}
CPP_TYPES |= {"f32": "float", "f64": "double", "s32": "int", "u32": "unsigned", "s64": "long long", "u64": "Bits"}
TYPE = r"[subf](?:8|16|32|64)(?:x2)?|bf16(?:x2)?|tf32|e\dm\dx2"
SINGLES, PAIRS = 112, 144  # the threads that run through values, then those that run through pairs of edge values

PRELUDE = """
#include <cuda_fp8.h>
using Bits = unsigned long long;
template <class T> __device__ T value(Bits bits) { T x; memcpy(&x, &bits, sizeof x); return x; }
template <class T> __device__ Bits bits_of(T x) { Bits bits = 0; memcpy(&bits, &x, sizeof x); return bits; }
"""


class Operation(NamedTuple):
    """`code` computes the bits `d` from the bits `a`, `b` and `c`.

    The result is exact unless `ulps` or `absolute` allows an error. Then, or with `any_nan`, all NaNs count as equal.
    """

    label: str
    code: str
    result: str
    sources: tuple
    ulps: float = 0
    absolute: float = 0
    any_nan: bool = False


def width(type):
    return 16 if type[0] == "e" else int(re.search(r"\d+", type)[0]) * (1 + ("x2" in type))


def ptx(opcode, types=None, text=None, **tolerance):
    """One instruction. `types` are the result's and the sources', by default those that the opcode names; a number
    there stands for so many of the opcode's last type. `text` replaces the plain statement."""
    named = [word for word in opcode.split(".") if re.fullmatch(TYPE, word)]
    result, *sources = named[-1:] * types if isinstance(types, int) else types.split() if types else named
    text = text or f"{opcode} {', '.join(f'%{i}' for i in range(1 + len(sources)))};"
    kinds = {8: ("h", "unsigned short"), 16: ("h", "unsigned short"), 32: ("r", "unsigned"), 64: ("l", "Bits")}
    inputs = ", ".join(
        f'"{kinds[width(t)][0]}"(({kinds[width(t)][1]}){x})' for t, x in zip(sources, "abc", strict=False)
    )
    letter, holder = kinds[width(result)]
    code = f'{holder} r; asm volatile("{text}" : "={letter}"(r) : {inputs}); d = r;'
    return Operation(opcode, code, result, tuple(sources), **{"any_nan": result == "f64", **tolerance})


def cpp(expression, types, **tolerance):
    """An expression in x, y and z. A source type such as `f32:small` has only values between 1/8 and 4 in size."""
    result, *sources = types.split()
    names = [(CPP_TYPES[type.split(":")[0]], x, a) for type, x, a in zip(sources, "xyz", "abc", strict=False)]
    code = "".join(f"auto {x} = value<{type}>({a}); " for type, x, a in names)
    code += f"d = bits_of<{CPP_TYPES[result]}>({expression});"
    return Operation(expression, code, result, tuple(sources), **{"any_nan": result == "f64", **tolerance})


def spellings(*parts):
    """Every opcode with one word from each part. Words are separated by spaces, and `-` is no word."""
    return [".".join(word for word in words if word != "-") for words in itertools.product(*map(str.split, parts))]


def float_bits(type, rng):
    """Twelve edge values, and then more that are worth a try."""
    info = ml_dtypes.finfo(FLOATS[type])
    unsigned, fraction, sign = f"u{info.bits // 8}", info.nmant, 1 << info.bits - 1
    one, infinity = (1 << info.nexp - 1) - 1 << fraction, (1 << info.nexp) - 1 << fraction
    edges = [0, sign, 1, sign | (1 << fraction) - 1, 1 << fraction, one + 1, sign | one, one - 1]
    edges += [infinity - 1, infinity, sign | infinity, infinity | 1 << fraction - 1 | 1]
    ties = [1 + odd * 2.0**-bits for bits in (3, 4, 8, 11, 24) for odd in (1, 3)]
    limits = [0.5, 1.5, 2.5, 127.5, 255.5, 464, 32767.5, 61440, 65520, 2.0**31, 2.0**32, 2.0**63, 2.0**64]
    tiny = [2.0**-10, 3 * 2.0**-17, 2.0**-25, 3 * 2.0**-134, 2.0**-150, 1 + 2.0**-8 + 2.0**-40]
    with np.errstate(over="ignore"):
        marked = np.array([*ties, *limits, *tiny, *(-x for x in ties[::3] + limits[::2])])
        # Some versions of ml_dtypes go by way of float32, and others round once.
        marked = (marked.astype(np.float32) if type == "bf16" else marked).astype(FLOATS[type])
    near_one = rng.integers(one - (6 << fraction), one + (6 << fraction), 36, np.uint64)
    near_one[::2] |= np.uint64(sign)
    return edges, [sign | infinity | 1, sign | infinity - 1, *marked.view(unsigned).tolist(), *near_one.tolist()]


def integer_bits(bits, rng):
    top = 1 << bits - 1
    edges = [0, 1, 2, 7, 31, 32, 33, top - 1, top, top + 1, 2 * top - 2, 2 * top - 1]
    ties = [sign * (2**kept + odd) for kept in (8, 11, 24, 53) for odd in (1, 3) for sign in (1, -1)]
    ties += [2**62 + 2**38 + 1, 2**30 + 2**22 + 1, 65519, 65520, 127, 128, -128, -129, 255, 256, 63, 64]
    return edges, [x % (2 * top) for x in ties] + rng.integers(0, min(40, 2 * top), 16).tolist()


def operands(type, rng):
    """Three rows of bits, one for each operand."""
    if type.endswith(":small"):
        fractions = rng.integers(1 << 20, 1 << 25, (3, SINGLES + PAIRS)) * rng.choice([-1, 1], (3, SINGLES + PAIRS))
        values = (fractions * 2.0**-23).astype(FLOATS[type.split(":")[0]])
        return values.view(f"u{values.itemsize}").astype(np.uint64)
    if type[0] == "e":
        return np.tile(np.arange(SINGLES + PAIRS, dtype=np.uint64) * 0x2501 % 0x10000, (3, 1))
    if type.endswith("x2"):
        return operands(type[:-2], rng) | np.roll(operands(type[:-2], rng), 5, axis=1) << 16
    edges, more = float_bits(type, rng) if type in FLOATS else integer_bits(width(type), rng)
    random = rng.integers(0, 2 ** width(type), (3, SINGLES - len(edges + more)), np.uint64)
    singles = np.hstack([np.tile(np.array(edges + more, np.uint64), (3, 1)), random])
    singles[1:] = rng.permuted(singles[1:], axis=1)
    first, second = np.divmod(np.arange(PAIRS), 12)
    return np.hstack([singles, np.array(edges, np.uint64)[[first, second, (first + 5 * second) % 12]]])


def agrees(operation, actual, expected):
    """For each thread, whether two rows of results are as close as the operation demands."""
    dtype = FLOATS.get(operation.result.removesuffix("x2").replace("tf32", "f32"))
    if not dtype or not (operation.ulps or operation.absolute or operation.any_nan):
        return actual == expected
    info, count = ml_dtypes.finfo(dtype), 1 + operation.result.endswith("x2")
    bits = [row[:, None].view(f"u{info.bits // 8}")[:, :count] for row in (actual, expected)]
    with np.errstate(all="ignore"):
        x, y = (each.view(dtype).astype(float) for each in bits)
        close = (bits[0] == bits[1]) | np.isnan(x) & np.isnan(y)
        if operation.ulps or operation.absolute:
            ulp = np.exp2(np.floor(np.log2(np.maximum(abs(y), float(info.tiny)))) - info.nmant)
            close |= np.isfinite(y) & (abs(x - y) <= operation.ulps * ulp + operation.absolute)
    return close.all(axis=1)


def table(name, operations, options=(), prelude="", threads=SINGLES + PAIRS):
    types = sorted({type for operation in operations for type in operation.sources})
    lines = []
    for row, operation in enumerate(operations):
        loads = [f"{'abc'[i]} = in[{3 * types.index(type) + i} * N + t]" for i, type in enumerate(operation.sources)]
        lines.append(f"{{ Bits {', '.join(loads)}, d; {operation.code} out[{row} * N + t] = d; }}")
    head = f"__global__ void k(const Bits* in, Bits* out) {{ const int N = {threads}, t = threadIdx.x;"

    def arguments(rng):
        inputs = np.array([operands(type, rng)[:, :threads] for type in types])
        return inputs, np.zeros((len(operations), threads), np.uint64)

    def compare(actual, recorded, position):
        inputs, problems = dict(zip(types, case.fresh_arguments()[0], strict=True)), []
        for operation, ours, theirs in zip(operations, actual, recorded, strict=True):
            wrong = np.flatnonzero(~agrees(operation, ours, theirs))
            for t in wrong[:3]:
                given = ", ".join(hex(inputs[type][i, t]) for i, type in enumerate(operation.sources))
                problems.append(f"{operation.label} ({given}): {ours[t]:#x}, not {theirs[t]:#x} [{len(wrong)} wrong]")
        assert not problems, "\n".join(problems)

    source = "\n".join([PRELUDE + prelude, head, *lines, "}"])
    case = Case(name, source, "k", 1, threads, arguments, options=options, compare=compare)
    return case
