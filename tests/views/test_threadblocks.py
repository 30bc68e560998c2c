import itertools

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.tiling import GemmShape, Schedule
from cutlass_nb.views.renderers import wire
from tests.views.examples import default_view


def test_each_block_is_drawn_on_the_tile_that_cutlass_gives_it(reference):
    for case in reference("threadblock_swizzles"):
        view = default_view(Schedule(GemmShape(*case["tiled_shape"]), case["log_tile"], "Horizontal" in case["type"]))
        _, d, _, launch = view.build(**view.settings()).grids
        m, n, k = np.array(case["tile_offsets"]).T
        down, across, slices = case["tiled_shape"]
        assert d.fields["block"].reshape(down, slices, -1)[m, k, n].tolist() == list(range(len(m)))
        assert launch.shape == (case["grid"][1] * case["grid"][2], case["grid"][0])
        assert np.array_equal(launch.faded.ravel(), n >= across)


@pytest.mark.parametrize(
    ("swizzle", "width", "of_a", "of_b", "idle"),
    [("identity", 1, 12, 2, 0), ("identity", 4, 4, 4, 24), ("identity", 8, 2, 8, 72), ("horizontal", 4, 2, 10, 0)],
)
def test_the_first_wave_counts_its_strips(swizzle, width, of_a, of_b, idle):
    scene = cn.show(cn.views.threadblocks(), swizzle=swizzle, width=width).scene
    assert scene.title == f"Wave 0 has 16 blocks and reads {of_a + of_b} strips: {of_a} of A and {of_b} of B"
    assert scene.grids[1].faded.sum() == idle


def test_under_every_setting_the_waves_cover_d_once_and_mark_what_they_read():
    view = cn.views.threadblocks([300, 700, 64], np.array([128, 128, 32]), split_k=2)
    for settings in itertools.product(["identity", "horizontal"], [1, 2, 4, 8], [5, 36, 132], ["wave", "block"]):
        settings, covered = dict(zip(view.controls, settings, strict=True)), 0
        for step in range(view.build(**settings, step=0).steps):
            scene = view.build(**settings, step=step)
            a, d, b, _ = scene.grids
            running = d.marked.reshape(3, 2, -1)[..., :6]
            assert np.array_equal(a.fields["readers"], running.sum(axis=2))
            assert np.array_equal(b.fields["readers"], running.sum(axis=0))
            covered += running
        assert (covered == 1).all()
        assert wire.encode(scene)


@pytest.mark.parametrize(
    ("problem", "message"), [((0, 8, 8), "0 tiles"), ((2**30,) * 3, "65,536"), ((8, 8), "m, n, k")]
)
def test_what_cannot_be_drawn_is_refused(problem, message):
    with pytest.raises(cn.Error, match=message):
        cn.views.threadblocks(problem)
