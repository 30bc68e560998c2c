"""Nonsense and excess get a quick Error from every family."""

import dataclasses
from contextlib import suppress

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import cutlass_nb as cn
from cutlass_nb.emulator.machine.scheduler import Scheduler
from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.kernels import choice, emulation
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime.device import Device

FAMILIES = list(choice.families().values())
ELEMENTS = {"sgemm": "float32", "b1": "bool", "igemm": "int8", "interleaved": "int8", "interleaved_sm90": "int8"}


def ones(kernel, *shape):
    return np.broadcast_to(np.ones((), ELEMENTS.get(getattr(kernel, "name", kernel), "float16")), shape)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_parameter_refuses_nonsense(family):
    for field in dataclasses.fields(family):
        for value in ("no", -1, 2.0, 64.0, {}, np.array([3, 5]), (2**70,) * 3):
            with pytest.raises(cn.Error):
                family(**{field.name: value})
        for value in (None, 0, True, [2], np.int64(2)):
            with suppress(cn.Error):
                kernel = family(**{field.name: value})
                assert kernel in {dataclasses.replace(kernel)}


def test_parameters_take_other_spellings():
    assert cn.kernels.Sgemm(rung=" Naive") == cn.kernels.Sgemm(rung="naive")
    assert cn.kernels.MmaGemm(threadblock=None, split_k_serial=np.False_) == cn.kernels.MmaGemm()
    assert repr(cn.kernels.InterleavedSm90(np.int64(256))) == repr(cn.kernels.InterleavedSm90())


@pytest.mark.parametrize("name", cn.kernels.names())
@pytest.mark.parametrize(("batch", "side", "k"), [((), 4096, 4096), ((), 1, 2**24), ((60_000,), 256, 256)])
def test_too_much_is_refused_before_it_runs(name, batch, side, k):
    with pytest.raises(cn.Error, match="too large to emulate"):
        cn.plan(ones(name, *batch, side, k), ones(name, k, side), kernel=name, backend="emulator")


@pytest.mark.parametrize(
    ("kernel", "side", "k"),
    [("sgemm", 2048, 2048), ("hfma2", 2048, 2048), (cn.kernels.Sgemm(rung="naive"), 32, 2**16), ("mma", 1, 2**18)],
)
def test_what_the_emulator_would_give_up_on_is_refused_too(kernel, side, k):
    with pytest.raises(cn.Error, match="too large to emulate"):
        cn.plan(ones(kernel, side, k), ones(kernel, k, side), kernel=kernel, backend="emulator")


@pytest.mark.parametrize("name", [*cn.kernels.names(), cn.kernels.WgmmaGemm(threadblock=(64, 32, 64), cluster=(4, 2))])
def test_the_estimate_of_work_covers_what_the_emulator_counts(name, monkeypatch):
    schedulers, take_turn = set(), Scheduler.take_turn
    monkeypatch.setattr(Scheduler, "take_turn", lambda self: (schedulers.add(self), take_turn(self)))
    k = 2048 if name == "b1" else 256
    plan = cn.plan(ones(name, 30, k), ones(name, k, 30), kernel=name, backend="emulator")
    assert (plan.run() == k).all()
    _, estimate = emulation.estimate_work(plan.kernel, plan._problem, plan._call)
    assert 1 <= estimate / sum(each.work for each in schedulers) < 4


def test_an_empty_result_copies_nothing():
    plan = cn.plan(ones("sgemm", 0, 10**6), ones("sgemm", 10**6, 10**6), backend="emulator")
    assert (plan.run().shape, plan.notes) == ((0, 10**6), [])


@pytest.mark.parametrize("strides", [(0, 16, 4), (32, 16, 4), (64, 0, 4), (64, 4, 4), (64, 16, 0)])
def test_an_out_that_overlaps_itself_is_refused(strides):
    out = as_strided(np.zeros(64, np.float32), (2, 4, 4), strides)
    with pytest.raises(cn.Error, match="share memory"):
        cn.plan(ones("sgemm", 2, 4, 4), ones("sgemm", 4, 4), out=out, backend="emulator")


def test_an_out_of_any_slices_is_taken():
    out = np.zeros((4, 2, 7), np.float32)[::-1, :, ::2].swapaxes(0, 1)
    cn.gemm(ones("sgemm", 2, 4, 4), ones("sgemm", 4, 4), out=out, backend="emulator")
    assert (out == 4).all()


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [(1e5, "float16", "as large as 100000"), (-70_000, "float16", "70000"), (1e39, "bf16", "1e"), (1j, "f32", "real")],
)
def test_pack_refuses_what_a_float_cannot_hold(value, dtype, message):
    with pytest.raises(cn.Error, match=message):
        cn.pack([[value]], "RowMajor", dtype)


def test_pack_rounds_floats_and_keeps_infinities():
    values = np.array([[0.1, 65510, -np.inf, np.nan]])
    np.testing.assert_array_equal(cn.pack(values, "RowMajor", "float16").unpack(), values.astype(np.float16))


@pytest.mark.parametrize(
    ("kernel", "element", "batch", "remedy"),
    [
        (None, "float64", None, r"astype\(np.float32\)"),
        (None, "bfloat16", None, "Convert A and B to float32"),
        (None, "int4", 2, "Convert A and B to int8"),
        ("mma", "float32", None, "Leave kernel out"),
    ],
)
def test_a_refusal_gives_a_remedy_that_works(kernel, element, batch, remedy):
    problem = Problem(64, 64, 64, np.dtype(element), None, np.dtype("float32"), 1.0, 0.0, batch)
    with pytest.raises(cn.Error, match=remedy):
        choice.choose(kernel, problem, "gpu", Device(Architecture.parse("sm_75"), 40))


def test_float16_accumulators_are_never_a_fallback():
    half = np.dtype("float16")
    problem = Problem(256, 10**8, 16, half, None, half, 1.0, 0.0)
    turing = Device(Architecture.parse("sm_75"), 40)
    assert choice.choose("hfma2", problem, "gpu", turing).name == "hfma2"
    with pytest.raises(cn.Error, match="grid"):
        choice.choose(None, problem, "gpu", turing)
