"""Near misses, and whether the judges' arithmetic agrees with real kernels."""

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import DefaultGemm, HalfMma, Hgemm, Sgemm


@pytest.mark.parametrize(
    ("name", "answer", "said"),
    [
        ("a-patch-of-lanes", 12, "less than 12"),
        ("both-discounts", lambda lane: (lane % 4, lane // 4), "The load of A takes 4"),
        ("both-discounts", lambda lane: (0, 0), "both lane 0 and lane 1"),
        ("both-discounts", lambda lane: (lane / 8, lane % 8), "no place in a grid of 4×8"),
        ("count-the-permutes", 36, "less than 36"),
        ("waste-no-half", HalfMma((4, 3, 3), "row", "row", "column"), "6 PRMT"),
        ("waste-no-half", HalfMma((4, 3, 3), "column", "row", "row"), "scalar"),
        ("waste-no-half", HalfMma((6, 6, 1)), "asks for 4×3×3"),
        ("exact-in-halves", Hgemm(threadblock=(16, 16, 32), form="inner"), "2 of 4 totals are wrong"),
        ("exact-in-halves", Hgemm(split_k_slices=4), "only 2"),
        ("five-bytes", [3, 4, -2, 127, -128], "1 of 5 bytes is wrong"),
        ("least-skew", 30, "multiple of 4"),
        ("least-skew", 60, "a smaller skew"),
        ("least-skew", 12, "8 wavefronts"),
        ("who-holds-it", 13, "more than 13"),
        ("readers-of-a-byte", 2, "more than 2"),
        ("choose-the-shapes", DefaultGemm(threadblock=(192, 128, 64), warp=(96, 64, 64)), "40 KiB"),
        ("choose-the-shapes", DefaultGemm(threadblock=(192, 128, 32), warp=(48, 128, 32)), "704 bytes"),
        ("choose-the-shapes", DefaultGemm(threadblock=(64, 64, 32)), "asks for a 192×128"),
        ("fill-one-wave", 13, "less than 13"),
        ("square-waves", lambda block: divmod(block, 12), "14 strips"),
        ("square-waves", lambda block: (block % 8, block // 8 - 1), "no place"),
    ],
)
def test_a_near_miss_is_told_why(name, answer, said):
    verdict = cn.check(name, answer)
    assert not verdict
    assert said in verdict.message
    assert verdict.picture is None or cn.plot(verdict.picture, **verdict.options).axes


def test_the_library_s_swizzle_makes_square_waves():
    tiles = cn.tiling.GemmIdentityThreadblockSwizzle(4).schedule((8, 12, 1), (1, 1, 1)).tile_offsets
    assert cn.check("square-waves", lambda block: tiles[block, :2])


def test_the_top_rung_has_both_discounts():
    a = np.ones((64, 64), np.float32)
    kernel = Sgemm(threadblock=(16, 32, 16), warp=(16, 32, 16))
    store = cn.plan(a, a, kernel=kernel, backend="emulator").profile().accesses.where(space="global", op="store")[0]
    rows, columns = divmod(store.addresses // 4, 64)
    assert cn.check("both-discounts", lambda lane: (rows[lane] // 4, columns[lane] // 4))


def test_the_chosen_shapes_read_what_the_judge_says():
    kernel = DefaultGemm(threadblock=(192, 128, 32), warp=(96, 64, 32))
    assert "read 640 bytes" in cn.check("choose-the-shapes", kernel).message

    def bytes_read(k):
        a, b = np.ones((192, k), np.int8), np.ones((k, 128), np.int8)
        profile = cn.plan(a, b, kernel=kernel, backend="emulator").profile()
        return 128 * sum(line.shared_wavefronts for line in profile.lines if "ldmatrix" in line.text)

    assert bytes_read(64) - bytes_read(32) == 32 * 640
