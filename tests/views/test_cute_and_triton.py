"""Pictures of tiled copies and MMAs, of the algebra's steps, of basis strides, and of Triton's layouts."""

import numpy as np
import pytest

import cutlass_nb as cn
from tests.views.examples import default_view
from tests.views.test_inspector import LDMATRIX

PERMUTED = "make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2, _2>>{}, Tile<_32, Layout<Shape<_2, _4, _4>, Stride<_1, _8, _2>>, _16>{})"  # noqa: E501


def test_ldmatrix_is_drawn_with_the_lane_that_points_and_the_lane_that_receives():
    source, destination = default_view(LDMATRIX).scene().grids
    row, column = np.indices((16, 16))
    assert np.array_equal(source.fields["thread"][:16], row + column // 8 * 16)
    assert np.array_equal(destination.fields["thread"][:16], row % 8 * 4 + column % 8 // 2)
    assert source.link == destination.link == "element"
    assert source.text(source.tooltip, 9, 3).splitlines()[1:] == [
        "read by thread 9, as value 3",
        "written by thread 5, as value 3",
    ]


@pytest.mark.parametrize("thread", [0, 37, 127])
def test_a_permuted_mma_outlines_a_threads_partitions(thread):
    tiled = cn.parse(PERMUTED)
    a, b, c = default_view(tiled).scene(thread=thread).grids
    for marked, partition in (
        (a.marked, tiled.partition_A),
        (b.marked.T, tiled.partition_B),
        (c.marked, tiled.partition_C),
    ):
        own = partition(cn.layout.RowMajor(extent=marked.shape), thread).offsets()
        assert np.flatnonzero(marked).tolist() == sorted(own.flat)


def test_wgmma_from_shared_memory_holds_only_c():
    scene = default_view("make_tiled_mma(SM90_64x64x16_F16F16F16_SS<GMMA::Major::K, GMMA::Major::K>{})").scene()
    assert [grid.title[0] for grid in scene.grids] == ["C"]


def test_a_divide_colours_each_tile_and_links_inputs_to_the_result():
    view = default_view(cn.layout.explain("logical_divide(24:1, 4:2)"))
    a, b, result = view.scene().grids
    assert a.colour[0].tolist() == [index % 2 + index // 8 * 2 for index in range(24)]
    assert b.fields["offset"].tolist() == [result.fields["offset"][:, 0].tolist()]
    last = view.scene(step=99)
    assert last.lead[0].text == last.notes[-1]
    assert [grid.title.split(" = ")[0] for grid in last.rows[1]] == ["tile", "starts"]


@pytest.mark.parametrize(
    "text",
    [
        "complement(4:2, 24)",
        "right_inverse((4,8):(8,1))",
        "left_inverse(4:2)",
        "blocked_product((2,2):(1,2), (3,4):(4,1))",
        "zipped_divide((4096,4096):(4096,1), (128,64))",
        "composition(Swizzle<2,0,2>{}, (4,4):(4,1))",
        "tile_to_shape(Sw<1,1,1> o (2,4):(4,1), (4,8,2))",
        "coalesce((2,(1,6)):(1,(6,2)))",
    ],
)
def test_every_step_of_an_explanation_shows_the_result(text):
    view, result = default_view(cn.layout.explain(text)), cn.parse(text)
    for step in range(view.scene().steps):
        for colour in view.controls["colour"].options:
            grid = view.scene(step=step, colour=colour).rows[0][-1]
            assert np.array_equal(grid.fields["value"], result(grid.fields["index"]))


def test_basis_strides_are_drawn_as_coordinates_and_where_they_lead():
    indices, reached = default_view("ArithTuple(64,_0) o (_4,_8):(_1@1,_1@0)").scene().grids
    assert indices.text(indices.label, 1, 2) == "66,1"
    assert (reached.y.tick(2), reached.x.tick(1), reached.text(reached.label, 2, 1)) == ("66", "1", "9")
    assert default_view("ArithTuple(0,0,0) o (8192,8192,4):(1@1,1@0,1@2)").scene().grids[0].shape == (128, 128)


def test_a_column_of_tritons_matrix_is_linked_to_the_element_that_its_bit_reaches():
    attribute = "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [8, 4], warpsPerCTA = [2, 1], order = [1, 0]}>"
    tile, matrix = default_view(f"tensor<16x16xf32, {attribute}>").scene().grids
    for column, name in enumerate(matrix.x.names):
        here = tile.fields["element"] == matrix.fields["element"][0, column]
        field = {"r": "value", "l": "lane", "w": "warp"}[name[0]]
        assert tile.fields[field][here].tolist() == [2 ** int(name[1:])]
    assert "leads to (1, 0)" in matrix.text(matrix.tooltip, 0, 4)


@pytest.mark.parametrize("shape", ["128", "2x8x16"])
def test_tensors_of_other_ranks_are_drawn_whole(shape):
    rank = shape.count("x") + 1
    lists = [[1] * rank, [1] * (rank - 1) + [32], [1] * (rank - 1) + [4], list(range(rank))[::-1]]
    attribute = "#ttg.blocked<{{sizePerThread = {}, threadsPerWarp = {}, warpsPerCTA = {}, order = {}}}>".format(*lists)
    tile = default_view(f"tensor<{shape}xf32, {attribute}>").scene().grids[0]
    assert (~tile.empty).sum() == np.prod([int(size) for size in shape.split("x")])
