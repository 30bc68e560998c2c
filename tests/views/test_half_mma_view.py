import itertools
import re

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import HalfMma
from cutlass_nb.kernels.half_mma import FORMS


def scene(mma=None, **chosen):
    view = cn.views.half_mma(mma)
    return view.build(**view.settings(**chosen))


def lit(grid, half):
    """The one cell that that half of the instruction uses."""
    ((row, column),) = np.argwhere((grid.colour == half) | (grid.colour == 2)).tolist()
    return row, column


@pytest.mark.parametrize("form", ["outer", "diagonal"])
@pytest.mark.parametrize("layouts", ["crr", "rcc"])
def test_the_lit_cells_make_each_product_once(form, layouts):
    mma, products = HalfMma((2, 4, 3), *layouts, form=form), []
    for step, half in itertools.product(range(scene(mma).steps), range(2)):
        picture = scene(mma, step=step)
        (m, k), (inner, n), d = (lit(grid, half) for grid in picture.rows[0])
        assert (inner, d) == (k, (m, n))
        assert picture.rows[0][2].mask("marked")[d]
        assert f"D[{m},{n}] += A[{m},{k}] × B[{k},{n}]" in picture.notes[1]
        products.append((m, n, k))
    assert sorted(products) == list(np.ndindex(2, 4, 3))


def test_registers_hold_the_matrices_in_their_layouts():
    picture = scene(A="RowMajor", B="ColumnMajor", C="ColumnMajor", m=3, n=5, k=3)
    layouts = [cn.layout.RowMajor(extent=(3, 3)), *[cn.layout.ColumnMajor(extent=(3, 5))] * 2]
    for layout, matrix, registers in zip(layouts, picture.grids, picture.grids[3:], strict=False):
        np.testing.assert_array_equal(2 * matrix.fields["register"] + matrix.fields["half"], layout.offsets())
        for half, register in np.argwhere(~registers.mask("empty")):
            row, column = map(int, registers.text(registers.label, half, register).split(","))
            assert layout(row, column) == 2 * register + half


def test_the_title_counts_the_instructions():
    assert scene(B="ColumnMajor").title == "4×4×2 in the outer form takes 16 HFMA2, 4 PRMT"
    assert scene(HalfMma((1, 1, 8))).title == "1×1×8 in the inner form takes 1 MOV, 4 HFMA2, 1 HADD"
    assert scene(HalfMma((1, 1, 3), fused=False), step=99).title == "1×1×3 in the scalar form takes 3 HMUL, 3 HADD"


def test_every_setting_gives_a_picture_or_says_what_is_needed():
    layouts = itertools.product(["RowMajor", "ColumnMajor"], repeat=3)
    for (a, b, c), form, (m, n, k) in itertools.product(layouts, FORMS, [(1, 1, 2), (3, 2, 2), (2, 16, 1)]):
        try:
            outcome = scene(A=a, B=b, C=c, form=form, m=m, n=n, k=k, step=1).title
        except cn.Error as error:
            outcome = str(error)
        assert re.search(f"{form} form (takes|needs)", outcome)


@pytest.mark.parametrize(("given", "message"), [((4, 4, 2), "HalfMma"), (HalfMma((32, 2, 2)), "at most 16")])
def test_bad_input(given, message):
    with pytest.raises(cn.Error, match=message):
        cn.views.half_mma(given)
