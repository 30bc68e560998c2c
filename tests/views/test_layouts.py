import re

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.views.pictures.slices import COLOURS

LAYOUTS = [
    "(4,(2,4)):(2,(1,8))",
    "6:-1",
    "100:3",
    "Sw<3,0,3>",
    "Sw<2,0,-2> o 3 o (4,4):(4,1)",
    "Sw<3,4,3> o smem_ptr[16b](unset) o ((8,2),64,2):((64,512),1,1024)",
    "(4,3):(0,1)",
    "(4,4):(1099511627776,1)",
    "1:0",
    "ColumnMajorInterleaved<4>",
    "RowMajorBlockLinear<2,4>",
    "TensorNCxHWx<4>",
    "TensorOpMultiplicandCongruous<32,32>",
    "TensorOpMultiplicandRowMajorInterleaved<8,32>",
    "RowMajorVoltaTensorOpMultiplicandCrosswise<16,32>",
    "ColumnMajorVoltaTensorOpMultiplicandCongruous<16>",
]


def scene_of(view, **settings):
    return view.build(**view.settings(**settings))


def filled_cells(grid, most=60):
    cells = np.argwhere(~grid.mask("empty"))
    return cells[:: len(cells) // most + 1]


@pytest.mark.parametrize("text", LAYOUTS)
def test_the_tooltip_is_true_arithmetic_that_ends_in_the_offset(text):
    layout = cn.layout.parse(text)
    matrix, _ = scene_of(cn.views.layout(layout)).grids
    for cell in filled_cells(matrix):
        heading, *steps = matrix.text(matrix.tooltip, *cell).splitlines()
        for step in steps:
            *_, working, result = step.split(" = ")
            assert eval(working.replace("×", "*").replace("/", "//").replace("−", "-")) == int(result)
        assert int(result) == layout(*map(int, re.findall(r"(\d+)(?:,|$)", heading)))


@pytest.mark.parametrize("text", LAYOUTS)
@pytest.mark.parametrize("colour", COLOURS)
def test_memory_holds_each_element_at_its_offset(text, colour):
    scene = scene_of(cn.views.layout(text), colour=colour)
    matrix, memory = scene.grids
    places = {int(memory.y.tick(y)) + x: (y, x) for y, x in np.argwhere(~memory.mask("empty"))}
    assert all(memory.fields["offset"][cell] == offset for offset, cell in places.items())
    assert set(matrix.fields["offset"][~matrix.mask("empty")]) <= set(places)
    assert scene.palette.low <= matrix.colour.min() <= matrix.colour.max() <= scene.palette.high


def test_banks_vectors_and_threads():
    view = cn.views.layout("(8,64):(64,1)", dtype="half")
    assert scene_of(view, colour="bank").grids[0].colour[3, :6].tolist() == [0, 0, 1, 1, 2, 2]
    assert scene_of(view, colour="vector").grids[0].colour[3, ::8].tolist() == list(range(8))
    assert scene_of(view, colour="thread").grids[0].colour[:5, 8].tolist() == [1, 9, 17, 25, 1]
    threads = cn.tiling.PitchLinearStripminedThreadMap((8, 4), 8, 4)
    assert scene_of(cn.views.layout("(8,8):(1,8)", threads=threads)).grids[0].colour[4, :5].tolist() == [1, 3, 5, 7, 1]


def test_a_slider_picks_the_slice():
    matrix, memory = scene_of(cn.views.layout("(2,2,3):(1,2,4)"), mode_2=2).grids
    assert matrix.fields["offset"].tolist() == [[8, 10], [9, 11]]
    assert memory.fields["offset"][~memory.mask("faded")].tolist() == [8, 9, 10, 11]


def test_a_huge_layout_shows_a_corner_and_an_overlap_is_told():
    scene = scene_of(cn.views.layout("(1048576,1048576):(1048576,1)"))
    assert scene.grids[0].fields["offset"][63, 63] == 63 * 2**20 + 63
    assert "Only the first 64×64" in scene.notes[0]
    assert "overlaps itself" in scene_of(cn.views.layout("(4,4):(1,2)")).notes[0]


def test_a_thread_value_layout_gets_the_offer_to_draw_it_on_its_matrix():
    assert "thread_values" in scene_of(cn.views.layout("((4,8),(2,2,2)):((32,1),(16,8,128))")).notes[0]


def test_compare_counts_the_differences():
    assert scene_of(cn.views.compare("RowMajor", "ColumnMajor", extent=(4, 4))).title.startswith("12 of the 16")
    assert scene_of(cn.views.compare("RowMajor", "(8,8):(8,1)")).title.startswith("All 64")
    assert scene_of(cn.views.compare("8:1", "TensorNHWC")).title.startswith("Extents")


@pytest.mark.parametrize(
    ("other", "title"),
    [("(4,4):(1,4)", "Both reach the same 16 offsets"), ("(2,3):(1,8)", "Of the 18 offsets, both reach 4")],
)
def test_compare_by_offset_counts_those_in_common(other, title):
    assert scene_of(cn.views.compare("(4,4):(4,1)", other), link="offset").title == title


@pytest.mark.parametrize(
    ("thing", "options", "cause"),
    [
        (3.5, {}, "no picture"),
        ("8:1", {"colour": "red"}, "Choose from"),
        ("8:1", {"size": 3}, "no setting"),
        ("8:1", {"threads": 32}, "thread map"),
        (cn.layout.RowMajor(extent=(0, 4)), {}, "nothing to draw"),
    ],
)
def test_refusals(thing, options, cause):
    with pytest.raises(cn.Error, match=cause):
        cn.plot(thing, **options)
