import contextlib
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cutlass_nb as cn
from cutlass_nb.layout import ComposedLayout, CuteLayout, Swizzle, complement, composition, make_layout, parse
from tests.layout.record_cute import disagreement


def flat(layout):
    return layout(np.arange(layout.size)).tolist()


def by_definition(layout, index):
    """A flat layout's value, its last mode carrying on past the end."""
    offset = 0
    for size, stride in zip(layout.shape[:-1], layout.stride, strict=False):
        offset, index = offset + index % size * stride, index // size
    return offset + index * layout.stride[-1]


leaves = st.tuples(st.sampled_from([1, 2, 2, 3, 4, 6, 8]), st.sampled_from([0, 1, 2, 3, 4, 6, 8, 12, 16, 32]))
any_layouts = st.lists(leaves, min_size=1, max_size=3).map(lambda pairs: CuteLayout(*zip(*pairs, strict=True)))


@st.composite
def injective_layouts(draw):
    """A compact layout in any order, some of whose modes are then left out."""
    shape = draw(st.lists(st.sampled_from([2, 3, 4]), min_size=1, max_size=4))
    modes = cn.layout.make_ordered_layout(shape, draw(st.permutations(range(len(shape))))).modes
    return make_layout(*modes[: draw(st.integers(1, len(shape)))])


@pytest.mark.reference("cute", op=...)
def test_results_are_cutes(case):
    result = getattr(cn.layout, case["op"])(*case["inputs"])
    assert str(result) == case["result"].replace("_", "")
    assert flat(result) == case["result_offsets"]


@pytest.mark.reference("cute_algebra", cute=...)
def test_random_expressions_give_what_compiled_cute_gives(case):
    assert disagreement(case) == ""


@settings(max_examples=1000)
@given(any_layouts, any_layouts)
def test_a_composition_is_its_definition_or_an_error(a, b):
    with contextlib.suppress(cn.Error):
        result = composition(a, b)
        assert result.extent == b.extent
        assert flat(result) == [by_definition(a, index) for index in flat(b)]


def test_tiles_of_powers_of_two_always_compose():
    for strides in itertools.permutations([1, 5, 100]):
        for order in itertools.permutations(range(3)):
            a, b = CuteLayout((4, 2, 8), strides), cn.layout.make_ordered_layout((2, 8, 4), order)
            assert flat(composition(a, b)) == a(np.array(flat(b))).tolist()


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        ("(8,2):(16,4)", "(2,2):(3,6)", r"index 3.*gives 144.*A\(9\) = 20"),
        ("(4,8):(8,1)", "6:1", "4 does not divide 6"),
        ("(4,8):(8,1)", "4:3", "steps of 3"),
        ("(4,8):(8,1)", "(2,2):(1,-4)", r"index 3.*gives 7.*A\(-3\) = -24"),
        ("(4,8):(8,1)", (2, 2, 2), "3 modes"),
    ],
)
def test_a_composition_that_fails_says_why(a, b, cause):
    with pytest.raises(cn.Error, match=cause):
        composition(a, b)


def test_what_cute_cannot_compose_can_still_be_evaluated():
    assert flat(ComposedLayout(parse("(8,2):(16,4)"), 0, parse("(2,2):(3,6)"))) == [0, 48, 96, 20]


def test_two_swizzles_compose_though_no_one_swizzle_equals_them():
    outer, inner = Swizzle(3, 0, 3), Swizzle(1, 2, 1)
    both, offsets = composition(outer, inner), np.arange(128)
    assert flat(both) == outer(inner(offsets[:64])).tolist()
    assert flat(composition(both, "128:1")) == outer(inner(offsets)).tolist()
    singles = [Swizzle(b, m, s) for b in range(4) for m in range(6) for s in range(-6, 7) if abs(s) >= b]
    assert all(single(offsets[:64]).tolist() != flat(both) for single in singles)


def test_huge_layouts_compose_without_being_listed():
    huge = CuteLayout((2**20, 2**20), (2**20, 1))
    assert str(cn.layout.zipped_divide(huge, (8, 8))) == "((8,8),(131072,131072)):((1048576,1),(8388608,8))"


def test_a_2x_layout_takes_part():
    tiles = cn.layout.zipped_divide(cn.layout.ColumnMajorInterleaved(4, extent=(8, 8)), (8, 4))
    assert tiles.offsets()[:, 1].min() == 32


@given(any_layouts)
def test_coalescing_keeps_the_function(layout):
    simple = cn.layout.coalesce(layout)
    assert flat(simple) == flat(layout)
    assert cn.layout.coalesce(simple) == simple
    assert cn.layout.coalesce(layout, (1,) * layout.rank).equals(layout)


@given(injective_layouts(), st.integers(1, 3))
def test_a_complement_fills_the_gaps(layout, copies):
    whole = make_layout(layout, complement(layout, copies * layout.capacity))
    assert sorted(flat(whole)) == list(range(whole.size))
    assert whole.size >= copies * layout.capacity


