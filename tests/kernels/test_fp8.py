"""fp8 on `wgmma`, with each kind of scale, against NumPy."""

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import WgmmaGemm
from tests.kernels.oracle import assert_same, ordered, small_integers

E4M3, E5M2 = "float8_e4m3fn", "float8_e5m2"


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.hopper)])
def backend(request):
    return request.param


def check(kinds, backend, kernel=None, types=(E4M3, E4M3), shape=(150, 270, 700), batch=(), order="r"):
    """Runs a GEMM on small integers, with powers of two for scales of these kinds, and compares it exactly."""
    (m, n, k), blocks = shape, -(-shape[2] // 128)
    a, b = small_integers((*batch, m, k), types[0], 1), small_integers((*batch, n, k), types[1], 2).mT
    shapes = {
        "tensor": (1, 1),
        "row": (m, 1),
        "column": (1, n),
        "1×128": (m, blocks),
        "128×128": (blocks, -(-n // 128)),
    }
    scale_a, scale_b = (2.0 ** small_integers((*batch, *shapes[kind]), "float32", 3) for kind in kinds)
    out = ordered(np.empty((*batch, m, n), np.float32), order)
    cn.gemm(a, b, scale_a=scale_a, scale_b=scale_b, out=out, kernel=kernel, backend=backend)
    if kinds[0] == "1×128":
        scale_a = scale_a.repeat(128, -1)[..., :k]
    if kinds[1] == "128×128":
        scale_b = scale_b.repeat(128, -2).repeat(128, -1)[..., :k, :n]
    assert_same(out, ((scale_a * a.astype(float)) @ (scale_b * b.astype(float))).astype(np.float32))


@pytest.mark.parametrize(
    "kinds", [("tensor", "tensor"), ("row", "column"), ("1×128", "128×128"), ("1×128", "column"), ("row", "128×128")]
)
def test_each_kind_of_scale(kinds, backend):
    check(kinds, backend)


@pytest.mark.parametrize(("types", "order"), [((E5M2, E5M2), "r"), ((E4M3, E5M2), "r"), ((E4M3, E5M2), "c")])
def test_either_type_for_either_operand(types, order, backend):
    check(("row", "column"), backend, types=types, shape=(40, 24, 144), order=order)


@pytest.mark.usefixtures("four_multiprocessors")
@pytest.mark.parametrize(
    "options",
    [
        {"threadblock": (256, 128, 128), "cluster": (1, 2)},
        {"threadblock": (192, 64, 128), "cluster": (1, 1), "stream_k": True},
        {"threadblock": (64, 32, 128), "split_k_slices": 2, "specialised": False},
    ],
    ids=str,
)
def test_block_scales_follow_any_order_of_k_through_a_batch(options, backend):
    check(("1×128", "128×128"), backend, WgmmaGemm(**options), shape=(270, 270, 650), batch=(2,), order="c")


def test_fast_accumulation_takes_the_widest_tile(backend):
    check(("row", "column"), backend, WgmmaGemm(threadblock=(128, 256, 128), fast_accumulation=True))


def test_the_result_is_bfloat16_unless_fp8_is_asked_for_and_that_saturates(backend):
    a = np.array([[1, 2] + [0] * 14, [16, 32] + [0] * 14], E4M3)
    assert_same(cn.gemm(a, a.T, backend=backend), np.array([[5, 80], [80, 1280]], "bfloat16"))
    assert_same(cn.gemm(a, a.T, out_dtype="e4m3", backend=backend), np.array([[5, 80], [80, 448]], E4M3))


@pytest.mark.hopper
def test_promotion_keeps_what_the_tensor_cores_would_drop():
    a = np.random.default_rng(0).uniform(0, 4, (64, 16384)).astype(E4M3)
    exact = a.astype(float) @ a.T.astype(float)
    kernels = (None, WgmmaGemm(threadblock=(64, 64, 128), fast_accumulation=True))
    precise, fast = (abs(cn.gemm(a, a.T, out_dtype="float32", kernel=each) / exact - 1).max() for each in kernels)
    assert precise < 1e-3 < fast / 10


@pytest.mark.parametrize(
    ("options", "scale_b", "message"),
    [
        ({"threadblock": (128, 256, 128)}, None, "too many registers.*fast_accumulation=True"),
        ({"threadblock": (128, 96, 128)}, (2, 1), "N must divide 128"),
        ({"threadblock": (128, 128, 128), "fast_accumulation": True}, (2, 1), "block scales need"),
    ],
)
def test_a_configuration_that_cannot_promote_says_why(options, scale_b, message):
    a, scale = np.ones((8, 256), E4M3), scale_b and np.ones(scale_b, np.float32)
    with pytest.raises(cn.Error, match=message):
        cn.gemm(a, a.T, scale_b=scale, kernel=WgmmaGemm(**options), backend="emulator")
