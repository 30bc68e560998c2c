import numpy as np
import pytest

import cutlass_nb as cn

LANE = np.arange(32)
POINTER = 0x7F12_3456_7800


def cells(grid, field="lane"):
    return {(grid.y.tick(y), grid.x.tick(x)): grid.fields[field][y, x] for y, x in np.argwhere(~grid.mask("empty"))}


@pytest.mark.parametrize(("width", "stride"), [(4, 4), (4, 8), (4, 132), (2, 6), (8, 24), (16, 128)])
def test_each_lane_sits_on_its_words(width, stride):
    words = {(i * stride + byte) // 4: i for i in range(32) for byte in range(width)}
    expected = {(str(word // 32 * 128), str(word % 32)): lane for word, lane in words.items()}
    assert cells(cn.views.banks(LANE * stride, width).scene().grids[1]) == expected


def test_the_player_serves_every_lane_once_and_marks_its_rivals():
    view = cn.views.banks(LANE * 16, 4)
    assert view.build(step=0).steps == 5
    for wavefront in range(4):
        lanes = view.build(step=wavefront + 1).grids[0]
        assert np.array_equal(~lanes.faded[0], wavefront == LANE // 8)
        assert lanes.marked.all()
    assert "Wavefront 3 serves lanes 24–31." in view.build(step=99).grids[0].title


def test_only_lanes_that_want_different_words_of_a_bank_collide():
    addresses = LANE * 4
    addresses[[5, 6, 7]] = 128, 4, -1
    lanes = cn.views.banks(addresses, 4).scene().grids[0]
    assert np.flatnonzero(lanes.marked).tolist() == [0, 5]
    assert np.flatnonzero(lanes.empty).tolist() == [7]


def test_a_word_that_several_groups_want_lights_up_in_each_of_their_wavefronts():
    assert set(cells(cn.views.banks(LANE % 8 * 16, 16).scene(step=3).grids[1]).values()) == set(range(16, 24))


@pytest.mark.parametrize("base", [0, POINTER])
@pytest.mark.parametrize(("width", "stride"), [(1, 1), (2, 6), (4, 12), (16, 48), (4, 2**40)])
def test_sectors_show_the_bytes_used_and_moved(base, width, stride):
    addresses = base + 16 + LANE * stride
    used = {int(address) + byte for address in addresses for byte in range(width)}
    moved = 32 * len({byte // 32 for byte in used})
    scene = cn.views.sectors(addresses, width).scene()
    memory = scene.grids[1]
    assert (memory.colour == 0).sum() * memory.x.step == len(used)
    assert (~memory.empty).sum() * memory.x.step == moved
    assert f"{len(used):,} of the {moved:,} bytes" in scene.title


@pytest.mark.parametrize("view", [cn.views.banks, cn.views.sectors])
@pytest.mark.parametrize("addresses", [[-1] * 32, POINTER + LANE * 2**40, (POINTER + LANE * 4).astype(np.uint64)])
def test_idle_warps_and_pointers_are_drawn(view, addresses):
    names = cn.show(view(addresses, 4)).scene.grids[1].y.names
    assert len(set(names)) == len(names)
    assert max(map(len, names)) <= 6


def test_the_tile_shows_who_reads_what():
    tile = cn.views.conflicts((128, 64), "ldmatrix.x4", "float16").scene(request=9).grids[1]
    assert cells(tile) == {(str(32 + i % 16), str(16 + i // 16 * 8)): i for i in range(32)}


def test_a_pitch_linear_tile_has_its_lines_across():
    layout = cn.layout.TensorOpMultiplicandCrosswise(16, 64, extent=(64, 16))
    tile = cn.show(cn.views.conflicts(layout, "ldmatrix.x2")).scene.grids[1]
    assert (tile.y.name, cells(tile)) == ("strided", {(str(i), "0"): i for i in range(16)})


def test_a_solution_shows_each_access_and_the_cpp():
    view = cn.show(cn.analysis.solve((16, 64), ["row.store", "ldmatrix.x4"], "float16"))
    view.controls["request"].value = 31
    for access in view.controls["access"].options:
        view.controls["access"].value = access
        assert view.scene.title.startswith(access)
        assert not any(grid.mask("marked").any() for grid in view.scene.grids)
    assert "Swizzle<3, 3, 3>" in view.scene.notes[-1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cn.views.banks(LANE[:5]), "Give 32"),
        (lambda: cn.views.banks(LANE, 4), "count bytes"),
        (lambda: cn.views.banks(op="fetch"), "Unknown op"),
        (lambda: cn.views.sectors(np.zeros((0, 32), int)), "no requests"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(cn.Error, match=message):
        make()
