import pytest

import cutlass_nb as cn
from tests.views.test_layouts import LAYOUTS, scene_of


def notes(**settings):
    return "\n".join(scene_of(cn.views.inspector(), **settings).notes)


def test_it_gives_the_spellings_the_conflicts_and_the_fix():
    found = notes(layout="sA: (_16,_64):(_64,_1)")
    assert "Layout<Shape<_16, _64>, Stride<_64, _1>>" in found
    assert "ldmatrix.x4: 8-way" in found
    assert "Conflict-free with Swizzle<3,3,3>" in found


def test_a_2x_layout_gets_its_cute_form_and_keeps_its_own_element():
    found = notes(layout="RowMajorTensorOpMultiplicandCrosswise<8,128>", extent="8 x 128", element="float")
    assert "Sw<3,4,3> o 0 o (8,128):(128,1)" in found
    assert "8-bit" in found
    assert "-way" not in found


def test_the_users_own_accesses_and_the_first_stage_of_several():
    assert "column.load: 32-way" in notes(layout="(32,32,3):(32,1,1024)", element="32", accesses="column")
    assert "is not an access" in notes(accesses="diagonal")


@pytest.mark.parametrize("text", LAYOUTS)
@pytest.mark.parametrize("picture", ["layout", "conflicts", "fix"])
def test_every_layout_has_every_picture(text, picture):
    assert scene_of(cn.views.inspector(text), picture=picture, step=1000).grids


def test_bad_text_keeps_the_last_good_picture():
    view = cn.show(cn.views.inspector("(4,4):(4,1)"))
    view.controls["layout"].value = "(4,4):(4,"
    assert "Column 10" in view.message
    assert view.scene.title.startswith("(4,4):(4,1)")
    view.controls["layout"].value = "(2,4):(4,1)"
    assert (view.message, view.scene.grids[0].shape) == ("", (2, 4))
