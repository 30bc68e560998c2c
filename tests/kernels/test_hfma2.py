import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import HalfMma, Hgemm
from cutlass_nb.kernels.half_mma import FORMS
from tests.kernels.oracle import check_exact, ordered

SMALL = {"threadblock": (32, 64, 16), "warp": (16, 32, 16)}


@pytest.mark.parametrize("orders", ["rcc", "crr"])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_bits_of_the_model(form, orders, backend):
    m, n, k = 36, 68, 42
    a, b = (np.random.default_rng(0).normal(size=shape).astype(np.float16) for shape in [(m, k), (k, n)])
    out, kernel = ordered(np.empty((m, n), np.float16), orders[2]), Hgemm(form=form, **SMALL)
    cn.gemm(ordered(a, orders[0]), ordered(b, orders[1]), out=out, kernel=kernel, backend=backend)

    mma = HalfMma((4, 4, k), "r", "c", orders[2], form=form)
    blocks = mma(a.reshape(-1, 1, 4, k), b.T.reshape(-1, 4, k).mT)
    np.testing.assert_array_equal(out, blocks.swapaxes(1, 2).reshape(m, n))


@pytest.mark.parametrize(
    ("kernel", "orders"),
    [
        (Hgemm(threadblock=(8, 16, 8)), "rrr"),
        (Hgemm(threadblock=(64, 16, 32), warp=(8, 16, 32), form="outer"), "ccr"),
        (Hgemm(threadblock=(16, 32, 8), form="inner", split_k_slices=2), "rcr"),
        (Hgemm(threadblock=(16, 16, 32), form="scalar", split_k_slices=3, split_k_serial=True), "rcr"),
    ],
)
def test_other_shapes_of_tile(kernel, orders, backend):
    check_exact(kernel, "float16", 70, 45, 100, orders, backend)


@pytest.mark.parametrize(
    ("kernel", "orders"),
    [
        (Hgemm(), "rcr"),
        (Hgemm(threadblock=(128, 128, 16)), "crr"),
        (Hgemm(threadblock=(64, 64, 16), form="inner"), "rcr"),
    ],
)
def test_there_are_no_bank_conflicts(kernel, orders):
    m, n, k = kernel.tile
    profile = check_exact(kernel, "float16", m, n, 2 * k, orders).profile()
    assert profile.shared_wavefronts == sum(line.ideal_wavefronts for line in profile.lines) > 0


def test_a_sum_of_ones_sticks_at_2048_unless_it_is_split(backend):
    a, b = np.ones((1, 2400), np.float16), np.ones((2400, 1), np.float16)
    kernels = [Hgemm(threadblock=(8, 16, 32), split_k_slices=slices) for slices in (1, 2)]
    assert [cn.gemm(a, b, kernel=kernel, backend=backend).item() for kernel in kernels] == [2048, 2400]
    assert cn.gemm(a, b, backend=backend).item() == 2400


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"form": "dot"}, "outer"),
        ({"threadblock": (128, 128, 64)}, "8, 16 or 32"),
        ({"threadblock": (4, 16, 8)}, "2×2 a thread"),
        ({"threadblock": (8, 512, 8), "warp": (8, 512, 8)}, "one pass"),
        ({"form": "inner", "warp": (64, 128, 16)}, "registers"),
    ],
)
def test_an_impossible_configuration_names_its_rule(options, rule):
    with pytest.raises(cn.Error, match=rule):
        Hgemm(**options)
