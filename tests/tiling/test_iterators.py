import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cutlass_nb as cn
from cutlass_nb.layout import ColumnMajor, RowMajor, RowMajorTensorOpMultiplicandCrosswise
from cutlass_nb.tiling import (
    Convert,
    PitchLinearStripminedThreadMap,
    PitchLinearWarpRakedThreadMap,
    PredicatedTileLoadStream,
    PredicatedTileStoreStream,
    TensorView,
    TileAllocation,
    TileLoadIterator,
    TileLoadStream,
    TileStoreIterator,
    TileStoreStream,
    TileTraitsStandard,
    Zip,
)

SCALARS = PitchLinearStripminedThreadMap((8, 8), 32)
VECTORS = PitchLinearStripminedThreadMap((16, 8), 16, 4)


def numbered(rows, columns, dtype=np.float32):
    return np.arange(1, rows * columns + 1).reshape(rows, columns).astype(dtype)


@pytest.mark.parametrize(("layout", "by_rows"), [("RowMajor", True), ("ColumnMajor", False), ("PitchLinear", False)])
def test_each_threads_accesses_at_a_ragged_corner(layout, by_rows):
    matrix = numbered(13, 11)
    iterator = TileLoadIterator(TensorView.of(matrix, layout), SCALARS, (8, 8))
    fragment = iterator.load()
    for step, thread in np.ndindex(2, 32):
        along, line = 8 + thread % 8, 8 + thread // 8 + 4 * step
        row, column = (line, along) if by_rows else (along, line)
        inside = row < 13 and column < 11
        offset = row * 11 + column if by_rows else column * 13 + row
        assert iterator.coordinates[step, thread].tolist() == [row, column]
        assert iterator.predicates[step, thread] == iterator.predicate_vector[step][thread] == inside
        assert iterator.addresses[step, 0, thread] == (4 * offset if inside else -1)
        assert fragment[thread, step] == (matrix[row, column] if inside else 0)


@given(
    st.integers(1, 20),
    st.integers(1, 40),
    st.sampled_from([RowMajor, ColumnMajor]),
    st.sampled_from(
        [
            VECTORS,
            PitchLinearStripminedThreadMap((8, 5), 16, 2),
            PitchLinearWarpRakedThreadMap((16, 8), 64, (4, 8), 2),
            TileTraitsStandard((32, 4), 64),
        ]
    ),
    st.sampled_from(["strided", "contiguous"]),
)
def test_streams_copy_one_band_of_any_matrix(rows, columns, kind, thread_map, advance):
    matrix, layout = numbered(rows, columns), kind(extent=(rows, columns), stride=48)
    target = TileAllocation("int16", layout)
    source = TileLoadIterator(TensorView.of(matrix, layout), thread_map, advance=advance)
    store = PredicatedTileStoreStream(TileStoreIterator(target, thread_map, advance=advance), Convert("int16"))
    for fragment in PredicatedTileLoadStream(source, np.negative):
        store.copy(fragment)
    band = thread_map.shape[advance == "contiguous"]
    kept = np.s_[:, :band] if (kind is RowMajor) == (advance == "strided") else np.s_[:band]
    expected = np.zeros_like(matrix)
    expected[kept] = -matrix[kept]
    assert np.array_equal(target, expected)
    assert np.count_nonzero(target.data) == np.count_nonzero(expected)


def test_addresses_show_that_a_swizzle_clears_conflicts():
    matrix, thread_map = numbered(32, 64, np.int16), PitchLinearWarpRakedThreadMap((64, 32), 128, (1, 32), 8)
    fragment = TileLoadIterator(TensorView.of(matrix), thread_map).load()
    swizzled = RowMajorTensorOpMultiplicandCrosswise(16, 64, extent=(32, 64))
    for layout, wavefronts in [(RowMajor(extent=(32, 64)), 32), (swizzled, 4)]:
        iterator = TileStoreIterator(TileAllocation("int16", layout), thread_map)
        iterator.store(fragment)
        assert np.array_equal(iterator.view, matrix)
        assert cn.wavefronts(iterator.addresses, iterator.width, "store").tolist() == [[wavefronts] * 4] * 2


def test_addresses_count_half_a_byte_for_int4_and_fill_the_warp():
    iterator = TileLoadIterator(TileAllocation("int4", RowMajor(extent=(8, 16))), VECTORS)
    assert iterator.width == 2
    assert iterator.addresses[1, 0].tolist() == [*range(32, 64, 2)] + [-1] * 16


