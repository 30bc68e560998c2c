"""The copy kernel. Plans use it only on a GPU, so here it is launched directly, to run in the emulator too."""

import numpy as np
import pytest

from cutlass_nb.kernels import repacking


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_it_copies_transposes_and_pads_and_touches_nothing_else(dtype, backend):
    values = np.random.default_rng(0).integers(1, 100, (2, 140, 135)).astype(dtype)
    canvases = np.full((3, 2, 141, 144), -1, dtype)
    wanted = canvases.copy()
    jobs = [
        (values[:, 3:, 1:], np.s_[0, :, :137, :134], 2),
        (values[1, ::2, :67].T, np.s_[1, 0, :67, :70], 10),
        (np.broadcast_to(values[0, :1], (5, 135)), np.s_[2, 1, :5, 1:136], 0),
    ]
    for source, place, padding in jobs:
        wanted[place] = source
        wanted[(*place[:-1], slice(place[-1].stop, place[-1].stop + padding))] = 0
    copies = [repacking.StridedCopy(source, canvases[place], padding) for source, place, padding in jobs]
    copies.append(repacking.StridedCopy(values[0, :9, :66], canvases[2, 0, :66, :9].T))
    wanted[2, 0, :66, :9] = values[0, :9, :66].T
    for launch in repacking.launches(copies, backend):
        launch()
    np.testing.assert_array_equal(canvases, wanted)
