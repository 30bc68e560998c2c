import struct

import ml_dtypes
import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.runtime import device

AXPY = """
extern "C" __global__ void axpy(const float* x, float* y, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
"""
X = np.arange(8, dtype=np.float32)


@pytest.fixture
def axpy(backend):
    return cn.Kernel(AXPY, "axpy", backend=backend)


@pytest.mark.parametrize(("grid", "a", "n"), [(2, 3, 7), ([2], 3.0, np.int64(7)), ((np.int32(2), 1), np.array(3.0), 7)])
def test_numpy_arrays_are_updated_in_place(axpy, grid, a, n):
    y = np.ones(8, np.float32)
    axpy(grid, (4,), (np.broadcast_to(X, X.shape), y, a, n))
    assert y.tolist() == [1, 4, 7, 10, 13, 16, 19, 1]


def test_arguments_follow_the_signature(backend):
    source = """
    #include <cstdint>
    #include <cuda_fp16.h>
    #define T nonsense
    struct Pair { int first; short second; };
    enum Mode { kOff, kOn };
    namespace demo { template <class U> __global__ void f(U* out, int64_t big, uint8_t byte, bool flag, half h,
                                                          double x, Pair pair, Mode mode, const void* null) {
      U values[] = {U(big), U(byte), U(flag), U(__half_as_ushort(h)), U(x),
                    U(pair.first), U(pair.second), U(mode), !null};
      for (int i = 0; i < 9; ++i) out[i] = values[i];
    } }
    """
    out = np.zeros(9, np.int64)
    args = (out, 2**40, 255, True, 1.0, 2.0**53, struct.pack("ih2x", -1, 2), 1, None)
    cn.Kernel(source, "demo::f<long long>", backend=backend)(1, 1, args)
    assert out.tolist() == [2**40, 255, 1, 0x3C00, 2**53, -1, 2, 1, 1]


def test_overlapping_arrays_still_alias(backend):
    source = "__global__ void f(int* x, int* y) { x[2] = 5; y[1] = y[0] + 1; }"
    memory = np.zeros(6, np.int32)
    cn.Kernel(source, "f", backend=backend)(1, 1, (memory[:4], memory[2:]))
    assert memory.tolist() == [0, 0, 5, 6, 0, 0]


def test_a_write_to_a_read_only_array_changes_nothing(backend):
    first, second = np.zeros(1, np.int32), np.frombuffer(bytes(4), np.int32)
    with pytest.raises(cn.LaunchError, match="read-only"):
        cn.Kernel("__global__ void f(int* x, int* y) { *x = *y = 1; }", "f", backend=backend)(1, 1, (first, second))
    assert (first[0], second[0]) == (0, 0)


def test_more_shared_memory_than_the_default_limit(backend):
    source = """__global__ void f(int* x) {
      extern __shared__ int s[]; s[15000 + threadIdx.x] = threadIdx.x; __syncthreads(); x[threadIdx.x] = s[15001 - threadIdx.x]; }"""  # noqa: E501
    x = np.zeros(2, np.int32)
    cn.Kernel(source, "f", arch="sm_75", backend=backend)(1, 2, (x,), shared_mem=64000)
    assert x.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ((1, 8, (X, X, 1)), r"axpy\(float\*, float\*, float, int\) takes a tuple of 4 arguments, not 3"),
        ((1, 8, X), "not a bare ndarray"),
        ((1, 8, (X.astype(float), X, 1, 8)), r"argument 1 \(x\) as float\*, but the array holds float64"),
        ((1, 8, (X, X.astype(ml_dtypes.bfloat16), 1, 8)), "argument 2.*bfloat16"),
        ((1, 8, (X[::2], X, 1, 4)), "not contiguous"),
        ((1, 8, ([1.0], X, 1, 1)), "got list"),
        ((1, 8, (X, X, X, 8)), "Pass a number"),
        ((1, 8, (X, X, 10**400, 8)), "no float can hold"),
        ((1, 8, (X, X, 1, 8.0)), "Pass an integer"),
        ((1, 8, (X, X, 1, 2**31)), "outside its range"),
        ((1.0, 8, (X, X, 1, 8)), "divide with //"),
        ((0, 8, (X, X, 1, 8)), "at least 1"),
        ((1, (64, 32), (X, X, 1, 8)), "2048 threads"),
        ((1, 8, (X, X, 1, 8), 2**20), "shared_mem is 1048576"),
    ],
)
def test_bad_launches_are_refused(axpy, launch, message):
    with pytest.raises(cn.LaunchError, match=message):
        axpy(*launch)


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("__global__ void f() {\n  oops = 1;\n}", "f", r'kernel.cu\(2\): error: identifier "oops".*\n +oops = 1;'),
        ('__global__ void f() {\n\n  asm volatile("bogus;");\n}', "f", r"kernel.cu\(3\).*bogus.*\n.*asm volatile"),
        ("__global__ void f() {", "f", 'expected a "}"'),
        (AXPY, "saxpy", "no single __global__ function called 'saxpy'. It defines: axpy"),
        ('template <int N> __global__ void f() { static_assert(N > 2, "too few"); }', "f<1>", "too few"),
    ],
)
def test_compile_errors_show_the_users_line(source, name, message):
    with pytest.raises(cn.CompileError, match=message) as error:
        cn.Kernel(source, name)
    assert "cn_" not in str(error.value)


