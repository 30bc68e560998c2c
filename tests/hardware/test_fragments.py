import ast

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.hardware import mma, mma_names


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
        ("wgmma.mma_async.sync.aligned.m64n40k32.s32.s8.s8", "multiple of 16"),
        ("wgmma.mma_async.sync.aligned.m64n8k64.s32.s4.s4", "does not multiply s4"),
        ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f16", "the same type"),
        ("mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32", "takes .xor.popc or .and.popc"),
        ("SM80_16x8x16_F32F16F16F32_TN_SATURATE", "takes no option"),
        ("SM80_8x8x4_GC64C64C64GC64_TN", "several f64"),
        ("mma.sp.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32", "Sparse"),
    ],
)
def test_instructions_that_do_not_exist_are_refused(name, message):
    with pytest.raises(cn.Error, match=message):
        mma(name)


@pytest.mark.reference("mma_fragments")
def test_atoms_and_thread_value_layouts_equal_cutes(case):
    found = mma(case["atom"])
    assert found.name == case["ptx"]
    for operand in "ABC":
        if text := case[f"{operand}_layout"]:
            cutes = cn.layout.CuteLayout(*map(ast.literal_eval, text.replace("_", "").split(":")))
            assert (found.layout(operand).offsets() == cutes.offsets()).all()


def test_every_listed_instruction_holds_each_element_once():
    names = mma_names(wgmma_n=None)
    assert len(set(names)) == len(names) > len(mma_names()) > 0
    for name in names:
        found = mma(name)
        m, n, k = found.shape
        for operand, size in {"a": m * k, "d": m * n, **({} if found.b is None else {"b": k * n})}.items():
            offsets = found.layout(operand).offsets()
            assert (np.sort(offsets, axis=None) == np.arange(size)).all(), name


@pytest.mark.parametrize(
    "text",
    [
        "cute::MMA_Atom<cute::SM80_16x8x32_S32S8U8S32_TN_SATURATE>{}",
        '"mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32.satfinite {%0, %1, %2, %3},"',
    ],
)
def test_pasted_names(text):
    assert mma(text).name == "mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32.satfinite"


def test_registers():
    halves = mma("SM80_16x8x16_F32F16F16F32_TN")
    assert halves.registers("b").tolist() == [[0, 0], [0, 16], [1, 0], [1, 16]]
    assert halves.registers("C").tolist() == [[0, 0], [1, 0], [2, 0], [3, 0]]
    assert mma("SM80_16x8x64_S32S4S4S32_TN").registers("a")[13].tolist() == [1, 20]
    assert mma("SM80_8x8x4_F64F64F64F64_TN").registers("d").tolist() == [[0, 0], [2, 0]]
    with pytest.raises(cn.Error, match="shared memory"):
        mma("SM90_64x24x32_S32S8S8_SS_TN").registers("b")


def test_voltas_d_lies_by_its_own_type():
    mixed = mma("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f16")
    assert (mixed.c == mma("SM70_8x8x4_F16F16F16F16_TN").c).all()
    assert (mixed.d == mma("SM70_8x8x4_F32F16F16F32_TN").c).all()
