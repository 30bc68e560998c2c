"""The check that comes before timing, against NumPy GEMMs that are right or subtly wrong."""

from dataclasses import dataclass

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.bench.contender import Contender, Variant
from cutlass_nb.bench.operands import Operands
from cutlass_nb.bench.workload import Workload

FLOATS = [("float32", "float32"), ("float16", "float32"), ("bfloat16", "float32"), ("float16", "float16")]


@dataclass(frozen=True, kw_only=True)
class Loop(Contender):
    """Adds one term at a time, and rounds each sum."""

    name: str = "loop"
    fault: str = ""

    def variants(self, operands):
        (a, b), d = operands.plain(self.orders), operands.output(operands.problem.dtype, self.orders[2])
        yield Variant("", lambda: self.multiply(a.array.astype("f4"), b.array.astype("f4"), d.array), d.storage, d.read)

    def multiply(self, a, b, d):
        if self.fault == "tf32":
            a, b = (each.astype("f2").astype("f4") for each in (a, b))
        sums = np.zeros(d.shape, self.accumulator)
        for k in range(8 * (self.fault == "lost tile"), len(b)):
            sums[:] = sums + a[:, k, None] * b[k]
        d[:] = sums
        if self.fault == "nan" and (a != a.round()).any():
            d[3, 5] = np.nan


def check(dtype, k=4096, **options):
    loop, operands = Loop(**options), Operands(Workload(dtype, 16, 24, k), np)
    loop.check(next(loop.variants(operands)), operands)


@pytest.mark.parametrize(("dtype", "sums"), FLOATS)
def test_rounding_passes_but_not_a_lost_tile_or_a_nan(dtype, sums):
    check(dtype, accumulator=sums, orders="crc")
    with pytest.raises(cn.Error, match="differ from the exact"):
        check(dtype, accumulator=sums, fault="lost tile")
    with pytest.raises(cn.Error, match="1 of 384 elements"):
        check(dtype, 64, accumulator=sums, fault="nan")


def test_tf32_does_not_pass_for_float32():
    with pytest.raises(cn.Error, match="than rounding explains"):
        check("float32", fault="tf32")


def test_a_failed_check_leaves_the_dense_operands_to_be_timed():
    loop, operands = Loop(fault="lost tile"), Operands(Workload("bfloat16", 16, 24, 512), np)
    with pytest.raises(cn.Error):
        loop.check(next(loop.variants(operands)), operands)
    for matrix in operands.plain("rc"):
        assert matrix.array.astype("f4").std() == pytest.approx(3**-0.5, rel=0.03)


def test_bits_are_counted_by_and_or_xor():
    operands = Operands(Workload("bool", 8, 16, 256), np)
    (trial,) = operands.trials()
    a, b = (matrix.array for matrix in operands.plain("rc"))
    np.testing.assert_array_equal(operands.expected(trial, "int32"), (a[:, :, None] & b).sum(1))
    np.testing.assert_array_equal(operands.expected(trial, "int32", xor=True), (a[:, :, None] ^ b).sum(1))
    assert a.mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("dtype", ["int8", "int4"])
@pytest.mark.parametrize("k", [128, 4096, 8192])
def test_the_expected_result_fills_its_type_and_seldom_saturates(dtype, k):
    problem = Workload(dtype, 64, 64, k)
    operands = Operands(problem, np)
    (trial,) = operands.trials()
    assert set(trial.a.flat) == set(range(-problem.limit, problem.limit))
    scaled = trial.a.astype(int) @ trial.b.astype(int) * problem.alpha(dtype)
    expected = operands.expected(trial, dtype)
    np.testing.assert_array_equal(expected, np.rint(scaled).clip(-problem.limit, problem.limit - 1))
    assert expected.std() > problem.limit / 5
    assert np.isin(expected, [-problem.limit, problem.limit - 1]).mean() < 0.2
