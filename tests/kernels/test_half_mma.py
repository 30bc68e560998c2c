import functools
import itertools

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import HalfMma
from cutlass_nb.kernels.half_mma import FORMS, LAYOUTS

EIGHT = list(itertools.product(LAYOUTS, repeat=3))
SHAPES = [(4, 6, 3), (3, 2, 4), (2, 3, 4), (1, 3, 2), (3, 1, 6), (1, 1, 8), (3, 3, 3)]
CASES = [HalfMma(shape, *layouts) for shape in SHAPES for layouts in EIGHT]
THREADS, ROOM = 32, 24

# Each thread runs every case on fragments of its own, and reports which implementation the template chose.
SOURCE = """
#include <cutlass/numeric_types.h>
#include <cutlass/gemm/thread/mma.h>
using namespace cutlass;
using namespace cutlass::layout;

template <class> constexpr int kForm = 2;
template <class S, class A, class B, class C, bool kOuter>
constexpr int kForm<gemm::thread::detail::Mma_HFMA2<S, A, B, C, kOuter>> = !kOuter;

template <int M, int N, int K, class A, class B, class C> __device__ int run(half_t* mine) {
  using Mma = gemm::thread::Mma<gemm::GemmShape<M, N, K>, half_t, A, half_t, B, half_t, C>;
  alignas(4) typename Mma::FragmentA a;
  alignas(4) typename Mma::FragmentB b;
  alignas(4) typename Mma::FragmentC c, d;
  for (int i = 0; i < M * K; ++i) a[i] = mine[i];
  for (int i = 0; i < K * N; ++i) b[i] = mine[ROOM + i];
  for (int i = 0; i < M * N; ++i) c[i] = mine[2 * ROOM + i];
  Mma()(d, a, b, c);
  for (int i = 0; i < M * N; ++i) mine[2 * ROOM + i] = d[i];
  return kForm<typename Mma::ArchMmaOperator>;
}

__global__ void run_cases(void* fragments, int* forms) {
  half_t* mine = static_cast<half_t*>(fragments) + threadIdx.x * 3 * ROOM;
  CALLS
}
"""


def matrix(fragment, rows, columns, layout):
    held = fragment[:, : rows * columns]
    return held.reshape(-1, rows, columns) if layout == "RowMajor" else held.reshape(-1, columns, rows).mT


@functools.cache
def cutlass_results(backend):
    """For each case: A, B, C, D and the form. The values span subnormals to overflow."""
    calls = [
        f"forms[{i}] = run<{', '.join(map(str, mma.shape))}, {mma.layout_a}, {mma.layout_b}, {mma.layout_c}>"
        f"(mine + {i * THREADS * 3 * ROOM});"
        for i, mma in enumerate(CASES)
    ]
    source = SOURCE.replace("ROOM", str(ROOM)).replace("CALLS", "\n".join(calls))
    scales = np.geomspace(2.0**-13, 2.0**8, THREADS)[:, None, None] ** np.array([1, 1, 1.5])[:, None]
    before = (np.random.default_rng(0).normal(size=(len(CASES), THREADS, 3, ROOM)) * scales).astype(np.float16)
    after, forms = before.copy(), np.zeros(len(CASES), np.int32)
    cn.Kernel(source, "run_cases", cn.cutlass_options(), backend=backend)(1, THREADS, (after, forms))

    results = {}
    for mma, given, got, form in zip(CASES, before, after, forms, strict=True):
        m, n, k = mma.shape
        a, b = matrix(given[:, 0], m, k, mma.layout_a), matrix(given[:, 1], k, n, mma.layout_b)
        c, d = (matrix(each[:, 2], m, n, mma.layout_c) for each in (given, got))
        results[mma] = a, b, c, d, FORMS[form]
    return results


def bits(values):
    return np.where(np.isnan(values), -1, values.view(np.uint16).astype(int))


def is_wrong_in_cutlass(mma):
    return mma.form == "inner" and mma.layout_c == "RowMajor" and min(mma.shape[:2]) > 1


def test_the_rule_and_the_bits_are_those_of_cutlass(backend):
    results = cutlass_results(backend)
    assert {form for *_, form in results.values()} == {"outer", "inner", "scalar"}
    for mma, (a, b, c, d, form) in results.items():
        assert mma.form == form
        if not is_wrong_in_cutlass(mma):
            # The emulator runs PTX, in which the scalar form's product and sum are not yet fused.
            model = HalfMma(mma.shape, mma.layout_a, mma.layout_b, mma.layout_c, fused=backend == "gpu")
            np.testing.assert_array_equal(bits(model(a, b, c)), bits(d), str(mma))


