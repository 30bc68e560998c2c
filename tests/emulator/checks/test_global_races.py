"""Races in global memory, within a block and between blocks, and correct kernels that look like them."""

import numpy as np
import pytest

import cutlass_nb as cn


def launch(method, blocks=1):
    return method(blocks, 128, (np.arange(1024, dtype=np.int32), np.zeros(1024, np.int32)))


@pytest.mark.parametrize(
    ("body", "blocks", "advice"),
    [
        ("x[t] = x[127 - t];", 1, "__syncthreads"),
        ("for (int d = 1; d < 128; d *= 2) { if (t >= d) x[t] += x[t - d]; __syncthreads(); }", 1, "__syncthreads"),
        ("for (int d = 64; d; d /= 2) if (t < d) x[t] += x[t + d];", 1, "__syncthreads"),
        ("y[t] = t + 1; x[t] = y[t ^ 1];", 1, "__syncwarp"),
        ("y[t] = t + 1; __syncwarp(); x[t] = y[t ^ 32];", 1, "__syncthreads"),
        ("x[t % 16 * 16 + t / 16] = x[t / 16 * 16 + t % 16];", 1, "__syncthreads"),
        ("if (t == 0) ((char*)y)[7] = 1; if (t == 40) ((int4*)x)[0] = ((int4*)y)[0];", 1, "__syncthreads"),
        ("if (t == 0) *y = 5; atomicAdd(y, 1);", 1, "__syncthreads"),
        ("atomicAdd(y, 1); x[t] = *y;", 1, "__syncthreads"),
        ("if (t > y[x[t] / 64]) atomicMax(y + x[t] / 64, t); x[t] = y[x[t] / 64];", 1, "__syncthreads"),
        ("*y = t;", 1, "Either value may win"),
        ("y[t] = blockIdx.x + 1;", 2, "any order|Either value"),
        ("int v = x[i + 1]; __syncthreads(); x[i] = v;", 2, "Blocks run in any order"),
        ("if (i == 0) *y = 5; __syncthreads(); atomicAdd(y, 1);", 2, "Blocks run in any order"),
    ],
)
def test_a_race_is_found(emulated, body, blocks, advice):
    kernel = emulated("int* x, int* y", body)
    with pytest.raises(cn.LaunchError, match=f"Global-memory race at kernel.cu:2: .*({advice})"):
        launch(kernel, blocks)
    assert {(each.kind, each.line) for each in launch(kernel.profile, blocks).findings} == {("race", 2)}


@pytest.mark.parametrize(
    "body",
    [
        "int v = x[i ^ 127]; __syncthreads(); x[i] = v;",
        "for (int d = 1; d < 128; d *= 2) {"
        " int v = t >= d ? x[i - d] : 0; __syncthreads(); x[i] += v; __syncthreads(); }",
        "for (int d = 64; d; d /= 2) { if (t < d) x[i] += x[i + d]; __syncthreads(); }",
        "y[i] = t; __syncwarp(); x[i] = y[i ^ 1];",
        "if (t < 64) { int v = x[i]; x[i] = x[i ^ 127]; x[i ^ 127] = v; }",
        "x[i] = __shfl_xor_sync(~0u, x[i], 1);",
        "int v = t % 32 ? 0 : x[i + 31]; x[i] = __shfl_sync(~0u, v, 0) + 1;",
        "((char*)y)[i] = t;",
        "if (x[i] > 9) *y = 1;",
        "y[i] += t;",
        "*y |= 1;",
        "*y += blockIdx.y;",
        "if (x[i] > *y) atomicMax(y, x[i]);",
        "int old = *y, seen; do old = atomicCAS(y, seen = old, old + t); while (old != seen);",
        "int key = x[i] % 7 + 1, s = key * 5 % 16; while (true) { int c = y[s]; if (c == key) break;"
        " if (c == 0) { c = atomicCAS(y + s, 0, key); if (c == 0 || c == key) break; } s = (s + 1) % 16; }"
        " atomicAdd(y + 16 + s, 1);",
        "y[1 + atomicAdd(y, 1)] = i;",
        "if (t == 0) y[blockIdx.x] = 0; __syncthreads(); atomicAdd(y + blockIdx.x, 1); __syncthreads();"
        "x[i] = y[blockIdx.x];",
    ],
)
@pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimised", "debug"])
def test_a_correct_kernel_is_not_flagged(emulated, body, options):
    assert launch(emulated("int* x, int* y", body, options=options).profile, 3).findings == ()


@pytest.mark.parametrize("body", ["++*y;", "y[t / 2] -= i;", "if (t == 0) ((float*)y)[1] += 0.5f * i;"])
@pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimised", "debug"])
def test_a_sum_that_needs_an_atomic(emulated, body, options):
    with pytest.raises(cn.LaunchError, match=r"race at kernel.cu:2: .* both add to byte [04] of .*atomicAdd"):
        launch(emulated("int* x, int* y", body, options=options), 3)


LAST_BLOCK_SUMS = """__shared__ bool last; y[1 + i] = 1;
__threadfence(); __syncthreads();
if (t == 0) last = atomicAdd(y, 1) == gridDim.x - 1;
__syncthreads();
if (last && t == 0) for (int j = 1; j < 64 * gridDim.x; ++j) y[1] += y[1 + j];"""


def test_blocks_may_hand_over_data_with_a_fence_and_an_atomic(emulated):
    y = np.zeros(193, np.int32)
    emulated("int* y", LAST_BLOCK_SUMS)(3, 64, (y,))
    assert y[1] == 192


def test_a_fence_does_not_cover_other_threads_stores(emulated):
    kernel = emulated(
        "int* y", LAST_BLOCK_SUMS.replace("__threadfence(); __syncthreads();", "if (!t) __threadfence();")
    )
    with pytest.raises(cn.LaunchError, match=r"Global-memory race at kernel.cu:6: .* byte 8 of .*kernel.cu:2"):
        kernel(3, 64, (np.zeros(193, np.int32),))


def test_a_lock_is_not_flagged(emulated):
    body = """if (t % 32) return;
        while (atomicCAS(y, 0, 1)) {}
        __threadfence(); ++y[1]; __threadfence(); atomicExch(y, 0);"""
    y = np.zeros(2, np.int32)
    emulated("int* y", body)(5, 64, (y,))
    assert y.tolist() == [0, 10]
