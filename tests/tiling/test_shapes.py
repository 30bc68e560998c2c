import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cutlass_nb as cn
from cutlass_nb.tiling import Coord, MatrixCoord, Shape, TileTraitsStandard, ceil_div, round_up

parts = st.tuples(*[st.integers(1, 99)] * 4)


@given(parts, parts)
def test_arithmetic_is_numpys(a, b):
    for function in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, ceil_div, round_up):
        for other in (Shape(*b), list(b), np.array(b), np.int8(b[0])):
            result = function(Shape(*a), other)
            assert type(result) is Shape
            assert list(result) == function(np.array(a), np.array(other)).tolist()
    assert Shape(a).min(b) == tuple(np.minimum(a, b))
    assert Shape(a).max(b) == tuple(np.maximum(a, b))
    assert Coord(a).dot(b) == np.dot(a, b)
    assert b - Coord(a) == tuple(np.subtract(b, a))
    assert tuple(np.int64(3) * Shape(a)) == 3 * Shape(a) == Shape(a) + a + a


def test_rounding_up_takes_any_integers():
    assert (ceil_div(np.uint32(5), 2), round_up(np.uint8(250), 16)) == (3, 256)
    assert ceil_div(np.array([0, 5], np.uint8), 2).tolist() == [0, 3]
    assert ceil_div((5, 6), 2) == ceil_div(9, Coord(3, 4)) == round_up([1, 2], (3, 3)) == (3, 3)


def test_a_coordinate_broadcasts_over_an_array_of_them():
    points, origin = np.array([[5, 1], [0, 9]]), Coord(2, 3)
    assert (points - origin).tolist() == (-origin + points).tolist() == [[3, -2], [-2, 6]]
    assert origin.min(points).tolist() == [[2, 1], [0, 3]]


def test_offsets_and_strides_are_those_of_a_packed_array():
    shape = Shape(2, 3, 5, 4)
    box = np.arange(shape.count, dtype=np.int8).reshape(shape)
    assert shape.strides() == box.strides
    assert shape.strides(4).c == 4
    assert (shape.offset(*np.indices(shape)) == box).all()
    assert shape.strides().dot((1, 2, 3, 1)) == box[1, 2, 3, 1]


def test_names_defaults_and_round_trips():
    assert (Shape(h=8, w=4).h, Shape(2, 3), MatrixCoord(3, 4).column) == (8, (2, 3, 1, 1), 4)
    assert repr(MatrixCoord([3, 4]) + 1) == "MatrixCoord(4, 5)"
    for value in (Shape(1, 2, 3), Coord(5), MatrixCoord(1, 2)):
        assert repr(pickle.loads(pickle.dumps(value))) == repr(value)


def test_a_reshaped_tile_gives_tile_traits_their_access_size():
    tile = Shape(1, 8, 64).reshape_tile(4)
    assert tile == tile.reshape_tile(2) == (1, 8, 16, 4)
    assert TileTraitsStandard(tile, 32) == TileTraitsStandard((64, 8), 32, 4)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Coord(1.5, 2), "2 integers"),
        (lambda: Coord(), "an integer"),
        (lambda: MatrixCoord(1, 2, 3), "2 integers"),
        (lambda: Coord(1, 2) + Coord(1, 2, 3), "other operand"),
        (lambda: Shape() // 0, "divided"),
        (lambda: Coord(4, 4) // np.zeros((2, 2), int), "divided"),
        (lambda: round_up(5, 0), "divided"),
        (lambda: Shape(1, 2, 3).offset(0, np.arange(2), np.arange(3)), "broadcast"),
        (lambda: Shape(1, 2, 2).offset(0, 2, 0), "outside"),
        (lambda: Shape(1, 8, 6).reshape_tile(4), "multiple"),
        (lambda: Shape(1, 8, 8, 2).reshape_tile(4), "fewer scalars"),
        (lambda: TileTraitsStandard(Shape(2, 8, 8), 32), "one image"),
        (lambda: TileTraitsStandard(Shape(1, 8, 32), 32, 4), "reshape_tile"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(cn.Error, match=message):
        mistake()
