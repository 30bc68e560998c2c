"""Both interleaved kernels against NumPy, bit for bit."""

import numpy as np
import pytest

import cutlass_nb as cn
from tests.kernels.oracle import assert_same, expected, operands, random_matrix

SIZES = [
    *[(0, 5, 7), (5, 0, 7), (5, 7, 0), (0, 0, 0), (1, 1, 1), (2, 4, 3), (1, 105, 107), (97, 1, 13), (131, 67, 193)],
    *[(127, 255, 63), (128, 256, 64), (129, 257, 65), (255, 127, 127), (257, 129, 129), (31, 33, 641), (9, 1153, 31)],
]
INTERLEAVED = "ColumnMajorInterleaved<32>"


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_any_size(gemm, size):
    a, b = operands(*size)
    assert_same(gemm(a, b), expected(a, b))


@pytest.mark.parametrize("size", [(0, 3, 3), (3, 3, 0), (1, 1, 1), (8, 8, 16), (67, 131, 129), (129, 63, 255)], ids=str)
@pytest.mark.parametrize(("out_dtype", "alpha"), [("int32", 1), ("int4", 1 / 64)])
def test_int4(gemm, size, out_dtype, alpha):
    a, b = operands(*size, "int4")
    c = random_matrix(size[:2], out_dtype)
    d = gemm(a, b, c, alpha=alpha, out_dtype=out_dtype)
    assert_same(d, expected(a, b, c, alpha, 1, out_dtype))


def test_identity_times_identity(gemm):
    identity = np.eye(64, dtype=np.int8)
    for reorder in (None, True, False):
        b = cn.pack(identity, "RowMajorInterleaved<32>", reorder=reorder)
        assert_same(gemm(cn.pack(identity, INTERLEAVED), b), np.eye(64, dtype=np.int32))


def test_row_major_operands_work_and_the_plan_says_that_b_is_repacked(where):
    a, b = map(np.ascontiguousarray, operands(40, 72, 96))
    plan = cn.plan(a, b, **where)
    assert_same(plan.run(), expected(a, b))
    assert any(note.startswith("B is repacked") and "RowMajorInterleaved<32>" in note for note in plan.notes)


VIEWS = {
    "transposed": lambda x: np.ascontiguousarray(x.T).T,
    "sliced": lambda x: np.repeat(np.repeat(x, 2, axis=0), 3, axis=1)[1::2, 2::3],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
}


@pytest.mark.parametrize("size", [(37, 45, 70), (16, 64, 32)], ids=str)
@pytest.mark.parametrize("view", VIEWS)
def test_any_strides(gemm, view, size):
    (a, b), c = operands(*size), random_matrix(size[:2], "int16").astype(np.int32)
    assert_same(gemm(*map(VIEWS[view], (a, b, c))), expected(a, b, c, 1, 1))


@pytest.mark.parametrize(
    ("alpha", "beta", "c_dtype", "out_dtype"),
    [
        (3, -2, "int32", "int32"),
        (2.0, 1, "int8", "int32"),
        (2**20, 1, "int32", "int32"),
        (0, 1, "int32", "int32"),
        (1, 1, "int8", "int8"),
        (1 / 512, 0.3, "int8", "int8"),
        (0.1, 1e-7, "int32", "int8"),
        (1e6 + 0.5, 0, "int32", "int32"),
        (1 / 8192, -1.5, "int4", "int4"),
        (0.7, 0.3, "float32", "float32"),
        (1, 1, "float32", "int32"),
    ],
)
@pytest.mark.sampled
def test_scaling(gemm, alpha, beta, c_dtype, out_dtype):
    a, b = operands(41, 70, 50)
    c = random_matrix((41, 70)) / np.float32(3) if c_dtype == "float32" else random_matrix((41, 70), c_dtype)
    assert_same(gemm(a, b, c, alpha=alpha, beta=beta, out_dtype=out_dtype), expected(a, b, c, alpha, beta, out_dtype))


def test_whole_scales_are_exact_beyond_float32(gemm):
    a, b = np.full((1, 2049), 127, np.int8), np.full((2049, 1), 127, np.int8)
    assert gemm(a, b, alpha=3).item() == 3 * 2049 * 127 * 127 != int(np.float32(3 * 2049 * 127 * 127))


