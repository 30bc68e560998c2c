import itertools

import numpy as np
import pytest

import cutlass_nb as cn


@pytest.mark.parametrize(("bits", "ways"), [(0, "8-way"), (1, "4-way"), (2, "2-way"), (3, "no bank conflicts")])
def test_each_bit_halves_the_conflict(bits, ways):
    scene = cn.show(cn.views.swizzle(), B=bits).scene
    memory, (line, place) = scene.grids[3], np.indices((16, 8))
    assert np.array_equal(memory.colour, place ^ line % 2**bits)
    assert np.array_equal(memory.marked, (line < 8) & (place == line % 2**bits))
    assert ways in scene.title


def test_the_bits_are_a_true_sum():
    grid = cn.show(cn.views.swizzle(), B=2, S=4, request=1).scene.grids[0]
    before, mask, after = (int("".join(map(str, digits)), 2) for digits in grid.fields["bit"])
    assert mask == (before >> 7 & 3) << 3 != 0
    assert after == before ^ mask
    assert [[grid.x.tick(x) for x in np.flatnonzero(row)] for row in grid.marked[::2]] == [["8", "7"], ["4", "3"]]


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [((), [3, 3, 3]), (((16, 16),), [1, 3, 3]), (((32, 32), "float32", ["row", "column"]), [5, 0, 5])],
)
def test_the_button_moves_the_sliders_to_the_answer(arguments, answer):
    view = cn.show(cn.views.swizzle(*arguments), M=6, S=1)
    view.press("Ask the solver")
    assert [view.controls[name].value for name in "BMS"] == answer
    assert "no bank conflicts" in view.scene.title
    assert "Swizzle<{}, {}, {}>".format(*answer) in view.scene.notes[-1]


def test_a_swizzle_that_breaks_vectors_is_drawn_with_the_reason():
    scene = cn.show(cn.views.swizzle(), B=3, M=2).scene
    assert "whole units of 8" in scene.lead[0].text
    # Bit 5 of the offset, which is the column's highest, flips bit 2, and so swaps the halves of a vector.
    assert np.array_equal(scene.grids[0].marked, np.broadcast_to(np.arange(16) >= 8, (16, 16)))


@pytest.mark.parametrize("arguments", [(), ((5, 12), "int4", "column"), ((3, 3), "float64", ["row", "row"])])
def test_every_setting_puts_each_cell_once_or_is_refused(arguments):
    view, drawn = cn.views.swizzle(*arguments), 0
    options = [view.controls[name].options for name in ("B", "M", "S", "access")]
    for step, setting in enumerate(list(itertools.product(*options))[::11]):
        try:
            *_, tile, memory = view.build(*setting, step=step % 3).grids
        except cn.Error:
            continue
        drawn += 1
        assert (~memory.empty).sum() == tile.colour.size
    assert drawn > 3


def test_a_large_tile_is_refused():
    with pytest.raises(cn.Error, match="fewer rows"):
        cn.views.swizzle((1024, 64))


def test_the_cpp_is_the_solvers_for_rows_that_cute_slices_only_on_bytes():
    view = cn.show(cn.views.swizzle((16, 96), accesses=["ldmatrix.x4"]))
    view.press("Ask the solver")
    assert view.scene.notes[-1].strip() == cn.analysis.solve((16, 96), "ldmatrix.x4", "half").cpp
    assert "smem_ptr_flag_bits<16>" in view.scene.notes[-1]
