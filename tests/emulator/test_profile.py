import numpy as np
import pytest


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
