import re

import pytest

import cutlass_nb as cn


@pytest.mark.reference("threadblock_swizzles")
def test_equals_cutlass(case):
    name, *width = re.findall(r"\w+", case["type"].split("::")[-1])
    schedule = getattr(cn.tiling, name)(*map(int, width)).schedule(case["problem"], case["tile"], case["split_k"])
    assert list(schedule.tiled_shape) == case["tiled_shape"]
    assert list(schedule.grid) == case["grid"]
    assert schedule.log_tile == case["log_tile"]
    assert schedule.tile_offsets.tolist() == case["tile_offsets"]


def test_a_grid_rounded_up_to_the_width_has_idle_blocks():
    schedule = cn.tiling.GemmIdentityThreadblockSwizzle(4).schedule((256, 640, 64), (128, 128, 64))
    assert schedule.idle.sum() == 2 * (8 - 5)


def test_a_width_in_any_spelling_is_the_same_swizzle():
    assert repr(cn.tiling.GemmIdentityThreadblockSwizzle([4])) == "GemmIdentityThreadblockSwizzle(width=4)"


def test_huge_grids_are_not_listed_and_empty_ones_have_no_blocks():
    swizzle = cn.tiling.GemmIdentityThreadblockSwizzle()
    with pytest.raises(cn.Error, match="limit"):
        _ = swizzle.schedule((2**30, 2**30, 8), (8, 8, 8)).tile_offsets
    assert swizzle.schedule((0, 2**50, 8), (8, 8, 8)).tile_offsets.shape == (0, 3)
