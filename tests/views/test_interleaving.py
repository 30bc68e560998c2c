import numpy as np
import pytest

import cutlass_nb as cn


@pytest.mark.parametrize(("interleave", "sectors", "lines"), [(1, 32, 8), (32, 16, 4), (64, 16, 8), (128, 16, 16)])
def test_the_slider_moves_each_element_to_its_offset(interleave, sectors, lines):
    view = cn.show(cn.views.interleaving())
    view.controls["interleave"].value = interleave
    _, memory = view.scene.grids
    row, column = memory.fields["row"], memory.fields["column"]
    offsets = column // interleave * 32 * interleave + row * interleave + column % interleave
    assert offsets.ravel().tolist() == list(range(32 * 128))
    assert np.array_equal(memory.marked, (row < 16) & (column < 32))
    assert f"{sectors} sectors of {lines} cache lines" in view.scene.title


def test_a_widget_carries_a_static_picture():
    assert cn.show(cn.views.interleaving())._repr_mimebundle_()[0]["image/png"].startswith(b"\x89PNG")


def test_channels_counts_the_tile_in_both_layouts():
    title = cn.views.channels((4, 6, 128)).build(interleave=32).title
    assert "16 sectors of 16 cache lines in NHWC, 16 sectors of 4 cache lines in NCxHWx<32>" in title


@pytest.mark.parametrize("interleave", [16, 32, 64])
def test_reordering_leaves_each_lane_adjacent_columns(interleave):
    before, _, after = cn.views.reordering().build(interleave=interleave).grids
    row, column = np.indices((8, interleave))
    assert np.array_equal(before.fields["lane"], 4 * row + column % 8 // 2)
    assert np.array_equal(after.fields["lane"], 4 * row + column // (interleave // 4))


@pytest.mark.parametrize(("view", "extent"), [("interleaving", (2**22, 2**22)), ("channels", (2**20, 2**20, 4))])
def test_a_huge_operand_is_refused_before_its_offsets_are_computed(view, extent):
    with pytest.raises(cn.Error, match="at most 1024 each way"):
        getattr(cn.views, view)(extent).scene()