@pytest.fixture
def driver(monkeypatch):
    """Sets what the NVIDIA driver answers."""
    monkeypatch.delenv("CUTLASS_NB_BACKEND", raising=False)
    device._find_obstacle.cache_clear()
    yield lambda status: monkeypatch.setattr(device, "_driver_status", lambda: status)
    device._find_obstacle.cache_clear()


@pytest.mark.filterwarnings("error")
def test_with_no_gpu_the_emulator_is_taken_quietly(driver, monkeypatch):
    driver(None)
    assert cn.Kernel(AXPY, "axpy").backend == "emulator"
    with pytest.raises(cn.Error, match=r"no NVIDIA GPU.*backend='emulator'"):
        cn.Kernel(AXPY, "axpy", backend="gpu")
    monkeypatch.setenv("CUTLASS_NB_BACKEND", " GPU")
    with pytest.raises(cn.Error, match="CUTLASS_NB_BACKEND is 'gpu'"):
        cn.Kernel(AXPY, "axpy")


def test_an_unusable_gpu_gives_a_warning_with_the_cause(driver):
    driver(803)
    with pytest.warns(RuntimeWarning, match="CUDA error 803"):
        assert cn.Kernel(AXPY, "axpy").backend == "emulator"


@pytest.mark.gpu
def test_launches_go_to_the_current_stream():
    cupy = pytest.importorskip("cupy")
    axpy, x, y = cn.Kernel(AXPY, "axpy"), cupy.asarray(X), cupy.zeros(8, np.float32)
    launch = axpy.bind(1, 8, (x, y, 2, 8))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        launch()
        graph = stream.end_capture()
    assert not y.any()
    graph.launch()
    assert y.tolist() == (2 * X).tolist()


@pytest.mark.parametrize(
    ("declaration", "called"),
    [
        ("const float* __restrict__ in /* a, b */", r"argument 1 \(in\)"),
        ("Pair<int, Pair<int, int>> pairs[]", r"argument 1 \(pairs\)"),
        ("const Real*", "argument 1"),
        ("unsigned int", "argument 1"),
        ("PARAMETER", "argument 1"),
    ],
)
def test_a_parameter_is_named_if_the_source_shows_its_name(declaration, called):
    prelude = "#define PARAMETER int n\nusing Real = float; template <class, class> struct Pair {};"
    kernel = cn.Kernel(f"{prelude} __global__ void k({declaration}) {{}}", "k")
    with pytest.raises(cn.LaunchError, match=f"declares {called} as"):
        kernel(1, 1, ("text",))


def test_complex_numbers_are_pairs_of_floats(backend):
    source = "#include <cuComplex.h>\n__global__ void square(cuFloatComplex* z) { *z = cuCmulf(*z, *z); }"
    z = np.complex64([1 + 2j])
    cn.Kernel(source, "square", backend=backend)(1, 1, (z,))
    assert z[0] == -3 + 4j
