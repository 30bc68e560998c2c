import itertools

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.hardware.chips import HOPPER
from cutlass_nb.kernels import Sgemm
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime.device import Device
from tests.kernels.oracle import check_exact


@pytest.mark.parametrize("rung", Sgemm.rungs)
def test_every_rung_takes_ragged_batches_in_another_order_with_split_k(rung, backend):
    kernel = Sgemm(rung=rung, split_k_slices=3, split_k_serial=Sgemm.rungs.index(rung) % 2)
    for shape in [(131, 37, 77), (3, 2, 5)]:  # in the second, some slices are empty
        check_exact(kernel, "float32", *shape, "ccr", backend, batch=(2,), alpha=2, beta=-3)


def test_every_rung_rounds_like_a_chain_of_float32_multiply_adds(backend):
    """With 13-bit operands float64 is exact at each step, while tf32 or a rounded product would lose bits."""
    a, b = (np.random.default_rng(1).integers(-8191, 8192, s).astype(np.float32) for s in [(128, 64), (64, 256)])
    wanted = np.zeros((128, 256), np.float32)
    for column, row in zip(a.T, b, strict=True):
        wanted = (np.outer(column.astype(np.float64), row) + wanted).astype(np.float32)
    for rung in Sgemm.rungs:
        np.testing.assert_array_equal(cn.gemm(a, b, kernel=Sgemm(rung=rung), backend=backend), wanted)


def test_each_rung_needs_less_memory_traffic_than_the_last():
    profiles = [check_exact(Sgemm(rung=rung), "float32", 128, 256, 64, "rrr").profile() for rung in Sgemm.rungs]
    sectors = [profile.global_sectors for profile in profiles]
    wavefronts = [profile.shared_wavefronts for profile in profiles]
    # At each k a warp reads 32 rows of A and one value of B, or one value of A and 128 bytes of B.
    warps = 128 * 256 // 32
    assert sectors[:2] == [warps * (64 * (32 + 1) + 32), warps * (64 * (1 + 4) + 4)]
    assert sectors[2] < sectors[1] / 10
    assert all(upper < 0.7 * lower for lower, upper in itertools.pairwise(wavefronts[2:]))


@pytest.mark.parametrize(
    ("kernel", "orders"),
    [
        (Sgemm(), "rrr"),
        (Sgemm(), "rcr"),
        (Sgemm(threadblock=(64, 128, 8), warp=(32, 64, 8)), "ccr"),
        (Sgemm(threadblock=(64, 64, 16), warp=(32, 32, 16)), "rrr"),
        (Sgemm(threadblock=(64, 64, 32), warp=(32, 32, 32)), "rcr"),
        (Sgemm(threadblock=(32, 64, 4), warp=(16, 32, 4)), "crr"),
    ],
)
def test_the_top_rung_has_no_conflicts_and_its_loads_cost_half(kernel, orders):
    profile = check_exact(kernel, "float32", 128, 256, 64, orders).profile()
    assert all(line.shared_wavefronts == line.ideal_wavefronts for line in profile.lines)
    assert {(load.width, load.cost) for load in profile.accesses.where(space="shared", op="load")} == {(16, 2)}


def test_every_tile_that_it_chooses_among_is_right(backend):
    float32 = np.dtype(np.float32)
    for kernel in Sgemm.candidates(Problem(70, 90, 20, float32, None, float32, 1.0, 0.0), Device(HOPPER, 132)):
        check_exact(kernel, "float32", 70, 90, 20, backend=backend)


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"rung": "vectorized"}, "'vectorised'"),
        ({"rung": ["naive"]}, "'naive'"),
        ({"rung": "naive", "warp": (32, 2, 32)}, "an element for each lane"),
        ({"rung": "shared", "threadblock": (64, 64, 32)}, "1024"),
        ({"threadblock": (8, 64, 8)}, "16×32 or more"),
        ({"threadblock": (128, 128, 64)}, "4 to 32"),
        ({"rung": "registers", "threadblock": (16, 128, 8)}, "one pass"),
        ({"warp": (128, 128, Sgemm().warp.k)}, "registers"),
    ],
)
def test_an_impossible_configuration_names_its_rule(options, rule):
    with pytest.raises(cn.Error, match=rule):
        Sgemm(**options)