def test_a_tile_may_begin_before_the_view():
    iterator = TileLoadIterator(TensorView.of(numbered(8, 8)), SCALARS, (-7, -6))
    assert iterator.coordinates[iterator.predicates].tolist() == [[0, 0], [0, 1]]
    assert [tile.origin for tile in iterator] == [(-7, -6), (1, -6)]


def test_zipped_streams_feed_a_gemm():
    a, b = numbered(8, 20), numbered(20, 8)
    loads = Zip(
        PredicatedTileLoadStream(TileLoadIterator(TensorView.of(a), SCALARS, advance="contiguous")),
        PredicatedTileLoadStream(TileLoadIterator(TensorView.of(b), SCALARS)),
    )
    shared = Zip(TileAllocation("float32", RowMajor()), TileAllocation("float32", ColumnMajor()))
    stores = Zip(TileStoreIterator, TileStoreIterator)(shared, SCALARS, contiguous_axis=1)
    product = 0
    for fragments in loads:
        stores.store(fragments)
        product += shared.first.read() @ shared.second.read()
    assert np.array_equal(product, a @ b)


def test_a_fragment_changes_only_at_commit():
    stream = TileLoadStream(TileLoadIterator(TensorView.of(numbered(16, 8)), SCALARS))
    stream.copy()
    stream.commit()
    stream.copy()
    assert (stream.fragment[0, 0], stream.fetched[0, 0], stream.commit()[0, 0]) == (1, 65, 65)


VIEW = TensorView.of(numbered(6, 10))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: TileLoadIterator(numbered(8, 8), SCALARS), "TensorView.of"),
        (lambda: TileLoadIterator(VIEW, (8, 8)), "not a thread map"),
        (lambda: TileLoadIterator(VIEW, SCALARS, advance="down"), "advance"),
        (lambda: TileLoadIterator(VIEW, SCALARS, contiguous_axis=2), "0 or 1"),
        (lambda: TileLoadIterator(VIEW, TileTraitsStandard((32, 8), 32, 8)), "256 bits"),
        (lambda: TileLoadIterator(VIEW, VECTORS).load(), r"from \(1, 0\).* multiple of 4"),
        (lambda: TileLoadIterator(VIEW, VECTORS, contiguous_axis=0).addresses, "not adjacent"),
        (lambda: TileStoreIterator(VIEW, SCALARS).store(np.zeros((2, 32))), r"\(32, 2\)"),
        (lambda: TileLoadStream(TileLoadIterator(VIEW, SCALARS)).copy(), "PredicatedTileLoadStream"),
        (lambda: TileLoadStream(TileLoadIterator(VIEW, SCALARS)).commit(), "before commit"),
        (lambda: TileLoadStream(TileLoadIterator(VIEW, SCALARS), Convert), "transformer"),
        (lambda: TileStoreStream(TileLoadIterator(VIEW, SCALARS)), "needs a TileStoreIterator"),
        (lambda: TileStoreStream(TileStoreIterator(VIEW, SCALARS)).copy(np.zeros((32, 2))), "pass an edge"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(cn.Error, match=message):
        mistake()


@pytest.mark.parametrize(
    ("text", "axis"),
    [
        ("ColumnMajorInterleaved<32>", 1),
        ("RowMajorInterleaved<32>", 0),
        ("ColumnMajorTensorOpMultiplicandCongruous<16, 64>", 0),
        ("RowMajorTensorOpMultiplicandCongruous<16, 64>", 1),
        ("Sw<3,3,3> o _0 o (_64,_64):(_64,_1)", 1),
        ("Sw<3,4,3> o smem_ptr[16b](unset) o (_64,(_8,_8)):(_1,(_64,_512))", 0),
    ],
)
def test_vectors_follow_the_adjacent_axis_of_any_layout(text, axis):
    matrix, thread_map = numbered(64, 64, np.int16), PitchLinearStripminedThreadMap((64, 64), 128, 8)
    iterator = TileLoadIterator(TensorView.of(matrix, text), thread_map)
    lines = matrix if axis else matrix.T
    assert iterator.contiguous_axis == axis
    assert np.array_equal(iterator.load(), lines.reshape(4, 128, 8).swapaxes(0, 1).reshape(128, 32))
