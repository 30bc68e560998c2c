import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cutlass_nb as cn
from cutlass_nb.analysis import Column, Row, assert_conflict_free, conflicts, solve
from cutlass_nb.layout import ColumnMajor, ComposedLayout, CuteLayout, RowMajor, Swizzle

COPY = ["row.store.16B", "ldmatrix.x4"]


@pytest.mark.parametrize(
    ("extent", "dtype", "swizzle"),
    [
        ((16, 16), "f16", (1, 3, 3)),
        ((128, 64), "f16", (3, 3, 3)),
        ((64, 32), 16, (2, 3, 3)),
        ((64, 128), "s8", (3, 4, 3)),
    ],
)
def test_finds_cutlasss_swizzles(extent, dtype, swizzle):
    found = solve(extent, COPY, dtype)
    assert (found.solved, found.swizzle, found.padding) == (True, Swizzle(*swizzle), 0)


def test_padding():
    assert solve((32, 32), ["row", "column"], 32, method="padding").layout == RowMajor(extent=(32, 32), stride=33)
    assert solve(CuteLayout((64, 16)), COPY[1], 16, method="padding").layout == CuteLayout((64, 16), (1, 72))
    misaligned = solve(ColumnMajor(extent=(64, 16), stride=65), "ldmatrix.x4", 16)
    assert (misaligned.solved, misaligned.padding) == (True, 7)


def test_a_good_layout_is_kept_and_a_wrong_swizzle_replaced():
    good = cn.layout.RowMajorTensorOpMultiplicandCrosswise(16, 64, extent=(32, 64))
    assert solve(good, COPY).layout is good
    assert solve(ComposedLayout(Swizzle(3, 0, 3), 0, RowMajor(extent=(8, 64))), COPY, 16).swizzle == Swizzle(3, 3, 3)


def test_says_when_nothing_clears_the_conflicts():
    scattered = np.random.default_rng(0).integers(0, 32, (8, 32, 2))
    found = solve((32, 32), [scattered, "column"], 32)
    assert not found.solved
    assert repr(found).startswith("Nothing tried clears")
    assert found.conflicts[1].wavefronts < conflicts((32, 32), "column", 32).wavefronts


def every_layout(plain, bits):
    """Each with its rank in simplicity, and with none of the solver's shortcuts."""
    yield (0, 0), plain
    top = plain.size.bit_length()
    for b, m, s in itertools.product(range(1, top), range(top), range(-top, top)):
        if b <= abs(s) and b + m + abs(s) <= top and Swizzle(b, m, s)(plain.offsets()).max() < plain.size:
            yield (1, b), ComposedLayout(Swizzle(b, m, s), 0, plain)
    for padding in range(1, 1024 // bits + 1):
        yield (2, padding), RowMajor(extent=plain.extent, stride=plain.extent[1] + padding)


@settings(max_examples=15)
@given(
    st.tuples(st.sampled_from([8, 12, 24, 32]), st.sampled_from([8, 16, 24, 48])),
    st.sampled_from([16, 32, 64]),
    st.sampled_from([None, 8, 16]),
    st.sampled_from([None, 8, 16]),
)
def test_agrees_with_brute_force(extent, bits, row_width, column_width):
    plain, accesses = RowMajor(extent=extent), [Row(row_width, "store"), Column(column_width)]
    tried = []
    for rank, layout in every_layout(plain, bits):
        try:
            tried.append((sum(conflicts(layout, each, bits).wavefronts for each in accesses), rank))
        except cn.Error:
            continue
    found = solve(extent, accesses, bits)
    rank = (1, found.swizzle.bits) if found.swizzle else (2 * bool(found.padding), found.padding)
    assert (sum(conflicts(found.layout, each, bits).wavefronts for each in accesses), rank) == min(tried)
    assert found.layout.offsets().max() < extent[0] * (extent[1] + found.padding)


def test_cpp():
    assert solve((8, 64), COPY, 16).cpp == (
        "using SmemLayout = ComposedLayout<Swizzle<3, 3, 3>, _0, Layout<Shape<_8, _64>, Stride<_64, _1>>>;"
    )


@pytest.mark.parametrize(("width", "swizzle"), [(48, (1, 3, 3)), (96, (2, 3, 3)), (192, (3, 3, 3))])
def test_a_swizzle_that_cute_cannot_slice_goes_in_the_pointer(width, swizzle):
    found = solve((64, width), COPY, "half")
    assert (found.solved, found.swizzle) == (True, Swizzle(*swizzle))
    assert f"<Swizzle<{swizzle[0]}, 4, 3>, smem_ptr_flag_bits<16>," in found.cpp
    assert cn.layout.parse(found.cpp).equals(ComposedLayout(found.swizzle, 0, RowMajor(extent=(64, width))))
    assert not solve((width, 64), COPY, "half").layout.on_bytes


@pytest.mark.parametrize("address", ["0x400", "0x480"])
def test_a_swizzle_on_bytes_is_replaced_by_one_on_bytes(address):
    found = solve(f"Sw<1,4,3>_smem_ptr[16b]({address}) o (8,64):(64,1)", COPY)
    assert found.layout == cn.layout.gmma_atom("K", "SW128", "half")


def test_the_answer_fits_in_its_cosize():
    found = solve(RowMajor(extent=(16, 32), stride=64), COPY, 16)
    assert not cn.layout.parse(found.cpp).warnings


def test_says_if_the_tile_is_unsound():
    assert "overlaps itself" in repr(solve("(8,64):(32,1)", COPY, 16))


def test_the_assertion_shows_the_collisions_and_the_fix():
    with pytest.raises(AssertionError, match=r"(?s)8-way.*lanes 0-7 collide in banks 0-3.*Swizzle<3,3,3>"):
        assert_conflict_free((16, 64), COPY, "float16")
    assert_conflict_free(solve((16, 64), COPY, 16).layout, COPY, 16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve((8, 8), [], 16), "no accesses"),
        (lambda: solve((8, 8), "row", 16, method="xor"), "method"),
        (lambda: solve((1024, 1024), "row", 16), "shared memory"),
        (lambda: solve(CuteLayout((8, 8), (16, 2)), Row(16), 16), "keeps the vectors whole"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(cn.Error, match=message):
        call()