@given(any_layouts | injective_layouts(), st.sampled_from([None, Swizzle(1, 0, 1), Swizzle(2, 1, 2)]))
def test_inverses_invert(layout, swizzle):
    layout = composition(swizzle, layout) if swizzle else layout
    offsets = np.array(flat(layout))
    try:
        right, left = cn.layout.right_inverse(layout), cn.layout.left_inverse(layout)
    except cn.Error as error:
        assert "inverse" in str(error)  # noqa: PT017
    else:
        assert layout(np.array(flat(right))).tolist() == list(range(right.size))
        assert np.array_equal(layout(left(offsets)), offsets)


@given(injective_layouts(), injective_layouts())
def test_products_repeat_the_block(block, tiler):
    with contextlib.suppress(cn.Error):
        product = cn.layout.logical_product(block, tiler)
        assert product.is_injective
        assert flat(product.modes[0]) == flat(block)
        for name in ("blocked", "raked", "zipped", "tiled", "flat"):
            assert sorted(flat(getattr(cn.layout, f"{name}_product")(block, tiler))) == sorted(flat(product))


def test_divides_differ_only_in_their_brackets():
    layout = parse("(8,6,2):(6,1,48)")
    assert cn.layout.zipped_divide(layout, (4, 3)).shape == ((4, 3), (2, 2, 2))
    assert cn.layout.tiled_divide(layout, (4, 3)).shape == ((4, 3), 2, 2, 2)
    assert cn.layout.flat_divide(layout, [4, 3]).stride == (6, 1, 24, 3, 48)


def test_tile_to_shape_in_another_order_and_one_that_does_not_fit():
    assert cn.layout.tile_to_shape("(2,2):(1,2)", (4, 6), (1, 0)).stride == ((1, 12), (2, 4))
    with pytest.raises(cn.Error, match="multiple"):
        cn.layout.tile_to_shape("(8,64):(64,1)", (128, 32))


@pytest.mark.parametrize(
    ("operation", "operands", "from_cpp"),
    [
        ("zipped_divide", ("((4,1),4):((1,4),12)", (4, 1)), "((4,1),(1,4)):((1,0),(0,12))"),
        ("logical_product", ("(2):(2)", (1,)), "((2,1)):((2,0))"),
        ("tiled_divide", ("(6):(3)", (4,)), "((4),(2)):((3),(12))"),
        ("flat_product", ("(4,4):(12,1)", (4,)), "((4),4,4):((12),1,1)"),
        ("blocked_product", ("1:3", "(4):(1)"), "((1,(4))):((3,(1)))"),
        ("tile_to_shape", ("8:1", (24,)), "((8,(3))):((1,(8)))"),
        ("right_inverse", ("Sw<1,0,1> o 0 o (4,4):(0,1)",), "Sw<1,2,1> o 0 o 4:4"),
        ("right_inverse", ("Sw<1,0,1> o 0 o (2,6):(2,12)",), "1:0"),
        ("left_inverse", ("Sw<1,1,2> o 0 o (8,1):(2,2)",), "Sw<1,0,2> o 0 o (2,8):(0,1)"),
    ],
)
def test_corner_cases_print_as_in_cpp(operation, operands, from_cpp):
    assert str(getattr(cn.layout, operation)(*operands)) == from_cpp


@pytest.mark.parametrize("text", ["(8,8):(8,1)", "(4,16):(48,3)"])
def test_a_layout_composed_with_a_swizzle_keeps_its_extent(text):
    layout, swizzle = parse(text), Swizzle(2, 0, 3)
    assert composition(layout, swizzle).extent == layout.extent
    assert flat(composition(layout, swizzle)) == layout(swizzle(np.arange(64))).tolist()


def test_a_tie_in_an_order_is_refused():
    with pytest.raises(cn.Error, match="tie"):
        cn.layout.make_ordered_layout((6, 4, 8), (2, 3, 3))
    assert cn.layout.make_ordered_layout((8, 4, 1), (2, 3, 3)).stride == (1, 8, 0)


@pytest.mark.parametrize(
    ("operation", "operands", "from_cpp"),
    [
        ("complement", ("2:1", (3, 4)), "8:2"),
        ("logical_divide", ("(6,2):(1,8)", "4:1"), "(4,(2,2)):(1,(4,8))"),
        ("left_inverse", ("4:0",), "4:0"),
        ("composition", ("(1,(2,4)):(0,(-1,512))", "2:-1"), "2:1"),
    ],
)
def test_ragged_sizes_and_zero_and_negative_strides(operation, operands, from_cpp):
    result = getattr(cn.layout, operation)(*operands)
    assert str(result) == from_cpp
    assert any("last tile overhangs" in warning for warning in result.warnings) == (operation == "logical_divide")
