"""NVIDIA's own kernels, unmodified. Each case's `PRODUCTS` entry is what NumPy says that it should write."""

from pathlib import Path

import numpy as np

import cutlass_nb as cn
from tests.recordings.harness import Case

M, N = 256, 128
PRODUCTS = {}
KERNEL = """#include <cutlass_gemm.cuh>
__global__ void gemm(void* a, void* b, void* d, int m, int n, int k, float alpha) {
  cutlass_gemm::run(a, b, d, m, n, k, alpha);
}"""


def matrices(rng, k, dtype):
    return rng.integers(-3, 4, (M, k)).astype(dtype), rng.integers(-3, 4, (k, N)).astype(dtype)


def default_gemm(name, dtype, k, alpha, layouts, **macros):
    macros |= {"TILE": f"128, 128, {macros['TILE']}", "WARP_TILE": f"64, 64, {macros['TILE']}"}
    macros |= dict(zip(("LAYOUT_A", "LAYOUT_B", "LAYOUT_D"), layouts, strict=True))
    source = "".join(f"#define {macro} {value}\n" for macro, value in macros.items()) + KERNEL

    def stored(matrix, layout):
        if "Interleaved" in layout:
            return cn.pack(matrix, layout, reorder=layout.startswith("Row")).buffer.view(dtype)
        return matrix.ravel("C" if layout == "RowMajor" else "F")

    def arguments(rng):
        a, b = matrices(rng, k, dtype)
        return stored(a, layouts[0]), stored(b, layouts[1]), np.zeros(M * N, dtype), M, N, k, alpha

    def product():
        a, b = matrices(np.random.default_rng(0), k, np.float64)
        exact = alpha * a @ b
        return stored((np.rint(exact).clip(-128, 127) if dtype == np.int8 else exact).astype(dtype), layouts[2])

    PRODUCTS[name] = product
    return Case(name, source, "gemm", (2, 1), 128, arguments, options=cn.cutlass_options(), counted=True)


def cute_arguments(rng):
    a, b = rng.integers(-8, 9, (128, 64)), rng.integers(-8, 9, (64, 64))
    return a.astype(np.float16), b.astype(np.float16), np.zeros((128, 64), np.float32)


def cute_product():
    a, b, _ = cute_arguments(np.random.default_rng(0))
    return a.astype(np.float32) @ b.astype(np.float32).T


PRODUCTS["cute"] = cute_product
CASES = [
    default_gemm(
        "sm75_interleaved",
        np.int8,
        256,
        0.5,
        ("ColumnMajorInterleaved<32>", "RowMajorInterleaved<32>", "ColumnMajorInterleaved<32>"),
        ELEMENT="int8_t",
        ALIGNMENT=16,
        OP_CLASS="OpClassTensorOp",
        ARCH="Sm75",
        TILE=64,
        INSTRUCTION="8, 8, 16",
        EPILOGUE="LinearCombinationClamp<int8_t, 8, int, float>",
        STAGES=2,
        OPERATOR="OpMultiplyAddSaturate",
    ),
    default_gemm(
        "sm60_half",
        np.float16,
        32,
        0.5,
        ("ColumnMajor", "RowMajor", "RowMajor"),
        ELEMENT="half_t",
        ALIGNMENT=1,
        OP_CLASS="OpClassSimt",
        ARCH="Sm60",
        TILE=8,
        INSTRUCTION="1, 1, 1",
        EPILOGUE="LinearCombination<half_t, 1, half_t, half_t>",
        STAGES=2,
    ),
    default_gemm(
        "sm61_dp4a",
        np.int8,
        96,
        1.5,
        ("RowMajor", "ColumnMajor", "RowMajor"),
        ELEMENT="int8_t",
        ALIGNMENT=4,
        OP_CLASS="OpClassSimt",
        ARCH="Sm61",
        TILE=32,
        INSTRUCTION="1, 1, 4",
        EPILOGUE="LinearCombinationClamp<int8_t, 1, int, float>",
        STAGES=2,
    ),
    default_gemm(
        "sm80_multistage",
        np.float16,
        160,
        0.5,
        ("RowMajor", "ColumnMajor", "RowMajor"),
        ELEMENT="half_t",
        ALIGNMENT=8,
        OP_CLASS="OpClassTensorOp",
        ARCH="Sm80",
        TILE=32,
        INSTRUCTION="16, 8, 16",
        EPILOGUE="LinearCombination<half_t, 8, float, float>",
        STAGES=3,
    ),
    Case(
        "cute",
        Path(__file__).with_name("cutlass_cute.cu").read_text(),
        "tiled",
        2,
        128,
        cute_arguments,
        options=cn.cutlass_options(),
        counted=True,
    ),
]