def test_cutlass_reads_a_row_major_c_by_columns_in_the_inner_form(backend):
    (mma,) = filter(is_wrong_in_cutlass, CASES)
    a, b, c, d, _ = cutlass_results(backend)[mma]
    assert (bits(mma(a, b, c)) != bits(d)).any()

    misread, one = c.copy(), HalfMma((1, 1, mma.shape.k))
    for n, m in np.ndindex(mma.shape.n, mma.shape.m):
        start = misread.reshape(THREADS, -1, 1, 1)[:, n * mma.shape.m + m]
        misread[:, m, n] = one(a[:, [m]], b[:, :, [n]], start)[:, 0, 0]
    np.testing.assert_array_equal(bits(misread), bits(d))


@pytest.mark.parametrize("layouts", EIGHT, ids="-".join)
def test_every_form_is_exact_on_small_integers_or_says_what_it_needs(layouts):
    random, ran = np.random.default_rng(0), set()
    for (m, n, k), form in itertools.product(itertools.product([1, 2, 3, 4], repeat=3), FORMS):
        try:
            mma = HalfMma((m, n, k), *layouts, form=form)
        except cn.Error as error:
            assert f"The {form} form needs an even" in str(error)  # noqa: PT017
            continue
        a, b, c = (random.integers(-9, 9, shape) for shape in [(2, m, k), (k, n), (m, n)])
        np.testing.assert_array_equal(mma(a, b, c), a @ b + c)
        ran.add(form)
    assert ran == set(FORMS)


def test_a_product_is_not_rounded_before_it_is_added():
    x = [[1 + 2.0**-10]]
    assert HalfMma((1, 1, 1))(x, x, [[-1 - 2.0**-9]]) == 2.0**-20
    assert HalfMma((1, 1, 1), fused=False)(x, x, [[-1 - 2.0**-9]]) == 0


@pytest.mark.parametrize(
    ("mma", "text", "permutes"),
    [
        (HalfMma((2, 2, 1)), ["HFMA2 D0, A0.H0_H0, B0, D0", "HFMA2 D1, A0.H1_H1, B0, D1"], 0),
        (HalfMma((2, 2, 1), form="diagonal"), ["HFMA2 D0, A0, B0, D0", "HFMA2 D1, pack(A0.H1, A0.H0), B0, D1"], 1),
        (HalfMma((1, 1, 2)), ["MOV T0, D0.H0", "HFMA2 T0, A0, B0, T0", "HADD D0.H0, T0.H0, T0.H1"], 0),
        (
            HalfMma((2, 1, 2), "r", "c", "c"),
            ["HFMA2 D0, pack(A0.H0, A1.H0), B0.H0_H0, D0", "HFMA2 D0, pack(A0.H1, A1.H1), B0.H1_H1, D0"],
            2,
        ),
    ],
)
def test_instructions_as_text(mma, text, permutes):
    assert (list(map(str, mma.instructions)), mma.permutes) == (text, permutes)


def test_other_spellings():
    other = HalfMma(np.array([4, 4, 2]), cn.layout.ColumnMajor, "cutlass::layout::RowMajor", "row-major")
    assert other == HalfMma() == HalfMma([4, 4, 2], "col", cn.layout.RowMajor(extent=(2, 4)), form="outer")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: HalfMma((4, 0, 2)), "3 integers"),
        (lambda: HalfMma((64, 64, 64)), "65,536"),
        (lambda: HalfMma(layout_b="RowMajorInterleaved<2>"), "layout_b"),
        (lambda: HalfMma(layout_c=""), "layout_c"),
        (lambda: HalfMma(form="dot"), "outer"),
        (lambda: HalfMma(form="inner"), "A RowMajor and B ColumnMajor"),
        (lambda: HalfMma()(np.ones((2, 4)), np.ones((2, 4))), "4×2"),
        (lambda: HalfMma()(np.ones((4, 2)), np.ones((2, 4), complex)), "real numbers"),
        (lambda: HalfMma()(np.ones((3, 4, 2)), np.ones((2, 2, 4))), "broadcast"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(cn.Error, match=message):
        attempt()
