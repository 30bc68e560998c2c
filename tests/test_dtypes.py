import ml_dtypes
import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.dtypes import width

WIDTHS = {
    1: ["b1", "cutlass::uint1b_t", "bin1_t"],
    2: ["int2b_t", ml_dtypes.int2],
    4: ["s4", "int4", "int4b_t", "float_e2m1_t", "f4E2M1FN", "Float4E2M1FN", "float4_e2m1fn", ml_dtypes.float4_e2m1fn],
    6: ["float_e3m2_t", ml_dtypes.float6_e2m3fn],
    8: ["u8", "i8", "char", "e4m3", "__nv_fp8_e5m2", "float_ue8m0_t", "cutlass.Float8E4M3FN", bool, np.uint8],
    16: [16, " 16 ", np.int64(16), "cutlass::half_t", "__half", "nv_bfloat16", "torch.float16", ml_dtypes.bfloat16],
    32: ["float", "int", "tf32", "tfloat32_t", "cutlass.Float32", np.dtype(">f4")],
    64: ["double", "f64", float, np.complex64],
    128: ["cute::uint128_t"],
}


@pytest.mark.parametrize("bits", WIDTHS)
def test_widths(bits):
    assert [width(element) for element in WIDTHS[bits]] == [bits] * len(WIDTHS[bits])


@pytest.mark.parametrize("element", [None, 0, 2000, 16.0, "", "Element", object, "f4", "float4", "half2", "f16x2"])
def test_what_has_no_one_width_is_refused(element):
    with pytest.raises(cn.Error):
        width(element)
