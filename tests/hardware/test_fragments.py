import pytest

import cutlass_nb as cn
from cutlass_nb.hardware import mma


@pytest.mark.reference("mma_fragments")
def test_fragments_equal_cutes(case):
    found = mma(case["ptx"])
    assert list(found.shape) == case["shape"]
    assert found.threads.tolist() == case["threads"]
    assert found.a.tolist() == case["A"]
    assert (None if found.b is None else found.b.tolist()) == case["B"]
    assert found.c.tolist() == case["C"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m16n8k16", "Spell it as PTX does"),
        (None, "Spell it as PTX does"),
        ("mma.sync.aligned.m16n8k8.row.col.s32.s8.s8.s32", "It has m8n8k16, m16n8k16, m16n8k32"),
        ("mma.sync.aligned.m8n8k16.col.col.s32.s8.s8.s32", "only .row.col"),
        ("mma.sync.aligned.m8n8k16.row.col.s32.s8.s4.s32", "do not multiply s8 by s4"),
        ("mma.sync.aligned.m8n8k16.row.col.f32.s8.s8.f32", "accumulates in s32"),
        ("wgmma.mma_async.sync.aligned.m64n12k16.f32.f16.f16", "multiple of 8"),
    ],
)
def test_instructions_that_do_not_exist_are_refused(name, message):
    with pytest.raises(cn.Error, match=message):
        mma(name)
