import pytest

from cutlass_nb.bench.cutlass import Cutlass
from cutlass_nb.bench.suites import SUITES

PEERS = [
    pytest.param(contender, suite.problems[0], id=f"{suite.name}-{contender.name}")
    for suite in SUITES
    for contender in suite.contenders
    if isinstance(contender, Cutlass)
]


@pytest.mark.parametrize(("peer", "problem"), PEERS)
def test_peers_compile_to_their_tensor_core_instruction(peer, problem):
    kernel = peer.kernel(problem, (128, 128), "gemm", backend="emulator")
    assert f"mma.sync.aligned.m{peer.mma_m}n8k{peer.mma_k}.row.col" in kernel.ptx
    assert ("cp.async" in kernel.ptx) == (peer.stages > 2)
