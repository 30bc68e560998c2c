import itertools

import numpy as np
import pytest

import cutlass_nb as cn
from tests.views.examples import default_view


def scene(view, **chosen):
    return view.build(**view.settings(**chosen))


@pytest.mark.parametrize(("dtype", "skew"), [("int8", 16), ("int32", 0)])
def test_each_step_is_the_next_request_of_the_real_kernel(dtype, skew):
    kernel = cn.kernels.Igemm(threadblock=(32, 128, 32), warp=(32, 64, 32), skew=skew)
    a, b, c = np.ones((32, 32), "int8"), np.ones((128, 32), "int8").T, np.ones((32, 128), dtype)
    trace = cn.plan(a, b, c, out_dtype=dtype, kernel=kernel, backend="emulator").profile().accesses
    requests, view = trace.where(line=trace[-1].line, warp=1), default_view(kernel.epilogue(dtype))
    assert scene(view).steps == len(requests)
    for step, request in enumerate(requests):
        drawn = scene(view, warp=1, step=step)
        grid, size = (drawn.grids[2], 4) if request.space == "shared" else (drawn.grids[1], c.itemsize)
        outlined = np.flatnonzero(grid.marked.repeat(grid.x.step, axis=1))
        assert set(outlined) == set((request.addresses[:, None] // size + np.arange(request.width // size)).flat)
        first_cells = zip(*np.divmod(request.addresses // size // grid.x.step, grid.shape[1]), strict=True)
        assert [grid.text(grid.label, *cell) for cell in first_cells] == list(map(str, range(32)))
        assert f"warp 1 {request.op}s" in drawn.title
        assert f"in {request.cost} " in drawn.title
        assert f"(ideal {request.ideal})" in drawn.title


@pytest.mark.parametrize(("tile", "accumulators"), [((16, 32), (4, 4)), ((32, 128), (8, 8))])
def test_every_setting_gives_a_picture(tile, accumulators):
    view = cn.views.igemm_epilogue(tile, accumulators)
    for values in itertools.product(*(control.options for control in view.controls.values())):
        drawn = scene(view, **dict(zip(view.controls, values, strict=True)), step=10**6)
        assert drawn.title.startswith(f"Iteration {accumulators[0] - 1}:")
        assert all(grid.colour.max() <= drawn.palette.high for grid in drawn.grids)
