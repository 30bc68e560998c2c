"""The suites' real contenders, on small problems in the emulator."""

from dataclasses import replace

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.bench import cutlass, gpu
from cutlass_nb.bench.cutlass import Cutlass
from cutlass_nb.bench.operands import Operands
from cutlass_nb.bench.ours import Ours
from cutlass_nb.bench.suites import SUITES
from cutlass_nb.bench.workload import Workload
from cutlass_nb.kernels import configuration
from cutlass_nb.runtime.device import EMULATED

PEERS = [
    pytest.param(contender, suite.matchups[0].problem.dtype, id=f"{suite.name}-{contender.name}")
    for suite in SUITES.values()
    for contender in suite.matchups[0].contenders
    if isinstance(contender, Cutlass)
]


@pytest.fixture
def visible_pointers(monkeypatch):
    """The emulator knows only arrays that are arguments, so give `gemm` those of `describe`, in the same places."""
    arrays = []

    class Kernel(cn.Kernel):
        def __init__(self, source, name, *others):
            if name == "gemm":
                source = source.replace("void gemm(", "void gemm(void* out, void* a, void* b, void* d, ")
            super().__init__(source, name, *others)

        def bind(self, grid, block, args, shared_mem=0):
            if self.name == "describe":
                arrays[:], args = args[:4], args[4:]
            return super().bind(grid, block, (*arrays, *args), shared_mem)

    monkeypatch.setattr(cutlass, "Kernel", Kernel)


@pytest.mark.usefixtures("visible_pointers")
@pytest.mark.parametrize(("peer", "dtype"), PEERS)
@pytest.mark.sampled
def test_cutlass_peers_give_the_right_answer_with_their_instruction(peer, dtype):
    peer, operands = replace(peer, tiles=peer.tiles[:1]), Operands(Workload(dtype, 128, 256, 128), np)
    (variant,) = peer.variants(operands)
    peer.check(variant, operands)
    ptx = peer.kernel(operands.problem, *peer.tiles[0], "gemm", "emulator").ptx
    tensor_core = "mma.sync.aligned.m{}n{}k{}.row.col".format(*peer.instruction)
    assert {"Sm60": "fma.rn.f16x2", "Sm61": "dp4a"}.get(peer.arch_tag, tensor_core) in ptx
    assert ("cp.async" in ptx) == (peer.stages > 2)


@pytest.mark.parametrize(
    ("name", "dtype", "orders"),
    [
        ("mma", "bfloat16", "rcr"),
        ("mma", "float16", "crc"),
        ("interleaved", "int4", "interleaved"),
        ("b1", "bool", "rcr"),
    ],
)
def test_ours_run_what_was_compiled_beforehand_and_copy_nothing(name, dtype, orders, monkeypatch):
    ours, operands = (
        Ours(name=name, orders=orders, out_dtype="int32" if dtype == "bool" else None),
        Operands(Workload(dtype, 128, 256, 128), np),
    )
    compiled, real = [], configuration.compile_source
    monkeypatch.setattr(configuration, "compile_source", lambda *key: compiled.append(key) or real(*key))
    (build,) = ours.builds(operands.problem, EMULATED).values()
    build()
    (variant,) = ours.variants(operands)
    ours.check(variant, operands)
    assert compiled[0] == compiled[1]
    assert "copies" not in variant.label


@pytest.mark.parametrize("suite", SUITES)
def test_each_of_ours_accepts_its_problems_on_hopper(suite):
    for problem, contenders in SUITES[suite].matchups:
        assert all(len(each.builds(problem, EMULATED)) == 1 for each in contenders if each.is_ours)


def test_a_kernel_is_compiled_once_for_all_sizes():
    suite = SUITES["int8"]
    assert gpu.builds([suite], EMULATED).keys() == gpu.builds([suite.resized(4096)], EMULATED).keys()


def test_names_tell_a_heats_contenders_apart():
    for suite in SUITES.values():
        for _, contenders in suite.matchups:
            assert len({contender.name for contender in contenders}) == len(contenders)
