import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.runtime.cell import kernels_of

PROGRAM = """#include <iostream>
#include <vector>
#include <torch/extension.h>
#include <cuda_runtime.h>
using namespace std;
#define CHECK(call) do { if (call) { cerr << "failed {"; exit(1); } } while (0)
cublasHandle_t handle;
int sizes[] = {1, 2};
constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
class Timer { cudaEvent_t event; public: Timer() { cudaEventCreate(&event); } };
void launch(float* x, dim3 grid = {});
namespace demo {
template <class T> void fill(vector<T>& x) {
#define STEP 2
  for (auto& each : x) each = '}';
} template void fill<int>(vector<int>&);
__global__ void k(float* x, int sizes) {
  constexpr float lowest = -INFINITY;
  const uint t = threadIdx.x;
  x[t] = std::max(std::sqrt(x[t]), lowest) + ceil_div(sizes, STEP) + (INT_MAX == std::numeric_limits<int32_t>::max());
}
}
torch::Tensor forward(torch::Tensor x) { demo::k<<<1, 4>>>(x.data_ptr<float>(), 3); return x; }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", forward); }
int main() { float* x; CHECK(cudaMalloc(&x, 16)); demo::k<<<1, 4>>>(x, 3); }
"""


def test_a_whole_program_runs_and_keeps_its_line_numbers():
    kernel, x = kernels_of("--backend emulator", PROGRAM, print)["k"], np.float32([0, 1, 4, 9])
    assert [line.line for line in kernel.profile(1, 4, (x, 3)).lines] == [20]
    assert x.tolist() == [3, 4, 5, 6]
    assert "main (line 25)" in kernel.log


def test_windows_line_endings():
    cn.Kernel("#define N \\\r\n 3\r\nint main() {\r\n}\r\n__global__ void k(int* x) { *x = N; }\r\n", "k")


def test_host_code_is_left_out_where_functions_default_to_the_device():
    cn.Kernel("__global__ void k() {}\nint main() { k<<<1, 1>>>(); cudaDeviceSynchronize(); }", "k", "-default-device")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PROGRAM.replace("lowest)", "lowets)"), r'^Left out.*\nkernel.cu\(20\): error: identifier "lowets"'),
        ("int twice(int x) { return 2 * x; }\n__global__ void k(int* x) { *x = twice(*x); }", r"\(1\).*__device__"),
        ("int n = 2;\n__global__ void k(int* x) { *x = n; }", r'(?s)Left out.*line 1.*"n" is undefined'),
        ("#include <cute/tensor.hpp>\n__global__ void k() { cute::_1 one; }", r"<cute/tensor.hpp>.*cutlass_options"),
        ("#include <vector>\n#define HD __device__\nHD void f() { oops; }\n__global__ void k() {}", r"\(3\).*oops"),
        ("#include <vector>\nstatic_assert(sizeof(int) == 2);\n__global__ void k() {}", "static assertion"),
        ('#include "common.h"\n__global__ void k() {}', "cannot open source file"),
    ],
)
def test_real_mistakes_are_still_reported(source, message):
    with pytest.raises(cn.CompileError, match=message):
        cn.Kernel(source, "demo::k" if "demo" in source else "k")


def test_cubs_main_header():
    source = """#include <cub/cub.cuh>
    __global__ void k(int* x) { cub::BlockScan<int, 64>().ExclusiveSum(x[threadIdx.x], x[threadIdx.x]); }"""
    x = np.ones(64, np.int32)
    cn.Kernel(source, "k", backend="emulator")(1, 64, (x,))
    assert x.tolist() == list(range(64))
