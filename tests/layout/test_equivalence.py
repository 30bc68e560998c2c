import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cutlass_nb as cn
from cutlass_nb.layout.cute import Cute, CuteLayout
from cutlass_nb.layout.equivalence import fit_strides, fit_swizzles
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle

L = cn.layout


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        (L.RowMajor(extent=(3, 5), stride=7), "(3,5):(7,1)"),
        (L.PackedVectorLayout(extent=9), "9:1"),
        (L.ColumnMajorInterleaved(32, extent=(64, 96)), "(64,(32,3)):(32,(1,2048))"),
        (L.TensorNCxHWx(4, extent=(2, 3, 2, 8)), "(2,3,2,(4,2)):(48,8,4,(1,24))"),
        (L.TensorOpMultiplicand(16, 64), "Sw<3,3,3> o 0 o (64,16):(1,64)"),
        (L.TensorOpMultiplicand(16, 32), "Sw<2,3,3> o 0 o (32,16):(1,32)"),
        (L.TensorOpMultiplicand(8, 128), "Sw<3,4,3> o 0 o (128,16):(1,128)"),
        (L.RowMajorTensorOpMultiplicandCrosswise(16, 64, extent=(24, 64)), "Sw<3,3,3> o 0 o (24,64):(64,1)"),
        (L.TensorOpMultiplicandCongruous(32, 32), "Sw<2,3,2> o 0 o (32,8):(1,32)"),
    ],
)
def test_known_equivalents(layout, text):
    assert str(layout.to_cute()) == text


@pytest.mark.reference("layouts")
def test_an_equivalent_has_the_offsets_of_cutlass(case):
    name, _, arguments = case["type"].removeprefix("cutlass::layout::").rstrip(">").partition("<")
    numbers = [int(each) for each in arguments.split(",") if each]
    layout = getattr(L, name)(*numbers, **case.get("args", {}), extent=case["extent"], stride=case["stride"])
    assert L.parse(layout.to_cpp(), extent=layout.extent, stride=layout.stride) == layout
    if any(size % whole for size, whole in zip(layout.extent, pattern(layout), strict=True) if size > whole):
        with pytest.raises(cn.Error, match="do not split into equal runs"):
            layout.to_cute()
    elif layout.extent[0] > getattr(layout, "interleaved_k", np.inf):  # one run spills into the next line
        with pytest.raises(cn.Error, match="not a sum of one term for each mode"):
            layout.to_cute()
    else:
        equivalent = layout.to_cute()
        assert isinstance(equivalent, Cute)
        assert (list(equivalent.extent), equivalent.offsets().ravel().tolist()) == (case["extent"], case["offsets"])


def pattern(layout):
    """The extent of one group or block."""
    group = getattr(layout, "interleave", 1)
    if hasattr(layout, "block_rows"):
        return layout.block_rows, layout.block_columns
    return (group, 1) if "RowMajor" in str(layout) else (1,) * (layout.rank - 1) + (group,)


@pytest.mark.parametrize(
    "layout",
    [
        L.TensorOpMultiplicand(16, 64, stride=72),
        L.RowMajorTensorOpMultiplicandCrosswise(16, 32, extent=(64, 96)),
        L.VoltaTensorOpMultiplicandCongruous(16, stride=80),
        L.VoltaTensorOpMultiplicandCrosswise(16, 32, extent=(32, 96)),
    ],
    ids=str,
)
def test_a_swizzle_with_any_stride(layout):
    assert np.array_equal(layout.to_cute().offsets(), layout.offsets())


modes = st.lists(st.tuples(st.integers(1, 4), st.integers(-9, 40)), min_size=1, max_size=3)


@given(st.lists(modes, min_size=1, max_size=3))
def test_any_shape_and_stride_is_recovered(modes):
    layout = CuteLayout(*([[leaf[part] for leaf in mode] for mode in modes] for part in (0, 1)))
    found = fit_strides(layout.offsets())
    assert isinstance(found, CuteLayout)
    assert np.array_equal(found.offsets(), layout.offsets())


@given(st.lists(st.tuples(st.integers(1, 2), st.integers(0, 3), st.sampled_from([-3, -2, 2, 3])), max_size=3))
def test_any_swizzles_of_a_tile_are_recovered(swizzles):
    layout = CuteLayout((16, 16), (16, 1))
    for numbers in swizzles:
        layout = ComposedLayout(Swizzle(*numbers), 0, layout)
    assert np.array_equal(fit_swizzles(layout.offsets()).offsets(), layout.offsets())


def test_equals_looks_at_offsets_and_not_at_classes():
    layout = L.RowMajor(extent=(4, 6))
    assert layout.equals(L.RowMajorInterleaved(1, extent=(4, 6)))
    assert layout.equals(CuteLayout(((2, 2), 6), ((6, 12), 1)))
    assert not layout.equals(L.RowMajor(extent=(4, 6), stride=7))
    assert not layout.equals(L.RowMajor(extent=(6, 4)))


@pytest.mark.parametrize(
    ("text", "equal"),
    [("RowMajor", True), ("(4,6):(6,1)", True), ("ColumnMajor", False), ("(6,4):(4,1)", False), ("TensorNHWC", False)],
)
def test_equals_takes_text(text, equal):
    assert L.RowMajor(extent=(4, 6)).equals(text) is equal


def test_equals_reports_text_that_is_no_layout():
    with pytest.raises(cn.Error):
        L.RowMajor().equals("RowMajr")


def test_to_cpp():
    assert L.ColumnMajorInterleaved(32).to_cpp() == "cutlass::layout::ColumnMajorInterleaved<32>"
    assert L.GeneralMatrix("kRowMajor", 4).to_cpp() == (
        "cutlass::layout::GeneralMatrix(cutlass::layout::Matrix::kRowMajor, 32, 4)"
    )
