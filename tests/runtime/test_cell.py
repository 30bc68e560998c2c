import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.runtime.cell import kernels_of

SOURCE = """
// __global__ void commented(int* x) {}
constexpr __host__ __device__ int threads() { return 32; }
namespace demo { namespace {
struct Unused { int x; };
__global__ void __launch_bounds__(threads()) fill(int* x) { *x = VALUE; }
} }
extern "C" { __global__ void plain(int* x); }
extern "C" __global__ void plain(int* x) { *x = '}' + sizeof("{"); }
#if 0
__global__ void disabled(int* x) {}
#endif
template <class T, int N, bool Negate = false> __global__ void add(T* x) { *x += Negate ? -N : N; }
"""


def result(kernel):
    x = np.zeros(1, np.int32)
    kernel(1, 1, (x,))
    return x[0]


def test_every_kernel_is_defined():
    warnings = []
    kernels = kernels_of("-D VALUE=7 --arch sm_80 --backend=emulator", SOURCE, warnings.append)
    assert list(kernels) == ["fill", "plain", "disabled", "add"]
    assert (result(kernels["fill"]), result(kernels["plain"]), kernels["fill"].arch) == (7, ord("}") + 2, "sm_80")
    assert [warning.split()[0] for warning in warnings] == ["disabled"]
    with pytest.raises(cn.CompileError, match="an #if leaves it out"):
        result(kernels["disabled"])
    add = kernels["add"]
    assert result(add["int", 3, True]) == -3
    assert add[int, np.int64(3), True] is add["int, 3, true"]
    for misuse in (lambda: add(1, 1, ()), lambda: add.profile(1, 1, ()), lambda: add[None]):
        with pytest.raises(cn.Error, match="template"):
            misuse()


def test_an_instance_on_the_first_line():
    source = SOURCE.splitlines()[-1]
    assert result(kernels_of("add<int, 5> --backend emulator", source, print)["add"]) == 5


@pytest.mark.parametrize(
    ("line", "source", "message"),
    [
        ("", "", "no __global__"),
        ("", "\n\n__global__ void k() { oops; }", r"kernel.cu\(3\).*oops"),
        ("", "\ntemplate <int N> __global__ void k() {} __device__ int x = oops;", r"kernel.cu\(2\).*oops"),
        ("", "__global__ void k( {", r"kernel.cu\(1\)"),
        ("", "namespace a { __global__ void k() {} } __global__ void k() {}", "Two kernels"),
        ("k<1> k<2>", "template <int N> __global__ void k() {}", "named twice"),
        ("other", "__global__ void k() {}", "'other'"),
        ("--arch", "__global__ void k() {}", "needs a value"),
        ("--nonsense", "__global__ void k() {}", "nonsense"),
        ("'", "__global__ void k() {}", "quotation"),
    ],
)
def test_mistakes(line, source, message):
    with pytest.raises(cn.Error, match=message):
        kernels_of(line, source, print)


def test_the_warning_of_an_unset_variable_is_passed_on():
    warnings = []
    kernels_of("", "__global__ void k(int* x) {\nint unused, sum; sum += x[1]; *x = sum; }", warnings.append)
    assert len(warnings) == 1
    assert '"sum" is used before its value is set' in warnings[0]