def test_ties_go_to_even_and_results_saturate(gemm):
    a, b = np.array([[1, 100]], np.int8), np.array([[5, 7, 0, 0], [0, 0, 3, -3]], np.int8)
    assert gemm(a, b, alpha=0.5, out_dtype="int8").tolist() == [[2, 4, 127, -128]]


@pytest.mark.reference("interleaved_gemm", kind="linear_combination_clamp")
def test_epilogue_equals_linear_combination_clamp(gemm, case):
    accumulator, source, output = (np.array(case[key]) for key in ("accumulator", "source", "output"))
    reachable = abs(accumulator) < 127 * 127 * 63
    accumulator, source, output = accumulator[reachable], source[reachable], output[reachable]
    # Spell each accumulator as a dot product: 127 * (64 shares of the quotient) + 1 * the remainder.
    quotient, remainder = np.divmod(accumulator, 127)
    b = np.vstack([(quotient + np.arange(64)[:, None]) // 64, remainder]).astype(np.int8)
    a = np.array([[127] * 64 + [1]], np.int8)
    element = "int8" if case["element"] == "int8_t" else "int4"
    d = gemm(a, b, source[None].astype(element), alpha=case["alpha"], beta=case["beta"], out_dtype=element)
    assert d.astype(int).tolist() == [output.tolist()]


def test_c_is_not_read_when_beta_is_zero(gemm):
    a, b = operands(9, 9, 9)
    d = gemm(a, b, np.full((9, 9), np.nan, np.float32), beta=0, out_dtype="float32")
    assert_same(d, expected(a, b, out_dtype="float32"))


def test_d_feeds_the_next_layer_as_it_is(where):
    (x, first), second = operands(70, 45, 33), random_matrix((45, 20))
    hidden = cn.gemm(x, first, alpha=1 / 256, out_dtype="int8", out_layout=INTERLEAVED, **where)
    layer = cn.plan(hidden, second, **where)
    assert not any(note.startswith("A") and "needs" in note for note in layer.notes)
    assert_same(layer.run(), expected(expected(x, first, alpha=1 / 256, out_dtype="int8"), second))


@pytest.mark.parametrize("layout", ["RowMajor", "ColumnMajor", "ColumnMajorInterleaved<4>", "RowMajorInterleaved<32>"])
def test_other_layouts_in_and_out(gemm, layout):
    a, b = operands(21, 35, 40)
    d = gemm(cn.pack(a, layout), cn.pack(b, layout), alpha=1 / 256, out_dtype="int8", out_layout=layout)
    assert str(d.layout) == layout
    assert_same(d.unpack(), expected(a, b, alpha=1 / 256, out_dtype="int8"))


def test_padded_strides_run_in_place(where):
    a, b = operands(21, 35, 70)
    padded = cn.pack(a, cn.layout.ColumnMajorInterleaved(32, extent=a.shape, stride=(21 * 32 + 48,)))
    plan = cn.plan(padded, b, **where)
    assert not any(note.startswith("A") and "needs" in note for note in plan.notes)
    assert_same(plan.run(), expected(a, b))


def test_out_may_be_strided_or_an_input(gemm):
    a, b = operands(40, 40, 40)
    canvas = np.zeros((80, 41), np.int32)
    window = canvas[::2, 1:]
    assert gemm(a, b, out=window) is window
    assert_same(window, expected(a, b))
    assert not canvas[1::2].any()
    assert not canvas[:, 0].any()

    c = cn.pack(window, INTERLEAVED)
    assert_same(gemm(a, b, c, out=c).unpack(), expected(a, b, alpha=2))
    packed = cn.pack(a, INTERLEAVED)
    assert_same(gemm(packed, b, alpha=1 / 512, out=packed).unpack(), expected(a, b, alpha=1 / 512, out_dtype="int8"))


def test_a_plan_reads_its_operands_at_each_run(where):
    a, b = operands(20, 20, 20)
    plan = cn.plan(a, b, **where)
    for _ in range(3):
        a[...] = np.roll(a, 1)
        assert_same(plan.run(), expected(a, b))
