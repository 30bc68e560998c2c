"""A tensor map's geometry, built by hand."""

import pytest

import cutlass_nb as cn


@pytest.mark.parametrize(("name", "value"), [("box", (64,)), ("box", 64), ("box", (8.0, 64)), ("strides", (2,))])
def test_the_box_and_the_strides_need_an_integer_for_each_axis(name, value):
    fields = {"shape": (256, 256), "strides": (512, 2), "itemsize": 2, "box": (8, 64), "swizzle": 128}
    with pytest.raises(cn.Error, match=f"{name} must have an integer for each axis"):
        cn.hardware.TensorMapGeometry(**fields | {name: value})
