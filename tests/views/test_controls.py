"""Whatever a user does to a view's controls, there is a picture."""

import random

import numpy as np
import pytest

import cutlass_nb as cn
from tests.views.examples import ARGUMENTS, default_view

UNEVEN = """__global__ void uneven(float* x) {
  __shared__ float s[64];
  s[threadIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x >= 32) x[threadIdx.x] = s[63 - threadIdx.x];
}"""
OTHERS = {
    "solution": lambda: default_view(cn.analysis.solve((32, 64), ["column", "row.16B"], "half")),
    "tiny swizzle": lambda: cn.views.swizzle((2, 4), "float32", ["row", "column"]),
    "tiled fragments": lambda: cn.views.fragments(atoms=(4, 4, 1), tile=(64, 32, 16)),
    "oblong journey": lambda: cn.views.journey(cn.kernels.DefaultGemm(threadblock=(32, 64, 64), warp=(32, 32, 64))),
    "profile": lambda: default_view(
        cn.Kernel(UNEVEN, "uneven", backend="emulator").profile(1, 64, (np.zeros(64, np.float32),))
    ),
}


@pytest.mark.parametrize("name", [*ARGUMENTS, *OTHERS])
def test_every_offered_setting_has_a_picture(name):
    view = OTHERS[name]() if name in OTHERS else getattr(cn.views, name)(*ARGUMENTS[name])
    chance, (values, offered) = random.Random(0), view.settled(view.settings())
    for _ in range(40):
        if movable := [control for control, options in offered.items() if options]:
            control = chance.choice(movable)
            value = chance.choice([offered[control][0], offered[control][-1], chance.choice(offered[control])])
            values, offered = view.settled(values | {control: value}, [control])
            assert view.build(**values).grids


def test_raising_b_takes_s_along():
    view = cn.views.swizzle()
    values, offered = view.settled(view.settings(B=3) | {"B": 4}, ["B"])
    assert (values["S"], offered["S"][0]) == (4, 4)
    assert view.build(**values).title.startswith("Swizzle<4,3,4>")
    assert view.settings(B=5)["S"] == 5
