import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb import dtypes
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


@pytest.mark.parametrize(
    ("lookup", "name", "expected"),
    [
        (dtypes.from_cpp, "uint", ("uint32", 32)),
        (dtypes.from_cpp, "const unsigned short int", ("uint16", 16)),
        (dtypes.from_cpp, "signed char", ("int8", 8)),
        (dtypes.from_cpp, "::cutlass::int4b_t", ("int4", 4)),
        (dtypes.from_cpp, "int4", ("int32", 128)),
        (dtypes.from_cpp, "__nv_bfloat162", ("bfloat16", 32)),
        (dtypes.from_cpp, "__nv_fp8x4_e4m3", ("float8_e4m3fn", 32)),
        *((dtypes.from_cpp, name, None) for name in ("Q", "B", "T", "f16", "float32", "Half", "Int")),
        (dtypes.from_ptx, "u8", ("uint8", 8)),
        (dtypes.from_ptx, "e5m2x2", ("float8_e5m2", 16)),
        (dtypes.from_ptx, "half", None),
        (dtypes.from_triton, "i8", ("int8", 8)),
        (dtypes.from_triton, "tl.float8e4nv", ("float8_e4m3fn", 8)),
        (dtypes.from_dsl, "cutlass.Float8E4M3FN", ("float8_e4m3fn", 8)),
        (dtypes.from_dsl, "TFloat32", ("tfloat32", 32)),
        (dtypes.from_numpy, ml_dtypes.bfloat16, ("bfloat16", 16)),
    ],
)
def test_each_language_has_its_own_names(lookup, name, expected):
    found = lookup(name)
    assert (found and (found.name, found.total_bits)) == expected


def test_widths_agree_with_the_arrays_that_hold_them():
    assert all(each.dtype.itemsize == -(-each.bits // 8) for each in dtypes.TYPES)


def test_names_and_widths_need_no_ml_dtypes():
    path = dtypes.__file__
    script = f"""
import runpy, sys, types
sys.modules.update({{"ml_dtypes": None, "cutlass_nb": types.ModuleType(""), "cutlass_nb.errors": types.ModuleType("")}})
sys.modules["cutlass_nb.errors"].Error = ValueError
assert runpy.run_path({path!r})["width"]("bf16") == 16
"""
    subprocess.run([sys.executable, "-c", script], check=True)
