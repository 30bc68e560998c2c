"""A beginner's mistake is reported in its own cell, first, and at a line that the beginner wrote."""

import pytest

import cutlass_nb as cn
from cutlass_nb.runtime.cell import kernels_of

KERNEL = "__global__ void k(float* x) {\n  int t = threadIdx.x;\n  x[t] = 1;\n}\n"
TEMPLATE = "template <class T, int N, bool B = false> " + KERNEL.replace("float*", "T*")
NOISE = "".join(f"x[0] == {i};" for i in range(40))  # each draws a warning


@pytest.mark.parametrize("source", [KERNEL, TEMPLATE], ids=["plain", "template"])
@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("}\n", "", 1, "is never closed|closing brace .* not found"),
        ("x[t] =", "if (t) { x[t] =", 1, "is never closed|closing brace .* not found"),
        ("}\n", "}}", 4, "expected a declaration"),
        ("threadIdx", "threadidx", 2, '"threadidx" is undefined'),
        ("threadIdx.x", "threadIdx.w", 2, 'no member "w"'),
        ("threadIdx.x;", "threadIdx.x", 3, 'expected a ";"'),
        ("= 1", "= sqrtff(x[t])", 3, '"sqrtff" is undefined'),
        ("1;", f"1; {NOISE} __syncthread();", 3, '"__syncthread" is undefined'),
        ("1;", "1; # Python's comment", 3, '"#" not expected'),
        ("* x)", "* x, flaot y)", 1, '"flaot" is undefined'),
    ],
)
def test_the_first_line_names_the_mistake(source, old, new, line, message):
    with pytest.raises(cn.CompileError, match=rf"^kernel.cu\({line}\): error: .*(?:{message})") as error:
        kernels_of("", source.replace(old, new), print)
    assert not any(ours in str(error.value) for ours in ("cn_", "probe", "__nv_", "T=float", "JIT"))
    assert str(error.value).count("\n") < 20


@pytest.mark.parametrize(
    "source",
    [
        "template <class C> __global__ void __launch_bounds__(C::kThreads) k(typename C::Element* x) { *x = C::f(); }",
        "template <int N> __global__ void k() { static_assert(N == 7); __shared__ int s[N - 40]; }",
        "template <template <class> class C, class... T> __global__ void k(C<T>... x) {}",
        "template <class T> __global__ void k(T x) { twice(x); }\nstruct A { friend __device__ void twice(A) {} };",
        "enum class Mode { kA }; template <Mode M, auto N> __global__ void k(float* x) { *x = INFINITY; }",
    ],
)
def test_a_template_is_not_blamed_for_arguments_that_nobody_gave_it(source):
    assert list(kernels_of("", source, print)) == ["k"]


def test_arguments_that_do_not_fit_a_template():
    with pytest.raises(cn.CompileError, match=r"k<float> does not fit the template k<class T, int N, bool B = false>"):
        cn.Kernel(TEMPLATE, "k<float>")


def test_an_error_of_ptxas_comes_without_its_report():
    source = KERNEL.replace("x[t] = 1;", "__shared__ float s[99999]; s[t] = *x; __syncthreads(); x[t] = s[t + 1];")
    with pytest.raises(cn.CompileError, match=r"^ptxas error.*too much shared data.*$"):
        cn.Kernel(source, "k")


@pytest.mark.parametrize("character", [0xD800, 0xDCE9, 0])
def test_what_is_not_text_is_refused(character):
    with pytest.raises(cn.Error, match="Line 5 of the source"):
        cn.Kernel(f"{KERNEL}// {chr(character)}", "k")
    with pytest.raises(cn.Error, match="options"):
        cn.Kernel(KERNEL, "k", [f"-DX={chr(character)}"])
    with pytest.raises(cn.Error, match="Line 5 of the source"):
        kernels_of("", f"{TEMPLATE}// {chr(character)}", print)


def test_a_chain_of_instantiations_leaves_out_long_template_arguments():
    source = f"""template <class... T> struct List {{}};
    template <class T> struct Inner {{ static_assert(sizeof(T) == 0, "too small"); }};
    template <class T> struct Outer {{ Inner<List<T, T>> inner; }};
    __global__ void k() {{ Outer<List<{", ".join(["List<float>"] * 50)}>> outer; }}"""
    with pytest.raises(cn.CompileError, match="too small") as error:
        cn.Kernel(source, "k")
    assert 'instantiation of "Outer<...>" at line 4' in str(error.value)
    assert len(str(error.value)) < 500
