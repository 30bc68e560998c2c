"""TMA's reductions and element types, tensor maps that a kernel makes, and `st.async` and `red.async`."""

from pathlib import Path

import ml_dtypes
import numpy as np

import cutlass_nb as cn
from tests.recordings.cases import hopper
from tests.recordings.harness import Case

HELPERS = hopper.SOURCE.partition("__global__")[0]
TEXT = Path(__file__).with_suffix(".cu").read_text()
BFLOAT16 = ml_dtypes.bfloat16


def source(operations=(), operation="add"):
    runs = " ".join(f'RUN({row}, "{each}")' for row, each in enumerate(operations))
    return HELPERS + TEXT.replace("OPERATIONS", runs).replace("OPERATION", f'"{operation}"')


def own_map(name, elemtype, itemsize, fill=0, swizzle=0, step=1, pitch=320):
    def arguments(rng):
        array = rng.integers(0, 2**32, (40, 80), np.uint32)
        # Ties of tf32, subnormal numbers, the largest float, infinity and NaNs.
        array[1, :8] = 0x3F801000, 0x3F803000, 0xBF801000, 0x3F801001, 0x00003001, 0x80401FFF, 0x007FFFFF, 0x80000000
        array[2, :6] = 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0xFFC01234, 0x7FFFFFFF, 0x7FA03000
        return array, np.zeros((3, 128), np.uint8), itemsize, pitch, step, np.zeros((3, hopper.DUMP), np.uint32)

    return Case(f"map_{name}", source(), f"own_map<{elemtype}, {fill}, {swizzle}>", 3, 32, arguments)


def numbers(rng, dtype, shape):
    """Floats are small whole numbers, so that their sums do not depend on the order of the blocks."""
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    return rng.integers(-50, 50, shape).astype(dtype)


def reduce_runs(name, dtype, *operations, blocks=2, scale=1):
    def arguments(rng):
        count = 256 // np.dtype(dtype).itemsize
        arrays = (numbers(rng, dtype, (rows, count)) for rows in (2, len(operations)))
        return tuple((each * scale).astype(dtype).view(np.uint32) for each in arrays)

    return Case(f"reduce_{name}", source(operations), "reduce_runs", blocks, 32, arguments)


def reduce_box(dtype, operation):
    def arguments(rng):
        columns = 64 // np.dtype(dtype).itemsize
        array, boxes = numbers(rng, dtype, (5, 2 * columns)), numbers(rng, dtype, (8, columns))
        return cn.tensor_map(array, (4, columns), 64), boxes.view(np.uint32)

    return Case(f"box_{operation}_{np.dtype(dtype)}", source(operation=operation), "reduce_box", 2, 32, arguments)


CASES = [
    own_map("u8", 0, 1, swizzle=2),
    own_map("f16_nan", 6, 2, fill=1, swizzle=3),
    own_map("bf16_nan", 10, 2, fill=1),
    own_map("f32_nan", 7, 4, fill=1),
    own_map("f64_nan", 9, 8, fill=1),
    own_map("f32_ftz", 8, 4),
    own_map("tf32", 11, 4, fill=1),
    own_map("tf32_ftz", 12, 4),
    own_map("every_third_row", 3, 4, step=3),
    own_map("one_row_repeated", 1, 2, pitch=0),
    reduce_runs("words", np.uint32, "add.u32", "min.u32", "max.s32", "and.b32", "or.b32", "xor.b32"),
    reduce_runs("counters", np.uint32, "inc.u32", "dec.u32", blocks=1),
    reduce_runs("doublewords", np.uint64, "add.u64", "min.s64", "max.u64", "xor.b64"),
    reduce_runs("f16", np.float16, "add.noftz.f16", "min.f16", "max.f16"),
    reduce_runs("bf16", BFLOAT16, "add.noftz.bf16", "min.bf16", "max.bf16"),
    reduce_runs("f32", np.float32, "add.f32"),
    reduce_runs("subnormal", np.float32, "add.f32", blocks=1, scale=2.0**-131),
    reduce_runs("f64", np.float64, "add.f64"),
    *(reduce_box(dtype, "add") for dtype in (np.float32, np.float16, BFLOAT16, np.uint64)),
    *(reduce_box(dtype, "min") for dtype in (np.int32, np.uint32)),
    Case("remote_stores", source(), "remote_stores", 6, 32, lambda rng: (np.zeros((6, hopper.DUMP), np.uint32),)),
]
