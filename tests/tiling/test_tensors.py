import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.layout import ColumnMajor, RowMajor, RowMajorTensorOpMultiplicandCrosswise
from cutlass_nb.tiling import Coord, Shape, TensorRef, TensorView, TileAllocation, Zip

MATRIX = np.arange(24).reshape(4, 6)


@pytest.mark.parametrize(
    ("layout", "memory"),
    [
        (None, MATRIX),
        ("ColumnMajor", MATRIX.T),
        ("ColumnMajorInterleaved<2>", MATRIX.reshape(4, 3, 2).swapaxes(0, 1)),
        (RowMajor(extent=(4, 6), stride=8), np.pad(MATRIX, [(0, 0), (0, 2)])),
    ],
)
def test_memory_is_in_the_order_of_the_layout(layout, memory):
    view = TensorView.of(MATRIX, layout)
    assert view.data.tolist() == memory.ravel().tolist()
    assert np.array_equal(view, MATRIX)
    assert view[Coord(2, 3)] == MATRIX[2, 3]


def test_a_window_of_a_swizzled_tile_is_a_slice():
    matrix = np.arange(16 * 64, dtype=np.int16).reshape(16, 64)
    view = TensorView.of(matrix, RowMajorTensorOpMultiplicandCrosswise(16, 64, extent=(16, 64)))
    window = view.subview((3, 5)).subview((2, 2), (4, 100))
    assert np.array_equal(window, matrix[5:9, 7:])
    assert window.contains([-1, 3, 4], 56).tolist() == [False, True, False]
    window.write(-1)
    matrix[5:9, 7:] = -1
    assert np.array_equal(view, matrix)
    assert view.subview((99, 0)).read().shape == (0, 64)


def test_batches_share_memory():
    memory = np.arange(30)
    batches = TensorView(memory, ColumnMajor(extent=(2, 3))).batches(3, stride=10)
    assert np.array_equal(batches, memory.reshape(3, 5, 2)[:, :3].swapaxes(1, 2))
    batches[2][1, 0] = -1
    assert memory[21] == -1


def test_allocations():
    pair = Zip(TileAllocation("int4", Shape(2, 8, 4, 8)), TileAllocation("half", RowMajor(extent=(8, 8), stride=9)))
    assert (pair.nbytes.first, pair.nbytes.second) == (256, 144)
    pair[1, 2] = Zip(-3, 0.5)
    assert (pair.first.data[65], pair.second.data[11], pair[1, 2].second) == (-3, 0.5, 0.5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: TensorRef(MATRIX, RowMajor()), "flat"),
        (lambda: TensorRef(np.zeros(8), 8), "not a layout"),
        (lambda: TensorRef(np.zeros(8), RowMajor())[1, 0], "outside its 8 elements"),
        (lambda: TensorRef(np.zeros(64), RowMajor()).batches(2), "do not fit"),
        (lambda: TensorRef(np.zeros(64), RowMajor()).batches(2**40, 0), "limit"),
        (lambda: TensorView.of(MATRIX)[-1, 0], "outside"),
        (lambda: TensorView.of(MATRIX).contains([0, 1], [0, 1, 2]), "broadcast"),
        (lambda: TensorView.of(MATRIX)[:2, 0], "subview"),
        (lambda: TensorView.of(MATRIX).write([1, 2]), "cannot be written"),
        (lambda: TensorView.of(MATRIX, dtype="int4"), "not a value of int4"),
        (lambda: TensorView.of(MATRIX, RowMajor(extent=(2, 2))), "cannot hold"),
        (lambda: TensorView.of(MATRIX, ColumnMajor(extent=(4, 8), stride=3)), "one offset"),
        (lambda: TileAllocation("float32", RowMajorTensorOpMultiplicandCrosswise(16, 64)), "16 bits"),
        (lambda: TileAllocation("int8", RowMajor(extent=(2**20, 2**20))), "limit"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(cn.Error, match=message):
        mistake()


def test_text_may_have_a_larger_extent_of_its_own():
    assert TensorView.of([[1, 2], [3, 4]], "(4,2):(1,4)").data.tolist() == [1, 3, 0, 0, 2, 4, 0, 0]
