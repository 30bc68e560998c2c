import itertools

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb import tiling
from cutlass_nb.views.renderers import wire

MAP = tiling.PitchLinearStripminedThreadMap((16, 16), 32, 4)


def frames(view, **settings):
    steps = view.build(**view.settings(**settings)).steps
    return [view.build(**view.settings(**settings, step=step)) for step in range(steps)]


def lit(grid):
    return ~grid.mask("faded") & ~grid.mask("empty")


@pytest.mark.parametrize("extent", [(40, 27), (41, 5), (1, 1), (16, 32)])
def test_playing_lights_every_element_of_a_ragged_matrix_once(extent):
    scenes = frames(cn.views.tiles(MAP, extent))
    line, element = np.indices(scenes[0].grids[0].shape)
    inside = (element < extent[0]) & (line < extent[1])
    assert np.array_equal(sum(lit(scene.grids[0]) for scene in scenes), inside)
    for scene in scenes:
        matrix, table = scene.grids
        assert np.array_equal(matrix.fields["thread"][inside], (line % 8 * 4 + element % 16 // 4)[inside])
        assert matrix.marked.sum() == 128
        assert np.array_equal(lit(matrix), matrix.marked & inside)
        assert table.fields["moved"][table.mask("marked")].sum() == lit(matrix).sum()


@pytest.mark.parametrize(("layout", "advance"), [("RowMajor", "strided"), ("ColumnMajor", "contiguous")])
def test_an_iterator_lights_what_it_loads(layout, advance):
    values = np.arange(1, 1 + 28 * 44, dtype=np.float32).reshape(28, 44)
    iterator = tiling.TileLoadIterator(tiling.TensorView.of(values, layout), MAP, (-4, 32), advance=advance)
    loads = [tile.load().reshape(32, 2, 4)[:, step] for tile in iterator for step in range(2)]
    for scene, loaded in zip(frames(cn.views.tiles(iterator)), loads, strict=True):
        matrix = scene.grids[0]
        rows, columns = np.nonzero(lit(matrix))
        drawn = zip(matrix.fields["thread"][rows, columns], values[rows - 4, columns + 32], strict=True)
        assert (matrix.y.start, matrix.x.start) == (-4, 32)
        assert set(drawn) == {(thread, value) for thread in range(32) for value in loaded[thread] if value}


def test_a_step_that_overhangs_its_tile_is_outlined_but_moves_nothing_there():
    scene = cn.show(tiling.PitchLinearStripminedThreadMap((8, 5), 32), step=9).scene
    assert scene.title == "Step 1: 8 of 32 threads move 8 elements"
    assert scene.grids[0].marked[4:].all()
    assert scene.grids[0].empty[5:].all()


def test_the_notes_count_sectors_or_wavefronts():
    column = tiling.PitchLinearWarpRakedThreadMap((32, 32), 32, (1, 32))
    assert "32 sectors (ideal 4)" in cn.show(column).scene.notes[0]
    for stride, cost in [(32, "32 wavefronts (ideal 1)"), (33, "1 wavefront (ideal 1)")]:
        shared = tiling.TileAllocation("float32", cn.layout.RowMajor(extent=(32, 32), stride=(stride,)))
        assert cost in cn.show(tiling.TileStoreIterator(shared, column)).scene.notes[0]


def test_a_misaligned_iterator_is_drawn_with_its_fault():
    iterator = tiling.TileLoadIterator(tiling.TensorView.of(np.zeros((16, 17), np.float32)), MAP)
    assert "do not begin at a multiple of 4" in cn.show(iterator).scene.notes[0]


def test_a_large_matrix_is_drawn_a_tile_at_a_time():
    scene = cn.show(MAP, extent=(1024, 1024), step=2 * 65).scene
    matrix = scene.grids[0]
    assert (scene.steps, matrix.shape, matrix.x.start, matrix.y.start) == (2 * 64 * 64, (16, 16), 16, 16)


def test_every_setting_gives_a_picture():
    view = cn.views.tiles()
    for values in itertools.product(*(control.options for control in view.controls.values())):
        scene = view.build(**dict(zip(view.controls, values, strict=True)), step=99)
        assert wire.encode(scene)["title"] == "Tile 5 at (32, 16), step 1: 6 of 32 threads move 24 elements"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["RowMajor"], "thread map or a tile iterator"),
        ([MAP, (0, 4)], "extent"),
        ([MAP, None, "float64"], "256 bits"),
        ([tiling.PitchLinearStripminedThreadMap((2048, 1024), 256)], "smaller tile"),
        ([tiling.TileLoadIterator(tiling.TensorView.of(np.zeros((4, 4), np.int8)), MAP), (4, 4)], "already"),
    ],
)
def test_what_cannot_be_drawn_is_refused(arguments, message):
    with pytest.raises(cn.Error, match=message):
        cn.views.tiles(*arguments)
