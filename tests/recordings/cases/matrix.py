"""`mma.sync` in every form, on raw registers, and the instructions that move its fragments."""

import itertools

import ml_dtypes
import numpy as np

import cutlass_nb as cn
from tests.recordings.harness import Case

FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}
LANE_BYTES = 64  # room for the largest fragment


def lane_bytes(rng, type, fractions=False):
    """[lane, byte]. Floats are small integers, whose sums are exact, or else fractions below 1 that use every bit."""
    if type not in FLOATS:
        return rng.integers(0, 256, (32, LANE_BYTES), np.uint8)
    shape = (32, LANE_BYTES // np.dtype(FLOATS[type]).itemsize)
    values = rng.integers(-(2**53), 2**53, shape) / 2**53 if fractions else rng.integers(-4, 5, shape)
    return values.astype(FLOATS[type]).view(np.uint8)


def statement(number, name):
    """Runs one instruction on in[number, operand, lane], and leaves its result in out[number, lane]."""
    mma = cn.hardware.mma(name)
    ctype, letter, bits = ("unsigned long long", "l", 64) if mma.a_type == "f64" else ("unsigned", "r", 32)
    counts = {operand: getattr(mma, operand).shape[1] * mma.bits(operand) // bits for operand in "dabc"}
    numbers = itertools.count()
    text = ", ".join("{" + ", ".join(f"%{next(numbers)}" for _ in range(n)) + "}" for n in counts.values())
    outputs = ", ".join(f'"={letter}"((({ctype}*)out[{number}][threadIdx.x])[{i}])' for i in range(counts["d"]))
    inputs = ", ".join(
        f'"{letter}"((({ctype}*)in[{number}][{position}][threadIdx.x])[{i}])'
        for position, operand in enumerate("abc")
        for i in range(counts[operand])
    )
    return f'  asm volatile("{name} {text};" : {outputs} : {inputs});\n'


def mma_case(name, instructions, fractions=False, near_limits=False, compare=None):
    head = f"__global__ void k(char (*in)[3][32][{LANE_BYTES}], char (*out)[32][32]) {{\n"
    source = head + "".join(itertools.starmap(statement, enumerate(instructions))) + "}"
    mmas = [cn.hardware.mma(each) for each in instructions]

    def arguments(rng):
        inputs = np.array([[lane_bytes(rng, t, fractions) for t in (m.a_type, m.b_type, m.c_type)] for m in mmas])
        if near_limits:
            sums = inputs.view(np.uint32)[:, 2]
            sums[:] = 2**31 - 128 + sums % 256
        return inputs, np.zeros((len(mmas), 32, 8), np.uint32)

    return Case(name, source, "k", 1, 32, arguments, compare=compare)


def within(dtype, bound):
    def compare(actual, recorded, position):
        np.testing.assert_allclose(actual.view(dtype), recorded.view(dtype), rtol=0, atol=bound)

    return compare


def named(*types, sums=""):
    names = (name for name in cn.hardware.mma_names() if name.startswith("mma"))
    return [name for name in names if name.split(".")[7] in types and name.split(".")[6].startswith(sums)]


def with_option(names, *options):
    return [name.replace(".row.col", f".row.col.{option}") for name in names for option in options]


def move(number, count, trans):
    """out[number] gets the registers that ldmatrix fills, and the memory that stmatrix then makes of other ones."""
    vector = "{" + ", ".join(f"%{j}" for j in range(count)) + "}"
    outputs = ", ".join(f'"=r"(out[{number}][0][t][{j}])' for j in range(count))
    inputs = ", ".join(f'"r"(~in[t][{j}])' for j in range(count))
    form = f"sync.aligned.m8n8.x{count}{trans}.shared.b16"
    return f"""
  rows[t] = *(uint4*)in[t]; __syncwarp();
  asm volatile("ldmatrix.{form} {vector}, [%{count}];" : {outputs} : "r"(row) : "memory"); __syncwarp();
  asm volatile("stmatrix.{form} [%{count}], {vector};" :: {inputs}, "r"(row) : "memory"); __syncwarp();
  *(uint4*)out[{number}][1][t] = rows[t]; __syncwarp();"""


MOVES = (
    """__global__ void k(unsigned (*in)[4], unsigned (*out)[2][32][4], unsigned* moved) {
  __shared__ uint4 rows[32];
  const unsigned t = threadIdx.x, row = __cvta_generic_to_shared(rows + (6 * t + t / 16 + 3) % 32);
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(moved[t]) : "r"(in[t][0]));"""
    + "".join(move(i, *form) for i, form in enumerate(itertools.product((1, 2, 4), ("", ".trans"))))
    + "\n}"
)


def move_arguments(rng):
    return rng.integers(0, 2**32, (32, 4), np.uint32), np.zeros((6, 2, 32, 4), np.uint32), np.zeros(32, np.uint32)


INTEGERS = named("s8", "u8", "s4", "u4")
CASES = [
    mma_case("floats", named("f16", "bf16", "tf32", "f64")),
    mma_case("fp8", named("e4m3", "e5m2")),
    mma_case("integers", INTEGERS + named("b1")),
    mma_case("saturating", with_option(INTEGERS, "satfinite"), near_limits=True),
    mma_case("f64_rounding", with_option(named("f64"), "rn", "rz", "rm", "rp"), fractions=True),
    # Each of at most 17 terms below 1 may lose 2**-23 of a sum below 16.
    mma_case("f32_sums", named("f16", "bf16", "tf32", sums="f32"), fractions=True, compare=within(np.float32, 2**-16)),
    # One step of a half below 16.
    mma_case("f16_sums", named("f16", sums="f16"), fractions=True, compare=within(np.float16, 2**-7)),
    Case("moves", MOVES, "k", 1, 32, move_arguments, counted=True),
]
