import pickle
import warnings

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.layout import ComposedLayout, CuteLayout, Swizzle, gmma_atom, make_layout, make_ordered_layout, parse


def flat(layout):
    return layout(np.arange(layout.size)).tolist()


@pytest.mark.reference("cute", text=...)
def test_printed_layouts_place_elements_where_cute_does(case):
    layout = parse(case["text"])
    assert flat(layout) == case.get("element_offsets", case["offsets"])
    assert layout.offsets().ravel(order="F").tolist() == flat(layout)
    assert str(layout) == case["text"].replace("_", "").replace("smemptr", "smem_ptr")
    for spelling in (str(layout), repr(layout), layout.to_cpp()):
        assert parse(spelling) == layout


@pytest.mark.reference("cute", atom=...)
def test_gmma_atoms(case):
    atom = parse(case["atom"])
    if "tiled_to" in case:
        atom = cn.layout.tile_to_shape(atom, case["tiled_to"])
    assert atom == parse(case["text"])
    assert atom.element_bits == case["element_bits"]
    assert atom.on_elements().equals(case["element_text"])


def test_one_atom_prints_in_two_ways():
    atom = gmma_atom("K", 128, "half")
    assert (atom.outer, atom.on_elements().outer) == (Swizzle(3, 4, 3), Swizzle(3, 3, 3))
    assert atom.equals(atom.on_elements())
    assert gmma_atom("mn", "sw64", np.float32) == gmma_atom("MN", 64, 32)


def test_an_ambiguous_swizzle_is_read_on_elements_and_the_user_is_told():
    with pytest.warns(UserWarning, match=r"puts \(0, 1\) at 32.*bytes.*at 36"):
        layout = parse("S<3,4,3> o 0 o (32,8):(1,32)", element_bits=32)
    assert layout(0, 1) == 32
    assert parse(layout.warnings[-1].split("write ")[-1])(0, 1) == 36
    with warnings.catch_warnings(action="error"):
        parse("S<3,4,3> o 0 o (128,8):(1,128)", element_bits=8)
        parse("S<3,3,3> o 0 o (8,64):(64,1)", element_bits=16)


def test_a_pointer_partway_through_the_swizzle_shifts_the_pattern():
    layout = parse("Sw<3,4,3>_smem_ptr[16b](0x7f0000000480) o (_4,_64):(_64,_1)")
    addresses = 0x80 + 2 * np.arange(256).reshape(4, 64)
    assert np.array_equal(2 * layout.offsets(), addresses ^ (addresses >> 3 & 0x70))
    assert parse(str(layout)).equals(layout)


def test_coordinates_at_any_level():
    layout = CuteLayout((3, (2, 3)), (3, (12, 1)))
    assert layout(16) == layout(1, 5) == layout(1, (1, 2)) == layout((1, (1, 2))) == 17
    assert layout(np.arange(3)[:, None], np.arange(6)).tolist() == layout.offsets().tolist()
    assert layout.inverse(17) == (1, 5)
    assert CuteLayout(((2, 3),), ((3, 1),))((1, 2)) == 5
    assert CuteLayout([np.int32(4), [2, 2]]) == make_layout((4, (2, 2)), stride=np.array([1, (4, 8)], object))


def test_compact_layouts():
    assert make_layout((2, (3, 4)), "LayoutRight").stride == (12, (4, 1))
    assert make_ordered_layout((2, (3, 4), 5), (2, 0, 1)).stride == (60, (1, 3), 12)
    assert str(make_layout(CuteLayout(4, 2), CuteLayout((2, 1)))) == "(4,(2,1)):(2,(1,0))"


def test_a_huge_layout_answers_for_single_coordinates_only():
    layout = parse("Sw<3,3,3> o 0 o (1048576,1048576):(1048576,1)")
    assert layout(2**20 - 1, 2**20 - 1) == 2**40 - 1 - 0b111000
    assert layout(1) == 2**20
    with pytest.raises(cn.Error, match="at most"):
        layout.offsets()


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: CuteLayout((2, 2), (1, (2, 2))), "same brackets"),
        (lambda: CuteLayout((0, 2)), "positive"),
        (lambda: CuteLayout((2.5, 2)), "integers"),
        (lambda: CuteLayout((2**40, 2**40)), r"2\^62"),
        (lambda: CuteLayout(4, 2**62), r"2\^62"),
        (lambda: CuteLayout((1,) * 300), "256"),
        (lambda: CuteLayout((4, 2))(8), "outside"),
        (lambda: CuteLayout((4, 2))(1, 1, 1), "2 coordinates"),
        (lambda: CuteLayout((4, 2))(1, (1, 1)), "does not fit"),
        (lambda: CuteLayout((4, 2))([0, 1, 2], [0, 1]), "broadcast"),
        (lambda: Swizzle(3, 3, 2), "overlap"),
        (lambda: Swizzle(3, -1, 3), "negative"),
        (lambda: Swizzle(3, 3, 3)(1, 2), "one offset"),
        (lambda: ComposedLayout(Swizzle(3, 0, 3), 0, CuteLayout(64), element_bits=16, on_bytes=True), "cut"),
        (lambda: gmma_atom("K", 256, "half"), "SW128"),
    ],
)
def test_refusals(build, cause):
    with pytest.raises(cn.Error, match=cause):
        build()


@pytest.mark.parametrize("inner", ["-2 o 4:1", "0 o 4:-1", "0 o Sw<1,0,1> o 0 o 4:-1"])
def test_an_outer_layout_takes_no_negative_index(inner):
    with pytest.raises(cn.Error, match="negative index"):
        cn.layout.parse(f"(4,4):(4,1) o {inner}")


def test_a_negative_stride_may_walk_back_through_an_outer_layout():
    assert cn.layout.parse("(4,4):(4,1) o 3 o 4:-1").offsets().tolist() == [12, 8, 4, 0]
    with pytest.raises(cn.Error, match="limit"):
        cn.layout.parse(f"(2,2):(1,{-(2**61)}) o 0 o 64:1")


def test_a_pickle_holds_no_table():
    layout = cn.layout.parse("Sw<3,3,3> o 0 o (64,64):(64,1)")
    assert layout.inverse(72) == (1, 0)
    assert len(pickle.dumps(layout)) < 1000
    assert pickle.loads(pickle.dumps(layout)).inverse(72) == (1, 0)


def test_other_spellings_of_arguments():
    assert CuteLayout(8, element_bits="half").element_bits == 16
    assert CuteLayout(2, 2**31).to_cpp() == "Layout<_2, C<2147483648>>"
    nested = CuteLayout((4, (2, 2)))
    for call, message in [
        (lambda: nested([1, 2]), "one coordinate or several indices"),
        (lambda: nested([[1], [1, 2]], 0), "ragged"),
        (lambda: nested.inverse([[1], [1, 2]]), "ragged"),
        (lambda: nested(1, (np.arange(2), np.zeros(3, int))), "broadcast"),
    ]:
        with pytest.raises(cn.Error, match=message):
            call()
