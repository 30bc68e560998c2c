import numpy as np
import pytest

import cutlass_nb as cn
from tests.recordings.cases.matrix import FLOATS
from tests.recordings.cases.wmma import CASES, PRODUCTS, width


def matrix(memory, type, rows, columns, order):
    bits = width(type)
    if type in FLOATS:
        values = memory.view(FLOATS[type]).astype(np.float64)
    else:
        weights = 2 ** np.arange(bits) * np.where((np.arange(bits) == bits - 1) & (type[0] == "s"), -1, 1)
        values = np.unpackbits(memory.view(np.uint8), bitorder="little").reshape(-1, bits) @ weights
    lines, length = (rows, columns) if order == "row" else (columns, rows)
    stride = ((length * bits + 127) // 128 + 1) * 128 // bits
    stored = values[: lines * stride].reshape(lines, stride)[:, :length]
    return stored if order == "row" else stored.T


@pytest.mark.parametrize("case", [case for case in CASES if case.name in PRODUCTS], ids=list(PRODUCTS))
def test_products_equal_numpys(case):
    inputs, outputs, _ = arguments = case.fresh_arguments()
    case.compiled("emulator")(case.grid, case.block, arguments)
    for product, (a, b, c), d in zip(PRODUCTS[case.name], inputs, outputs, strict=True):
        (m, n, k), type, sum, orders = product
        a, b = matrix(a, type, m, k, orders[0]), matrix(b, type, k, n, orders[1])
        c, d = (matrix(each, sum, m, n, orders[2]) for each in (c, d))
        expected = (a[..., None] | b).sum(axis=1) if type == "b1" else a @ b  # XOR and AND add up to OR
        assert (d == expected + c).all(), product


def test_warps_and_blocks_have_their_own_tiles_and_stay_in_bounds():
    source = """#include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void k(const half* a, const half* b, float* d) {
      int row = 16 * blockIdx.x, column = 16 * (threadIdx.x / 32);
      fragment<matrix_a, 16, 16, 16, half, row_major> x;
      fragment<matrix_b, 16, 16, 16, half, row_major> y;
      fragment<accumulator, 16, 16, 16, float> z;
      fill_fragment(z, 1);
      for (int k = 0; k < 32; k += 16) {
        load_matrix_sync(x, a + 32 * row + k, 32);
        load_matrix_sync(y, b + 32 * k + column, 32);
        mma_sync(z, x, y, z);
      }
      for (int i = 0; i < z.num_elements; ++i) z.x[i] *= 2;
      store_matrix_sync(d + 32 * row + column, z, 32, mem_row_major);
    }"""
    a, b = (np.random.default_rng(rows).integers(-4, 5, (rows, 32)).astype(np.float16) for rows in (48, 32))
    d, kernel = np.zeros((48, 32), np.float32), cn.Kernel(source, "k", backend="emulator")
    kernel(3, 64, (a, b, d))
    assert (d == 2 * (a @ b + 1)).all()
    with pytest.raises(cn.LaunchError, match="out of bounds"):
        kernel(4, 64, (a, b, d))


def test_warps_may_load_from_different_arrays(kernel):
    body = """fragment<accumulator, 16, 16, 16, float> z;
              load_matrix_sync(z, t < 32 ? a : b, 16, mem_row_major);
              store_matrix_sync(d + 256 * (t / 32), z, 16, mem_col_major);"""
    x, d = np.arange(512, dtype=np.float32).reshape(2, 16, 16), np.zeros((2, 16, 16), np.float32)
    prelude = "#include <mma.h>\nusing namespace nvcuda::wmma;"
    kernel("const float* a, const float* b, float* d", body, prelude)(1, 64, (x[0].copy(), x[1].copy(), d))
    assert (d == x.swapaxes(1, 2)).all()
