import numpy as np
import pytest

import cutlass_nb as cn


@pytest.mark.parametrize(("padding", "read_wavefronts"), [(0, 32), (1, 1)])
def test_a_transpose_line_by_line(emulated, padding, read_wavefronts):
    body = f"""
        __shared__ float tile[32][32 + {padding}]; const int y = threadIdx.y;
        tile[y][t] = fetch(x + 32 * y + t);
        __syncthreads();
        out[32 * y + t] = tile[t][y];
    """
    kernel = emulated("const float* x, float* out", body, "__device__ float fetch(const float* p) { return __ldg(p); }")
    x, out = np.arange(1024, dtype=np.float32).reshape(32, 32), np.zeros((32, 32), np.float32)
    profile = kernel.profile(1, (32, 32), (x, out))
    assert (out == x.T).all()
    counts = {line.line: (line.shared_wavefronts, line.ideal_wavefronts, line.global_sectors) for line in profile.lines}
    assert counts == {1: (0, 0, 128), 3: (32, 32, 0), 5: (32 * read_wavefronts, 32, 128)}
    assert repr(profile).startswith(f"Profile: {32 + 32 * read_wavefronts:,} shared wavefronts, 256 global sectors")


def test_strided_and_partial_warps(emulated):
    profile = emulated("int* x", "x[8 * t] = 1;").profile(5, 40, (np.zeros(320, np.int32),))
    (line,) = profile.lines
    assert (line.requests, line.global_sectors, line.ideal_sectors) == (10, 200, 25)


def test_neighbouring_loads_merge_as_on_an_h100(emulated):
    body = """
        __shared__ float as[16][16], bs[16][16];
        const int y = threadIdx.y, row = 16 * blockIdx.y + y;
        float sum = 0;
        for (int k0 = 0; k0 < n; k0 += 16) {
          as[y][t] = a[row * n + k0 + t]; bs[y][t] = b[(k0 + y) * n + i];
          __syncthreads();
          for (int k = 0; k < 16; ++k) sum += as[y][k] * bs[k][t];
          __syncthreads();
        }
        c[row * n + i] = sum;
    """
    a, b, c = np.random.default_rng(0).integers(-9, 9, (3, 64, 64)).astype(np.float32)
    profile = emulated("const float* a, const float* b, float* c, int n", body).profile((4, 4), (16, 16), (a, b, c, 64))
    assert (c == a @ b).all()
    assert profile.shared_wavefronts == 13_312  # Nsight Compute's count; 17,408 if the loads are not merged


@pytest.mark.parametrize(
    ("dtype", "kernel"),
    [("float32", "sgemm"), ("float16", "hfma2"), ("float16", "volta"), ("float16", "mma"), ("int8", "igemm")],
)
def test_a_gemm_does_two_operations_for_each_product(dtype, kernel):
    a = np.ones((128, 512), dtype)
    flops = cn.plan(a, a.T, kernel=kernel, backend="emulator").profile().flops
    assert 1 <= flops / (2 * 128 * 128 * 512) < 1.01  # the epilogue does the rest


def test_the_bytes_that_tma_and_wgmma_move():
    kernel = cn.kernels.WgmmaGemm(threadblock=(64, 32, 32), stages=2, cluster=(2, 1))
    (m, n, k), a = (128, 64, 96), np.ones((128, 96), np.float16)
    profile = cn.plan(a, a[:n].T, kernel=kernel, backend="emulator").profile()
    assert profile.wgmma_bytes == 2 * 4 * (64 + 32) * k  # each of four tiles reads its own rows of A and columns of B
    assert profile.tma_bytes == 2 * (2 * m * k + n * k + m * n)  # A twice, B once by multicast, and D
    assert profile.arithmetic_intensity == profile.flops / (profile.tma_bytes + 32 * profile.global_sectors)


@pytest.mark.parametrize("options", [(), ("-G",)], ids=["inlined", "called"])
def test_the_call_tree_keeps_a_functions_callers_apart(emulated, options):
    prelude = """__device__ float get(const float* p) { return *p; }
        __device__ float column(const float* x, int stride) { return get(x + stride * threadIdx.x); }\n"""
    kernel = emulated("float* x, float* y", "float a = column(x, 1);\ny[t] = a + column(x + 32, 8);", prelude, options)
    profile = kernel.profile(1, 32, (np.zeros(288, np.float32), np.zeros(32, np.float32)))

    def tree(lines):
        return {each.line: (each.global_sectors, tree(each.inlined)) for each in lines if each.global_sectors}

    assert tree(profile.calls) == {4: (4, {2: (4, {1: (4, {})})}), 5: (36, {2: (32, {1: (32, {})})})}
    assert "kernel.cu:4" in profile.call_tree()
    assert "kernel.cu:4" not in profile.call_tree(0.5)


def test_a_finding_in_a_header_quotes_the_lines_on_the_way(tmp_path):
    (tmp_path / "put.h").write_text("__device__ void put(int* p) {\n  *p = threadIdx.x;\n}")
    kernel = cn.Kernel('#include "put.h"\n__global__ void k(int* x) { put(x); }', "k", f"-I{tmp_path}")
    (finding,) = kernel.profile(1, 32, (np.zeros(1, np.int32),)).findings
    assert finding.message.endswith("put(x); }\n    put.h:2: *p = threadIdx.x;")
