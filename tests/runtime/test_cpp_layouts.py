import dataclasses
import pickle
from importlib import metadata

import numpy as np
import pytest

import cutlass_nb as cn

PITCHED = "struct Pitched { int pitch; __device__ long operator()(long r, long c) { return r * pitch + c; } };"
PADDED = "template <int Pad> struct Padded { int operator()(int r, int c) const { return r * (32 + Pad) + c; } };"


@pytest.mark.parametrize(
    ("text", "extent", "stride"),
    [
        ("cutlass::layout::PackedVectorLayout", 7, None),
        ("using L = layout::RowMajorTensorOpMultiplicandCrosswise<sizeof_bits<half_t>::value, 64>;", (16, 64), None),
        ("ColumnMajorInterleaved<4>", [5, np.int32(8)], 24),
        ("TensorNCxHWx<4>", (2, 3, 2, 8), None),
        ("decltype(composition(Swizzle<3,3,3>{}, Layout<Shape<_8,_64>, Stride<_64,_1>>{}))", None, None),
        ("make_layout(make_shape(Int<2>{}, make_shape(3, 4)), LayoutRight{})", None, None),
        ("cute::Layout<_8, _2>", None, None),
        ("tile_to_shape(GMMA::Layout_K_SW128_Atom<half_t>{}, Shape<_16,_64>{})", None, None),
    ],
)
@pytest.mark.sampled
def test_ported_layouts_equal_their_ports(backend, text, extent, stride):
    found, ported = cn.from_cpp(text, extent, stride, backend=backend), cn.layout.parse(text, extent, stride)
    assert found.equals(ported)
    assert found.to_cute().equals(ported)
    assert found.element_bits == (16 if "GMMA" in text else None)


def test_classes_that_are_not_ported():
    assert (cn.from_cpp("TensorNDHWC", (2, 3, 2, 4, 5)).offsets() == np.arange(240).reshape(2, 3, 2, 4, 5)).all()
    assert cn.from_cpp("AffineRank2RowMajor", (4, 3), (20, 2)).equals("(4,3):(20,2)")
    doubles = cn.from_cpp("TensorOpMultiplicandCongruous64b", (16, 4))
    assert sorted(doubles.offsets().flat) == list(range(64)) != list(doubles.offsets().T.flat)


def test_cute_types_take_their_run_time_integers():
    text = "cute::Layout<cute::tuple<int, cute::C<4>>, cute::tuple<cute::_1, long>>"
    assert cn.from_cpp(text, (3, 4), (1, 10)).equals("(3,4):(1,10)")
    with pytest.raises(cn.Error, match="takes a stride of length 2"):
        cn.from_cpp(text, (3, 4))
    with pytest.raises(cn.Error, match="fixes part of its shape"):
        cn.from_cpp(text, (3, 5), (1, 10))


def test_a_struct_of_ones_own_is_a_layout_like_any_other():
    layout = cn.from_cpp("Padded<1>", (32, 32), source=PADDED)
    assert (layout(2, 5), layout.inverse(71), layout.capacity) == (71, (2, 5), 31 * 33 + 32)
    assert cn.analysis.conflicts(layout, "column", "float32").ways == 1
    assert "Padded<1>" in cn.views.layout(layout).build("offset").title
    assert layout.equals(cn.from_cpp("Pitched{33}", (32, 32), source=PITCHED))
    layout.offsets()[:] = 0
    assert layout.equals("(32,32):(33,1)")
    assert len({layout, pickle.loads(pickle.dumps(layout))}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        layout.extent = (1, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("Padded<1>",), "needs an extent of length 2, but was given none"),
        (("Padded<1>", (4, 4, 4)), "needs an extent of length 2"),
        (("Padded<1>", (4, 4), 8), "takes no stride"),
        (("RowMajor", (4, 4), 2**32), "below 2.31"),
        (("Padded<1>", (4, 0)), "integers from 1"),
        (("Padded<1>", (2**20, 2**20)), "smaller"),
        (("Padded<kPad>", (4, 4)), r"(?s)`Padded<kPad>` does not compile.*\"kPad\" is undefined"),
        (("float", 4), "needs an operator"),
        ((None, 4), "as text"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(cn.Error, match=message):
        cn.from_cpp(*arguments, source=PADDED)


def test_a_missing_wheel_is_named(monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "distribution", missing)
    with pytest.raises(cn.Error, match="pip install nvidia-cutlass=="):
        cn.cutlass_options()
