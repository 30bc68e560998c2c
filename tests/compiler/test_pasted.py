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
        (PROGRAM.replace("lowest)", "lowets)"), r'(?s)^kernel.cu\(20\): error: identifier "lowets".*Left out'),
        ("int twice(int x) { return 2 * x; }\n__global__ void k(int* x) { *x = twice(*x); }", r"\(1\).*__device__"),
        ("int n = 2;\n__global__ void k(int* x) { *x = n; }", r'(?s)\(1\).*host variable.*"n" is undefined'),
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


def value_of(expression, source, options=()):
    kernel = cn.Kernel(
        f"{source}\n__global__ void k(int* x) {{ *x = {expression}; }}", "k", options, backend="emulator"
    )
    kernel(1, 1, (x := np.zeros(1, np.int32),))
    return x[0]


PRIMARY = "#include <string>\ntemplate <class T> struct Traits { static constexpr int n = 1; };\n"
DETECTOR = """
template <class T, class = void> struct Named { static constexpr int n = 1; };
template <class T> struct Named<T, std::void_t<decltype(T::name())>> { static constexpr int n = 4; };"""


@pytest.mark.parametrize(
    ("source", "expression"),
    [
        *(
            (f"{PRIMARY}template <> struct Traits<float> {{ static constexpr int n = 4; {host} }};", "Traits<float>::n")
            for host in [
                'static const char* name() { return "float"; }',
                'static std::string name() { return "float"; }',
                "public: static std::string name; using Text = std::string; void show(Text) const {}",
                "Traits() : a{1}, b(2) {} ~Traits() {} int a, b; bool operator<(int) const { return a; }",
                "struct Inner { void print() { std::cout << 1; } }; friend void operator<<(std::ostream&, int);",
            ]
        ),
        (PRIMARY + "template <class T> struct Traits<T*> { enum { n = 4 }; int f(); };", "Traits<int*>::n"),
        (  # device code reaches the specialisation without naming it
            PRIMARY + "template <> struct Traits<int> { static const int n = 4; int f(); };\n"
            "int Traits<int>::f() { return 0; } template <class T> constexpr int size = Traits<T>::n;",
            "size<int>",
        ),
        (PRIMARY + "template <> struct Traits<at::Half> { void f() {} };", "Traits<float>::n + 3"),
        ('struct A { static const char* name() { return "}"; } };' + DETECTOR, "Named<A>::n"),
        ("struct A { virtual void f() {} char c; };", "sizeof(A) / 4"),
        ("char f(char) { return 0; } int f(int) { return 0; }", "sizeof(f(1))"),
        ("namespace h { void launch(cudaStream_t) {} int f(); } using h::launch; using h::f;", "4"),
        ("#include <iostream>\nusing std::cout; using std::endl; using std::max;", "max(3, 4)"),
        ("#include <vector>\nvoid k(std::vector<int> x); void k(int* x, int n) { k<<<1, n>>>(x); }", "4"),
        ('#include <cstdio>\nvoid save(FILE* f) { for (;;) { fputs(R"(})", f); } }\nconst int n = 4\'0 / 10;', "n"),
        ("#include <mpi.h>\ntypedef struct { MPI_Comm all; } World; World world; void join(World* w) {}", "4"),
        ("template <int N> void run() {}\n#define RUN(N) template void run<N>();\nRUN(1)\nRUN(2)\nint main() {}", "4"),
        ("constexpr int twice(std::tuple<int> t) { return 2 * std::get<0>(t); }", "twice(std::make_tuple(2))"),
        ("#include <type_traits>\nusing namespace std;", "3 + conjunction_v<true_type, is_class<dim3>>"),
        ("#include <unheard_of.h>\n#ifndef GUARD_H\n#define GUARD_H\n#endif", "4"),
    ],
)
def test_device_code_keeps_its_meaning(source, expression):
    assert value_of(expression, source) == 4


@pytest.mark.parametrize(
    ("source", "expression", "message"),
    [
        (
            PRIMARY + "#define SET(T, N) template <> struct Traits<T> { enum { n = N }; void f() {} }\nSET(float, 4);",
            "Traits<float>::n",
            "host function",
        ),
        (
            PRIMARY + "template <> struct Traits<float> { static constexpr int n = 4; std::string s; };",
            "Traits<float>::n",
            "string",
        ),
        ("#include <string>\nstruct A { static at::Tensor name(); char c; };" + DETECTOR, "Named<A>::n", "::"),
        ("__device__ int f(int) { return 1; } int f(float) { return 4; }", "f(1.0f)", "host function"),
        (
            "const char n = 0; namespace a { int n; __device__ int f() { return sizeof(n); } }",
            "a::f()",
            "host variable",
        ),
        (
            "#include <my/config.h>\n#ifndef TILE\n#define TILE 1\n#endif",
            "TILE",
            "<my/config.h>, which may define TILE",
        ),
        ("#include <vector>\n__device__ void f(int* x) { *x = 1; } int y = 2; }", "4", "expected a declaration"),
    ],
)
def test_what_cannot_be_set_aside_safely_is_refused(source, expression, message):
    with pytest.raises(cn.CompileError, match=message):
        value_of(expression, source)


def test_headers_are_repaired_as_the_source_is(tmp_path):
    (tmp_path / "detail").mkdir()
    (tmp_path / "common.h").write_text('#pragma once\n#include <iostream>\n#include "detail/check.h"\n')
    (tmp_path / "detail" / "size.h").write_text('#include "cublas_v2.h"\nconstexpr int size() { return 4; }')
    check = b'#pragma once\n#include "size.h"\nstruct Once {}; // caf\xe9\ninline void check() { std::cerr << 1; }\n'
    (tmp_path / "detail" / "check.h").write_bytes(check)
    assert value_of("size()", '#include "common.h"\n#include <detail/check.h>', [f"-I{tmp_path}"]) == 4
    assert (tmp_path / "detail" / "check.h").read_bytes() == check


def test_a_kernel_can_wait_for_the_one_before_it():
    assert value_of("(cudaGridDependencySynchronize(), cudaTriggerProgrammaticLaunchCompletion(), 4)", "") == 4
