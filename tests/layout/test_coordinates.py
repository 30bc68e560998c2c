import numpy as np
import pytest

import cutlass_nb as cn


def test_a_tma_tensor_gives_coordinates():
    tensor = cn.parse("ArithTuple(_0,_0) o (128,64):(_1@1,_1@0)")
    rows, columns = np.indices((128, 64))
    assert np.array_equal(tensor.coordinates, np.stack([columns, rows], axis=-1))
    assert tensor(130) == tensor(2, 1) == (1, 2)
    assert str(tensor.in_memory((1, 72))) == "(128,64):(72,1)"


def test_a_tile_of_an_identity_layout_says_where_it_lies():
    tile = cn.layout.local_tile(cn.layout.make_identity_layout((8, 12)), (4, 3), (1, 2))
    assert np.array_equal(tile.coordinates, np.moveaxis(np.mgrid[4:8, 6:9], 0, -1))


@pytest.mark.parametrize("dialect", ["cute_cpp", "cute_dsl", "cute_print"])
def test_basis_strides_read_back(dialect):
    tensor = cn.parse("ArithTuple(3,(0,5)) o (4,(2,8)):(2@0,(1@0@1,1@1@1))")
    assert tensor(1, (1, 2)) == (5, (1, 7))
    assert cn.parse(cn.layout.write(tensor, dialect)) == tensor


def test_offsets_and_coordinates_do_not_mix():
    with pytest.raises(cn.Error, match="mixes"):
        cn.parse("(2,3):(1,1@0)")
