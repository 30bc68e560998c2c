import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import Igemm
from tests.kernels.oracle import assert_same, expected, operands, random_matrix

ONE_WARP = Igemm(threadblock=(16, 32, 128))
NARROW = Igemm(threadblock=(64, 64, 32), warp=(32, 32, 32), skew=4)
WIDE = Igemm(threadblock=(32, 256, 32), warp=(16, 64, 32), skew=0)
TALL = Igemm(threadblock=(128, 32, 32), warp=(64, 32, 32))
CLASSIC = Igemm(threadblock=(128, 128, 32), warp=(32, 64, 32))


def test_halves_round_to_even_and_the_rest_saturate(backend):
    a, b = np.int8([[5, 0], [7, 0], [100, 100], [-100, -100]]), np.int8([[1], [2]])
    assert cn.gemm(a, b, kernel="igemm", backend=backend).ravel().tolist() == [5, 7, 300, -300]
    d = cn.gemm(a, b, alpha=0.5, out_dtype="int8", kernel="igemm", backend=backend)
    assert d.ravel().tolist() == [2, 4, 127, -128]


@pytest.mark.parametrize(
    ("kernel", "c_dtype", "out_dtype", "alpha", "beta"),
    [
        (ONE_WARP, "int8", "int8", 2**-9, -0.75),
        (NARROW, "float32", "int8", 2**-9, 0.5),
        (WIDE, "int32", "int8", 1, -1),
        (TALL, "int8", "float32", 0.3, 1.7),
        (CLASSIC, "int32", "int32", 30_000, 7),
    ],
)
def test_any_types_of_c_and_d_over_the_whole_range_of_int8(kernel, c_dtype, out_dtype, alpha, beta, backend):
    (a, b), c = operands(67, 261, 150), random_matrix((67, 261)).astype(c_dtype)
    d = cn.gemm(a, b, c, alpha=alpha, beta=beta, out_dtype=out_dtype, kernel=kernel, backend=backend)
    assert_same(d, expected(a, b, c, alpha, beta, out_dtype))


def test_only_an_operand_that_is_not_k_major_is_repacked():
    a, b = operands(16, 32, 128)
    assert not cn.plan(a, np.asfortranarray(b), kernel=ONE_WARP, backend="emulator").notes
    (note,) = cn.plan(a, b, kernel=ONE_WARP, backend="emulator").notes
    assert note.startswith("B")


def profile(kernel, dtype, stride):
    m, n, k = kernel.tile
    a, b = operands(m, n, 2 * k)
    c, d = np.ones((2, m, stride), dtype)[:, :, :n]
    plan = cn.plan(a, b, c, alpha=2**-9, out=d, kernel=kernel, backend="emulator")
    return plan.profile(), a.astype(int) @ b.astype(int)


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [(Igemm(), "int8"), (CLASSIC, "int32"), (ONE_WARP, "int8"), (NARROW, "int8"), (WIDE, "float32")],
)
def test_the_traits_give_the_addresses_that_the_kernel_touches(kernel, dtype):
    traits, stride = kernel.epilogue(dtype), 272
    found, sums = profile(kernel, dtype, stride)
    last = max(line.line for line in found.lines)
    assert found.accesses.complete
    for stage in traits.stages:
        space, op = stage.split("_")
        for warp in range(traits.warps.count):
            made = found.accesses.where(line=last, space=space, op=op, warp=warp)
            assert {each.width for each in made} == {traits.width(stage)}
            np.testing.assert_array_equal(made.addresses, traits.addresses(stage, stride)[:, :, warp].reshape(-1, 32))
            if space == "shared":
                row, column = traits.coordinates(stage)[:, :, warp].reshape(-1, 32, 2).transpose(2, 0, 1)
                np.testing.assert_array_equal([each.values.view(np.int32)[:, 0] for each in made], sums[row, column])


@pytest.mark.parametrize(("kernel", "dtype"), [(Igemm(), "int8"), (CLASSIC, "int32"), (ONE_WARP, "int8")])
def test_nothing_has_a_bank_conflict_or_wastes_a_sector(kernel, dtype):
    for line in profile(kernel, dtype, 256)[0].lines:
        assert (line.shared_wavefronts, line.global_sectors) == (line.ideal_wavefronts, line.ideal_sectors)


def test_without_the_skew_the_epilogues_stores_conflict():
    shared = profile(WIDE, "float32", 256)[0].accesses.where(space="shared")
    assert {(each.op, each.cost, each.ideal) for each in shared if each.cost > each.ideal} == {("store", 8, 4)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threadblock": (64, 64, 16)}, "K must be from 32 to 128"),
        ({"threadblock": (8, 64, 32)}, "at least 16×32"),
        ({"warp": (64, 128, 64)}, "must fit in its 255 registers"),
        ({"threadblock": (32, 256, 32), "warp": (32, 32, 32)}, "at most 4 warps"),
        ({"skew": 3}, "multiple of 4"),
        ({"skew": "wide"}, "skew"),
    ],
)
def test_an_impossible_configuration_is_refused(options, message):
    with pytest.raises(cn.Error, match=message):
        Igemm(**options)
