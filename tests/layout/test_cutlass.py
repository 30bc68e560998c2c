import re
from dataclasses import replace

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.layout.cutlass import CutlassLayout

L = cn.layout
CLASSES = [
    each
    for each in (getattr(L, name) for name in L.__all__)
    if isinstance(each, type) and issubclass(each, CutlassLayout)
]


def build(case, **keywords):
    name, *arguments = re.findall(r"\w+", case["type"].removeprefix("cutlass::layout::"))
    return getattr(L, name)(*map(int, arguments), **case.get("args", {}), **keywords)


@pytest.mark.reference("layouts")
def test_matches_cutlass(case):
    layout = build(case, extent=case["extent"], stride=None if case["packed"] else case["stride"])
    assert layout.offsets().ravel().tolist() == case["offsets"]
    assert layout(*(size - 1 for size in layout.extent)) == case["offsets"][-1]
    assert (list(layout.stride), layout.capacity) == (case["stride"], case["capacity"])
    assert layout.is_injective == case["injective"]
    assert any("overlaps itself" in each for each in layout.warnings) != case["injective"]
    assert any("overruns its capacity" in each for each in layout.warnings) != case["within_capacity"]
    if case["injective"]:
        assert np.array_equal(layout.inverse(layout.offsets()), np.indices(layout.extent))


def test_the_table_has_every_class(reference):
    assert {type(build(case)) for case in reference("layouts")} == set(CLASSES)


def test_default_extents_hold_whole_patterns(reference):
    for layout in {build(case) for case in reference("layouts")}:
        assert 8 <= layout.size <= 2**14
        assert layout.offsets().max() < layout.capacity
        assert layout.is_injective != bool(re.match(r"TensorOp.*Interleaved", str(layout)))


def test_element_bits():
    assert L.RowMajorTensorOpMultiplicandCongruous(4, 256).element_bits == 4
    assert L.ColumnMajorVoltaTensorOpMultiplicandCrosswise(16, 32).element_bits == 16
    assert L.TensorNCxHWx(32).element_bits is None


