import itertools

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.views.renderers import wire

AMPERE, VOLTA = "SM80_16x8x16_F32F16F16F32_TN", "SM70_8x8x4_F32F16F16F32_NT"

# What CUTLASS 4.2 prints for get_layout{A,B,C}_TV() of make_tiled_mma(atom, Layout<atoms>, Tile<tile>).
# In the last, it prints 512 for the stride of the atoms along k; partition_C ignores that coordinate, so it is 0 here.
TILED = {
    (AMPERE, (2, 2, 1), (128, 32, 32)): [
        "((4,8,2,2),((2,2,2),(4,2))):((256,1,16,0),((128,8,1024),(32,2048)))",
        "((4,8,2,2),((2,2),(2,2))):((64,1,0,8),((32,256),(16,512)))",
        "((4,8,2,2),((2,2),(4,2))):((256,1,16,1024),((128,8),(32,2048)))",
    ],
    (VOLTA, (2, 2, 2), (32, 32, 8)): [
        "((4,(2,2),2,2),(4,(2,1))):((32,(8,0),4,128),(1,(16,0)))",
        "((4,(2,2),2,2),(4,(2,1))):((32,(0,8),4,128),(1,(16,0)))",
        "(((2,2),(2,2),2,2),((2,2,2),(2,2))):(((1,64),(8,256),4,0),((32,2,128),(16,512)))",
    ],
}


def scene_of(view, **settings):
    return view.build(**view.settings(**settings))


def test_every_element_is_drawn_with_the_holder_that_cute_gives(reference):
    for case in reference("mma_fragments"):
        grids = {grid.title[0]: grid for grid in scene_of(cn.views.fragments(case["atom"])).grids}
        assert ("B" in grids) == (case["B"] is not None)
        for operand in set(grids) - {"D"}:
            cells, fields = tuple(np.array(case[operand]).T), grids[operand].fields
            assert (fields["thread"][cells] == case["threads"]).all()
            assert (np.arange(len(case[operand][0])) == fields["value"][cells].T).all()


@pytest.mark.parametrize("tiled", TILED)
def test_a_tiled_mma_is_arranged_as_cute_arranges_it(tiled):
    view, tables = cn.views.fragments(*tiled), [cn.layout.parse(text).offsets() for text in TILED[tiled]]
    for thread in view.controls["thread"].options:
        for grid, table, order in zip(scene_of(view, thread=thread).grids, tables, "FCF", strict=True):
            assert np.flatnonzero(grid.marked.ravel(order)).tolist() == sorted(table[thread])
            assert grid.fields["value"].ravel(order)[table[thread]].tolist() == list(range(table.shape[1]))


def test_a_tooltip_names_the_lane_the_register_and_its_bits():
    a, _, c = cn.show(cn.hardware.mma(AMPERE)).scene.grids
    assert a.text(a.tooltip, 9, 3).endswith("value 3 of thread 5 (warp 0, lane 5)\nregister 1, bits 16 to 31")
    assert c.text(c.tooltip, 9, 3).endswith("register 3, bits 0 to 31")
    assert a.link == c.link == "thread"


def test_every_entry_of_the_menu_fills_its_matrices():
    view = cn.views.fragments()
    for name, colour in zip(cn.hardware.mma_names(), itertools.cycle(view.controls["colour"].options)):
        scene = scene_of(view, instruction=name, colour=colour, thread=100)
        assert not any(grid.empty.any() for grid in scene.grids)
        assert ("holds none" in " ".join(scene.notes)) == name.startswith("mma")
        assert wire.encode(scene)["title"].startswith(name)


def test_a_thread_value_layout_lands_on_its_matrix_and_links_to_its_table():
    matrix, table = scene_of(cn.views.thread_values(), link="element").grids
    assert matrix.shape == (16, 16)
    for thread, value in itertools.product(range(32), range(8)):
        row, column = thread // 4 + 8 * (value // 2 % 2), thread % 4 * 2 + value % 2 + 8 * (value // 4)
        assert matrix.text(matrix.label, row, column) == f"T{thread}\nv{value}"
        assert matrix.fields[matrix.link][row, column] == table.fields[table.link][value, thread]


def test_the_padding_of_a_wrapped_vector_is_not_called_unheld():
    held = cn.tiling.ThreadValueMap(np.arange(39).reshape(39, 1, 1), (40,))
    assert "Grey: 1 element that no thread holds." in cn.show(held).scene.notes


def test_shared_and_unheld_elements_are_told_apart():
    scene = scene_of(cn.views.thread_values("((2,2),2):((0,1),4)", [np.int64(2), 4]), thread=3)
    assert scene.grids[0].fields["thread"].tolist() == [[0, -1, 0, -1], [3, -1, 3, -1]]
    assert "up to 2 times" in scene.notes[1]
    assert "4 elements that no thread holds" in scene.notes[2]


def test_every_setting_of_a_thread_value_view_covers_the_matrix():
    view = cn.views.thread_values("(4,3,2):(6,2,1)")
    for values in itertools.product(*(control.options for control in view.controls.values())):
        scene = scene_of(view, **dict(zip(view.controls, values, strict=True)))
        assert wire.encode(scene)
        assert scene.grids[0].marked.sum() == 6
        assert not scene.grids[0].empty.any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cn.views.fragments(3), "not a matrix instruction"),
        (lambda: cn.views.fragments(AMPERE, tile=(24, 8, 16)), "must be a multiple"),
        (lambda: cn.views.fragments(AMPERE, atoms=(8, 8, 1)), "Use fewer atoms"),
        (lambda: cn.views.fragments(AMPERE, tile=(2**20, 8, 16)), "smaller tile"),
        (lambda: cn.views.thread_values("32:1"), "two modes"),
        (lambda: cn.views.thread_values("(32,8):(8,1)", (8, 8)), "0 to 255"),
        (lambda: cn.views.thread_values("(2,2):(1,-2)"), "from -2"),
        (lambda: cn.views.thread_values("(2,2):(1,1000000000)"), "smaller tile"),
    ],
)
def test_what_cannot_be_drawn_is_refused(make, message):
    with pytest.raises(cn.Error, match=message):
        scene_of(make())


@pytest.mark.parametrize("view", [cn.views.fragments, cn.views.thread_values])
def test_the_chosen_thread_alone_is_bright(view):
    for grid in cn.show(view(), thread=5).scene.grids:
        assert np.array_equal(grid.mask("faded"), np.broadcast_to(grid.fields["thread"] != 5, grid.shape))
    assert not any(grid.mask("faded").any() for grid in cn.show(view(), others="bright").scene.grids)
