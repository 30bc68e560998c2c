"""Three GEMMs in the emulator with every check on, the SGEMM beside Numba's simulator; and ten times the blocks."""

import os
import tracemalloc
from collections.abc import Callable

import numpy as np
from _turns import best_seconds

import cutlass_nb as cn

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
from numba import cuda, float32

SIDE, NUMBA_SIDE, TILE = 256, 32, 16
SOURCE = """
__global__ void sgemm(const float* a, const float* b, float* c, int n) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  const int x = threadIdx.x, y = threadIdx.y, row = 16 * blockIdx.y + y, column = 16 * blockIdx.x + x;
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    a_tile[y][x] = a[row * n + start + x];
    b_tile[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int i = 0; i < 16; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}"""


@cuda.jit
def numba_sgemm(a: np.ndarray, b: np.ndarray, c: np.ndarray, n: int) -> None:
    a_tile = cuda.shared.array((TILE, TILE), float32)
    b_tile = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    row, column = TILE * cuda.blockIdx.y + y, TILE * cuda.blockIdx.x + x
    total = float32(0)
    for start in range(0, n, TILE):
        a_tile[y, x] = a[row, start + x]
        b_tile[y, x] = b[start + y, column]
        cuda.syncthreads()
        for i in range(TILE):
            total += a_tile[y, i] * b_tile[i, x]
        cuda.syncthreads()
    c[row, column] = total


def operands(rows: int, side: int, dtype: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, B and their exact product."""
    a, b = (np.random.default_rng(0).integers(-128, 128, shape) for shape in [(rows, side), (side, side)])
    return a.astype(dtype), b.astype(dtype), a.astype(float) @ b


def sgemm(kernel: Callable[..., None], rows: int, side: int = SIDE) -> Callable[[], object]:
    a, b, product = operands(rows, side, "float32")
    c = np.zeros_like(a)

    def run() -> None:
        kernel((side // TILE, rows // TILE), (TILE, TILE), (a, b, c, side))

    run()
    assert np.array_equal(c, product)
    return run


def tensor_cores(rows: int) -> Callable[[], object]:
    a, b, product = operands(rows, SIDE, "int8")
    packed = cn.pack(a, "ColumnMajorInterleaved<32>"), cn.pack(b, "RowMajorInterleaved<32>")
    plan = cn.plan(*packed, out_layout="ColumnMajorInterleaved<32>", kernel="interleaved", backend="emulator")
    assert np.array_equal(plan.run().unpack(), product)
    return plan.run


def half_tensor_cores() -> Callable[[], object]:
    a, b, product = operands(SIDE, SIDE, "float16")
    plan = cn.plan(a, np.asfortranarray(b), out_dtype="float32", kernel="mma", backend="emulator")
    assert np.array_equal(plan.run(), product)
    return plan.run


def peak_mib(run: Callable[[], object]) -> float:
    tracemalloc.start()
    run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 2**20


ours = cn.Kernel(SOURCE, "sgemm", backend="emulator")
peer = sgemm(lambda grid, block, args: numba_sgemm[grid, block](*args), NUMBA_SIDE, NUMBA_SIDE)
peer_time, *times = best_seconds(peer, sgemm(ours, SIDE), tensor_cores(SIDE), half_tensor_cores(), rounds=9)
for name, time in zip(["Tiled SGEMM", "int8 tensor-core GEMM", "fp16 tensor-core GEMM"], times, strict=True):
    print(f"{name} at {SIDE}³: {time * 1e3:.0f} ms, {SIDE**3 / time / 1e6:.0f} M multiply-adds a second")
peer_rate, rate = NUMBA_SIDE**3 / peer_time, SIDE**3 / times[0]
print(f"The same SGEMM in Numba's simulator, at {NUMBA_SIDE}³: {peer_rate:,.0f} a second, so {rate / peer_rate:,.0f}×")

# The smaller launch of each pair fills whole batches; below that, extra blocks come almost free.
for name, make, rows in [("Tiled SGEMM", lambda rows: sgemm(ours, rows), SIDE), ("int8", tensor_cores, 16 * SIDE)]:
    small, large = make(rows), make(10 * rows)
    small_time, large_time = best_seconds(small, large, rounds=2)
    print(
        f"{name}, {10 * rows:,} rows for {rows:,}: {large_time / small_time:.1f}× the time, {peak_mib(large):.0f} MiB"
    )