def test_crosswise_is_rounded_as_in_cutlass():
    assert L.TensorOpMultiplicand(16, 48, extent=(64, 8)).equals(L.TensorOpMultiplicand(16, 64, extent=(64, 8)))
    assert L.TensorOpMultiplicandCongruous(32, 1000).equals(L.TensorOpMultiplicandCongruous(32, 32))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: L.TensorOpMultiplicand(16, 128), "from 8 to 64"),
        (lambda: L.TensorOpMultiplicandCongruous(16, 4), "from 8 to 64"),
        (lambda: L.TensorOpMultiplicandCrosswise(32, 64), "from 4 to 32"),
        (lambda: L.VoltaTensorOpMultiplicandCongruous(256), "at most 128"),
        (lambda: L.VoltaTensorOpMultiplicandCrosswise(128, 32), "at most 64"),
        (lambda: L.TensorOpMultiplicandRowMajorInterleaved(8, 256), "at most 128"),
        (lambda: L.RowMajorBlockLinear(0, 4), "block_rows"),
        (lambda: L.RowMajorInterleaved(2**31), r"below 2\^31"),
        (lambda: L.TensorNHWC(extent=(2, 3)), "n, h, w, c"),
        (lambda: L.TensorNHWC(stride=4), "3 integers"),
        (lambda: L.PackedVectorLayout(stride=2), "always 1"),
        (lambda: L.ContiguousMatrix("diagonal"), "kRowMajor"),
        (lambda: L.GeneralMatrix("kRowMajor", 2, stride=(16, 4)), "leading dimension, 2"),
        (lambda: L.ContiguousMatrix("kRowMajor", 8), "leading dimension, layout"),
        (lambda: L.GeneralMatrix("kRowMajor", 8, 2, 1), "leading dimension, interleave"),
        (lambda: L.LayoutTranspose(L.PitchLinear), "RowMajor or ColumnMajor"),
        (lambda: L.RowMajor()(np.arange(2), np.arange(3)), "broadcast"),
        (lambda: L.RowMajor()(8, 0), "outside its extent"),
        (lambda: L.RowMajor().inverse(1.5), "must be an integer"),
        (lambda: L.RowMajor().inverse(2**70), "must be an integer"),
        (lambda: L.RowMajor().equals(7), "a layout or the text"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(cn.Error, match=message):
        make()


@pytest.mark.parametrize("order", [L.Matrix.kRowMajor, "kRowMajor", "RowMajor", "cutlass::layout::Matrix::kRowMajor"])
def test_spellings_of_an_order(order):
    assert L.ContiguousMatrix(order) == L.ContiguousMatrix(L.Matrix.kRowMajor)
    assert L.ContiguousMatrix(order).equals(L.RowMajor())


def test_general_matrix_takes_its_interleave_from_either_place():
    spellings = [{"interleave": 4, "stride": 40}, {"stride": [40, 4]}, {"interleave": np.int8(4), "stride": (40, 4)}]
    (layout,) = {L.GeneralMatrix(**each) for each in spellings}
    assert layout.equals(L.ColumnMajorInterleaved(4, stride=40))
    assert L.GeneralMatrix().equals(L.ColumnMajor())


def test_constructors_take_the_arguments_of_cpp_too():
    assert L.ContiguousMatrix(12, "kRowMajor") == L.ContiguousMatrix("kRowMajor", stride=12)
    assert L.ContiguousMatrix(12).equals(L.ColumnMajor(stride=12))
    assert L.GeneralMatrix("kRowMajor", 40, 4).equals(L.RowMajorInterleaved(4, stride=40))


def test_layout_transpose():
    assert (L.LayoutTranspose(L.RowMajor), L.LayoutTranspose(L.ColumnMajor)) == (L.ColumnMajor, L.RowMajor)
    layout = L.RowMajor(extent=(3, 5), stride=7)
    assert np.array_equal(L.LayoutTranspose(layout).offsets(), layout.offsets().T)


def test_pitch_linear_coord_and_shape():
    shape, at = L.PitchLinearShape(16, 4), L.PitchLinearCoord(6, 2)
    assert shape.count == L.PitchLinear(extent=shape).size == 64
    assert L.PitchLinear(extent=shape)(at + L.PitchLinearCoord(1, 1)) == 3 * 16 + 7
    assert (at * 2, at * (2, 3), at // 2, at - (1, 2), (9, 9) - at, -at) == (
        (12, 4),
        (12, 6),
        (3, 1),
        (5, 0),
        (3, 7),
        (-6, -2),
    )


def test_inverse_tells_a_hole_from_an_overlap():
    padded, squeezed = (L.RowMajor(extent=(2, 4), stride=stride) for stride in (6, 3))
    assert (padded.inverse(7), squeezed.inverse(np.uint8(4))) == ((1, 1), (1, 1))
    with pytest.raises(cn.Error, match="offset 5: it is in a hole"):
        padded.inverse([0, 5])
    with pytest.raises(cn.Error, match=r"offset 10: it is outside .* from 0 to 9"):
        padded.inverse(10)
    with pytest.raises(cn.Error, match=r"\(0, 3\) and \(1, 0\) are both at offset 3"):
        squeezed.inverse(3)


def test_inverse_lists_the_offsets_once(monkeypatch):
    layout = L.ColumnMajor()
    layout.inverse(0)
    monkeypatch.delattr(L.Layout, "offsets")
    assert layout.inverse(10) == (2, 1)


def test_an_empty_layout():
    layout = L.RowMajor(extent=(0, 2**40))
    assert (layout.offsets().size, layout.is_injective, layout.warnings) == (0, True, ())
    with pytest.raises(cn.Error, match="empty"):
        layout.inverse(0)


def test_a_huge_layout_is_evaluated_but_never_listed():
    huge = L.RowMajor(extent=(2**20, 2**20))
    assert (huge(2**20 - 1, 5), huge.warnings) == (2**40 - 2**20 + 5, ())
    assert huge.equals(replace(huge))
    assert not huge.equals(L.RowMajor())
    transposed = L.LayoutTranspose(huge)
    for act in (huge.offsets, huge.to_cute, lambda: huge.inverse(0), lambda: huge.equals(transposed)):
        with pytest.raises(cn.Error, match="can be listed"):
            act()


@pytest.mark.parametrize(
    ("layout", "coordinate", "offset"),
    [
        (L.RowMajor(extent=(4, 4), stride=2**62), (3, 1), 3 * 2**62 + 1),
        (L.VoltaTensorOpMultiplicandBCongruous(16, extent=(40, 1), stride=2**62), (24, 0), 3 * 2**62 + 24),
    ],
)
def test_offsets_never_wrap(layout, coordinate, offset):
    assert (layout(coordinate), layout.warnings) == (offset, ())
    for act in (layout.offsets, lambda: layout(np.array(coordinate[:1]), coordinate[1])):
        with pytest.raises(cn.Error, match="int64"):
            act()
