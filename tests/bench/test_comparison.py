"""The benchmark's logic, with NumPy contenders and a clock that reads what each launch claims."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from cutlass_nb.bench import timing
from cutlass_nb.bench.comparison import compare
from cutlass_nb.bench.contender import Contender, Variant
from cutlass_nb.bench.operands import Operands
from cutlass_nb.bench.results import Measurement
from cutlass_nb.bench.workload import Workload

OPERANDS = Operands(Workload("int8", 8, 16, 32), np)


def right(d):
    a, b = OPERANDS.plain("rc")
    d[:] = a.array.astype(int) @ b.array.astype(int)


def one_wrong(d):
    right(d)
    d[3, 5] += 1


def idle(d):
    pass


def broken(d):
    raise RuntimeError("out of luck")


@dataclass(frozen=True, kw_only=True)
class Scripted(Contender):
    """Its variants share one output, as CUTLASS's and cuBLASLt's do."""

    script: list
    out_dtype: str = "int32"

    def variants(self, operands):
        d = np.zeros((8, 16), np.int32)
        for compute, microseconds in self.script:
            yield Variant(
                f"{compute.__name__} {microseconds}", partial(self.launch, compute, d, microseconds), d, d.view
            )

    @staticmethod
    def launch(compute, d, microseconds):
        compute(d)
        return microseconds


def run(device_works=lambda: True, announce=len, **scripts):
    contenders = [Scripted(name=name, script=script) for name, script in scripts.items()]
    return compare(OPERANDS, contenders, lambda launch, burst: launch(), device_works, announce)


@pytest.fixture(autouse=True)
def no_rests(monkeypatch):
    monkeypatch.setattr(timing, "REST_SECONDS", 0)


def test_the_fastest_correct_variant_stands_for_its_contender():
    (row,) = run(mixed=[(right, 9), (idle, 1), (one_wrong, 2), (broken, 3), (right, 8), (right, 5), (right, 7)])
    assert (row.variant, row.median, row.error) == ("right 5", 5, None)
    assert list(row.rejected) == ["idle 1", "one_wrong 2", "broken 3"]
    assert "1 of 128 elements" in row.rejected["one_wrong 2"]


def test_failures_leave_the_others_standing():
    raises, unbuilt, empty, good = run(raises=[(broken, 1)], unbuilt=None, empty=[], good=[(right, 4)])
    assert raises == Measurement("raises", error="RuntimeError: out of luck")
    assert unbuilt.error.startswith("TypeError")
    assert "no kernel" in empty.error
    assert good == Measurement("good", "right 4", 4, 4, 4)


def test_a_ruined_device_is_blamed_on_the_contender_that_ruined_it():
    names = []
    with pytest.raises(RuntimeError, match="out of luck"):
        run(lambda: False, names.append, good=[(right, 1)], bad=[(broken, 1)], later=[(right, 1)])
    assert names[-1] == "bad"


def test_each_round_starts_one_launch_further_on():
    order, paces = [], [timing.Pace(burst, 0, rounds) for burst, rounds in [(5, 3), (6, 3), (7, 2)]]
    samples = timing.alternate("abc", lambda launch, burst: order.append(launch) or burst, paces)
    assert "".join(order) == "abcbcaab"
    assert samples == [[5] * 3, [6] * 3, [7] * 2]


def test_close_rivals_share_a_pace_and_slow_kernels_run_less():
    fastest, rival, slow = timing.paces([1900, 2100, 270_000])
    assert fastest == rival
    assert (slow.burst, slow.rounds) == (1, 3)
