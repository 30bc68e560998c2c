import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.kernels import BinaryGemm
from cutlass_nb.runtime import device
from tests.kernels.oracle import assert_same, check_exact, small_integers

COMBINE = {"and": np.logical_and, "xor": np.logical_xor}


def bits(m, n, k):
    return small_integers((m, k), bool, 1), small_integers((k, n), bool, 2)


def counted(a, b, operation="and"):
    return COMBINE[operation](a[..., None], b[..., None, :, :]).sum(axis=-2, dtype=np.int32)


@pytest.mark.parametrize("operation", COMBINE)
@pytest.mark.parametrize("k", [1, 31, 33, 128, 129, 1100])
def test_it_counts_the_ones_and_not_the_padding(operation, k, backend):
    a, b = bits(20, 30, k)
    assert_same(cn.gemm(a, b, kernel=BinaryGemm(operation=operation), backend=backend), counted(a, b, operation))


@pytest.mark.parametrize("operation", COMBINE)
def test_turing_makes_both_from_xor(operation, monkeypatch):
    monkeypatch.setattr(device, "EMULATED", device.Device(Architecture(75), 40))
    a, b = bits(20, 30, 700)
    assert_same(cn.gemm(a, b, kernel=BinaryGemm(operation=operation), backend="emulator"), counted(a, b, operation))


@pytest.mark.parametrize("tile", [(32, 32, 128), (32, 128, 256), (128, 128, 512), (64, 32, 1024)])
def test_any_tile_is_free_of_conflicts(tile, backend):
    profile = check_exact(BinaryGemm(threadblock=tile), bool, 70, 150, 1500, backend=backend).profile()
    assert profile.shared_wavefronts == sum(line.ideal_wavefronts for line in profile.lines) > 0


@pytest.mark.parametrize("k", [0, 5, 256, 300])
def test_packed_operands_are_numpy_s_bits_and_run_in_place(k):
    a, b = bits(20, 32, k)
    packed_a, packed_b = cn.pack(a, "RowMajor"), cn.pack(b, "ColumnMajor")
    for packed, lines in [(packed_a, a), (packed_b, b.T)]:
        padded = np.pad(lines, [(0, 0), (0, -k % 128)])
        assert_same(packed.buffer, np.packbits(padded, bitorder="little"))
    assert_same(packed_a.unpack(), a)
    plan = cn.plan(packed_a, packed_b, backend="emulator")
    assert (plan.kernel, plan.notes) == (BinaryGemm(), [])
    assert_same(plan.run(), counted(a, b))


@pytest.mark.parametrize(
    ("layout", "copied"),
    [
        (cn.layout.RowMajor(extent=(20, 100), stride=(384,)), False),
        (cn.layout.RowMajor(extent=(20, 100), stride=(101,)), True),
        ("ColumnMajor", True),
        ("ColumnMajorInterleaved<32>", True),
    ],
    ids=str,
)
def test_bits_in_another_layout_give_the_same_result(layout, copied):
    a, b = bits(20, 32, 100)
    plan = cn.plan(cn.pack(a, layout), cn.pack(b, "ColumnMajor"), backend="emulator")
    assert ["cn.pack(matrix, 'RowMajor')" in note for note in plan.notes] == [True] * copied
    assert_same(plan.run(), counted(a, b))


def test_a_batch_shares_a_packed_matrix(backend):
    a, b = small_integers((3, 20, 200), bool, 1), small_integers((200, 9), bool, 2)
    assert_same(cn.gemm(a, cn.pack(b, "ColumnMajor"), backend=backend), counted(a, b))
    assert cn.gemm(a[:0], b, backend=backend).shape == (0, 20, 9)


@pytest.mark.gpu
@pytest.mark.parametrize("where", ["gpu", "emulator"])
def test_gpu_arrays_are_packed_afresh_on_each_run(where):
    cupy = device.cupy()
    a, b = bits(20, 32, 300)
    on_gpu = cupy.asarray(a)
    plan = cn.plan(on_gpu, cn.pack(cupy.asarray(b), "ColumnMajor"), backend=where)
    for _ in range(4):
        assert_same(plan.run().get(), counted(on_gpu.get(), b))
        on_gpu[...] = ~on_gpu


def test_only_zeros_and_ones_become_bits():
    assert_same(cn.pack([[0, 1], [1, 1]], "RowMajor", dtype=bool).unpack(), np.array([[False, True], [True, True]]))
    with pytest.raises(cn.Error, match="-1 to 1, but bool only 0 to 1"):
        cn.pack([[-1, 1]], "RowMajor", dtype=bool)


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"operation": "or"}, "'and' or 'xor'"),
        ({"threadblock": (128, 128, 64)}, "128 to 1024"),
        ({"warp": (16, 64, 512)}, "32×32"),
        ({"warp": (128, 128, 512)}, "registers"),
    ],
)
def test_an_impossible_configuration_names_its_rule(options, rule):
    with pytest.raises(cn.Error, match=rule):
        BinaryGemm(**options)
