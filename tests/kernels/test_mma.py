import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import MmaGemm
from tests.kernels.oracle import check_exact, check_rounding


@pytest.mark.parametrize(
    ("kernel", "orders"),
    [
        (MmaGemm(threadblock=(128, 256, 32), stages=4), "rcr"),
        (MmaGemm(threadblock=(32, 16, 32), warp=(16, 16, 32), stages=2), "crr"),
        (MmaGemm(threadblock=(64, 256, 64), warp=(32, 128, 64), stages=2), "crr"),
        (MmaGemm(threadblock=(64, 32, 128), shared_layout="padded"), "rrr"),
    ],
)
def test_other_shapes_of_tile(kernel, orders, backend):
    check_exact(kernel, "float16", 150, 270, 200, orders, backend)


def test_sums_in_float32_can_be_kept(backend):
    check_rounding("mma", "bfloat16", 40, 40, 200, backend, out_dtype="float32")


@pytest.mark.parametrize("orders", ["rcr", "crr"])
@pytest.mark.parametrize(("layout", "conflicts"), [("swizzled", False), ("padded", False), ("plain", True)])
def test_a_swizzle_or_padding_clears_the_conflicts(layout, conflicts, orders):
    profile = check_exact(MmaGemm(shared_layout=layout), "float16", 128, 128, 128, orders).profile()
    assert any(line.shared_wavefronts > line.ideal_wavefronts for line in profile.lines) == conflicts


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"stages": 1}, "2 to 16 stages"),
        ({"threadblock": (96, 128, 64)}, "power of two"),
        ({"threadblock": (128, 128, 16)}, "16×16×32"),
        ({"warp": (128, 128, 64)}, "registers"),
        ({"shared_layout": "xor"}, "swizzled"),
        ({"swizzle": 4}, "ThreadblockSwizzle"),
    ],
)
def test_an_impossible_configuration_names_its_rule(options, rule):
    with pytest.raises(cn.Error, match=rule):
        MmaGemm(**options)
