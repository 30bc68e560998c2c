import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.emulator.profile import trace

LANES = np.arange(32)


def test_an_element_is_followed_through_shared_memory(emulated):
    body = """
        __shared__ int tile[32][32]; const int y = threadIdx.y;
        tile[y][t] = x[1 + 1024 * blockIdx.y + 32 * y + t];
        __syncthreads();
        if (t < 20) out[1024 * blockIdx.y + 32 * y + t] = tile[t][y];
    """
    x = np.arange(3073, dtype=np.int32) * 7
    profile = emulated("const int* x, int* out", body).profile((1, 3), (32, 32), (x, x * 0), trace=(0, 2))
    load, stage, fetch, store = profile.accesses.where(warp=5)
    assert (load.line, load.space, load.op, load.width, load.array) == (3, "global", "load", 4, "argument 1 (x)")
    assert (load.block, load.cost, load.ideal) == (2, 5, 4)
    assert (load.addresses == 4 * (2049 + 160 + LANES)).all()
    assert (stage.addresses == 4 * (160 + LANES)).all()
    assert (fetch.addresses == np.where(LANES < 20, 128 * LANES + 20, -1)).all()
    assert (fetch.cost, store.array) == (20, "argument 2 (out)")
    for access in (load, stage):
        assert (access.values.view(np.int32)[:, 0] == x[2209:2241]).all()
    for access in (fetch, store):
        assert (access.values.view(np.int32)[:, 0] == x[2049 + 5 :: 32] * (LANES < 20)).all()
    assert profile.accesses.complete
    assert profile.accesses.where(space="shared").addresses.shape == (64, 32)
    assert 3 * sum(each.cost for each in profile.accesses.where(space="shared")) == profile.shared_wavefronts


def test_a_trace_is_bounded_but_keeps_the_worst(emulated):
    body = """
        #pragma unroll 1
        for (int k = 0; k < n; ++k) x[t * (blockIdx.x == 3 && k == 60 && t / 32 == 2 ? 8 : 1)] = k;
    """
    accesses = emulated("volatile int* x, int n", body).profile(5, 1024, (np.zeros(1024, np.int32), 64)).accesses
    assert (len(accesses), accesses.complete) == (trace.PER_INSTRUCTION + 1, False)
    assert [each.iteration for each in accesses.where(warp=7)] == list(range(32))
    worst = accesses.worst
    assert (worst.block, worst.warp, worst.iteration, worst.cost) == (3, 2, 60, 32)


def test_bad_choices_are_refused(emulated):
    kernel, args = emulated("int* x", "x[t] = 1;"), (np.zeros(32, np.int32),)
    for block in (6, -1, (2, 0), (0, 0, 1), (), 0.5, "0", None):
        with pytest.raises(cn.LaunchError, match="no block of the grid"):
            kernel.profile((2, 3), 32, args, trace=block)
    (access,) = accesses = kernel.profile((2, 3), 32, args, trace=[1, np.int8(2)]).accesses
    assert access.block == 5
    with pytest.raises(cn.Error, match="'lane'"):
        accesses.where(lane=0)


def test_every_line_that_runs_is_counted(emulated):
    body = """
        if (t < 40)
          asm volatile("nanosleep.u32 1;");
        __syncthreads();
        asm volatile("nanosleep.u32 2;");
    """
    profile = emulated("", body).profile(3, 128, ())
    lines = {line.line: (line.executions, line.active_lanes) for line in profile.executed}
    assert (lines[3], lines[5], profile.lines) == ((3 * 2, 20), (3 * 4, 32), ())


def test_ptxas_reports_registers_spills_and_shared_memory():
    source = """__global__ void hoard(volatile float* x) {
      __shared__ volatile float s[100]; float kept[48];
      for (int k = 0; k < 48; ++k) kept[k] = x[k];
      for (int k = 0; k < 48; ++k) s[k] = kept[47 - k];
    }"""
    roomy, tight = (
        cn.Kernel(source, "hoard", f"-maxrregcount={most}").profile(1, 1, (np.zeros(48, np.float32),), 16)
        for most in (128, 32)
    )
    assert tight.registers <= 32 < 48 < roomy.registers
    assert tight.spill_bytes > roomy.spill_bytes == 0
    assert roomy.shared_bytes == 416


def test_lines_of_headers_are_listed_under_their_callers(tmp_path):
    (tmp_path / "copy.cuh").write_text("""__device__ inline void put(int* p, int v) { *p = v; }
        __device__ inline void copy(int* to, const int* from, int stride) {
          int value = __ldg(from + threadIdx.x);
          put(to + stride * threadIdx.x, value);
        }
        __global__ void whole(int* x) { put(x + threadIdx.x, 1); }""")
    source = '#include "copy.cuh"\n__global__ void k(int* x, int* y) {\n copy(x, y, 1);\n copy(y, x, 8);\n}'
    x, y = np.zeros((2, 256), np.int32)
    profile = cn.Kernel(source, "k", f"-I{tmp_path}").profile(1, 32, (x, y))
    inner = {
        line.line: {each.line: each.global_sectors for each in line.inlined if each.requests} for line in profile.lines
    }
    assert inner == {3: {3: 4, 4: 4}, 4: {3: 4, 4: 32}}
    assert (profile.accesses.worst.line, profile.accesses.worst.inlined) == (4, ("copy.cuh:4", "copy.cuh:1"))
    (line,) = cn.Kernel(source, "whole", f"-I{tmp_path}").profile(1, 32, (x,)).lines
    assert (line.file, line.line) == ("copy.cuh", 6)
