"""Triton's layouts, against the bases that Triton itself gives them."""

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.layout import LinearLayout, to_linear, write

BLOCKED = "#ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>"
MMA = "#ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 1], instrShape = [16, 8]}>"
NVMMA = "#ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>"
SWIZZLED = "#ttg.swizzled_shared<{vec = 8, perPhase = 2, maxPhase = 4, order = [1, 0]}>"
DUMP = f"""#blocked = {BLOCKED}
#loc = loc("matmul.py":12:0)
#mma = {MMA}
#shared = {NVMMA}
#smem = #ttg.shared_memory
module attributes {{"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32}} {{
  tt.func public @matmul(%a: !tt.ptr<f16> {{tt.divisibility = 16 : i32}} loc("a"(#loc))) {{
    %0 = tt.make_range {{end = 128 : i32}} : tensor<128xi32, #ttg.slice<{{dim = 1, parent = #blocked}}>>
    %1 = tt.load %p : tensor<128x64x!tt.ptr<f16>, #blocked> loc(#loc)
    %2 = ttg.local_alloc : () -> !ttg.memdesc<3x128x64xf16, #shared, #smem, mutable> loc(#loc)
    %3 = ttg.local_load %v : !ttg.memdesc<128x64xf16, #shared, #smem, mutable, 3x128x64> -> \
tensor<128x64xf16, #ttg.dot_op<{{opIdx = 0, parent = #mma, kWidth = 2}}>> loc(#loc)
  }}
}}"""


def xors(bases):
    """The coordinate at each index, one index at a time."""
    zero = [0] * len(bases[0])
    chosen = ([basis for bit, basis in enumerate(bases) if index >> bit & 1] for index in range(2 ** len(bases)))
    return np.array([np.bitwise_xor.reduce([zero, *each]) for each in chosen])


@pytest.mark.reference("triton")
def test_bases_are_tritons(case):
    for layout in cn.parse(case["text"]), cn.parse(case["gluon"], extent=case["shape"]):
        if "offset" in case["bases"]:  # a basis of zeros is padding
            stored = {2**bit: tuple(basis) for bit, basis in enumerate(case["bases"]["offset"]) if any(basis)}
            assert layout.size == 2 ** len(stored)
            assert {int(layout(*basis)): basis for basis in stored.values()} == stored
            assert "fp4Padded" in case["text"] or to_linear(layout).bases["offset"] == case["bases"]["offset"]
        else:
            assert to_linear(layout).bases == case["bases"]


def test_coordinates_are_by_thread_and_register(reference):
    small = [case for case in reference("triton") if len(case["bases"].get("register", "long")) < 4]
    assert len(small) > 20
    for case in small:
        register, lane, warp = (case["bases"][name] for name in ("register", "lane", "warp"))
        expected = xors(register + lane + warp).reshape(32 << len(warp), 1 << len(register), -1)
        assert np.array_equal(cn.parse(case["text"]).coordinates, expected)


@pytest.mark.parametrize("dialect", ["triton", "gluon"])
def test_what_is_written_reads_back(reference, dialect):
    for case in reference("triton")[:48]:
        if "fp4Padded" not in case["text"]:
            layout = cn.parse(case["text"])
            assert to_linear(cn.parse(write(layout, dialect), extent=layout.extent)) == to_linear(layout)


def test_cute_and_back(reference):
    for case in reference("triton")[:48]:
        if "fp4Padded" not in case["text"]:
            linear = to_linear(cn.parse(case["text"]))
            cute, points = cn.parse(str(linear.to_cute())), np.moveaxis(linear.coordinates, -1, 0)
            if "offset" in linear.bases:
                assert np.array_equal(cute(*points), np.arange(cute.size))
            else:
                assert np.array_equal(cute.offsets(), np.ravel_multi_index(points, linear.extent, order="F"))


@pytest.mark.parametrize(
    ("cute", "triton"),
    [
        ("Sw<2,3,3> o (128,32):(32,1)", SWIZZLED),
        ("Sw<2,3,3> o (3,128,32):(4096,32,1)", SWIZZLED),
        ("tile_to_shape(GMMA::Layout_K_SW128_Atom<half_t>{}, Shape<_128,_128>{})", NVMMA),
        ("(16,8):(1,16)", "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>"),
    ],
)
def test_a_cute_layout_is_written_as_the_attribute_that_triton_would_use(cute, triton):
    assert write(cn.parse(cute), "triton") == triton


def test_an_mma_layout_is_the_instructions_fragment():
    fragment = cn.hardware.mma("SM80_16x8x16_F32F16F16F32_TN").fragment
    assert to_linear(cn.parse(f"tensor<16x8xf32, {MMA}>")) == to_linear(fragment("c"))
    operand = cn.parse(f"tensor<16x16xf16, #ttg.dot_op<{{opIdx = 0, parent = {MMA}, kWidth = 2}}>>")
    assert np.array_equal(operand.coordinates, fragment("a").coordinates)


def test_the_matrix_multiplies_bits():
    linear = to_linear(cn.parse(f"!ttg.memdesc<16x32xf16, {SWIZZLED}>"))
    for offset in range(512):
        bits = linear.matrix @ (offset >> np.arange(9) & 1) % 2
        assert (bits[:4] @ 2 ** np.arange(4), bits[4:] @ 2 ** np.arange(5)) == linear(offset=offset)
    assert (linear.rows[4], linear.columns[4]) == (("dim1", 0), ("offset", 4))


def test_a_dump_lists_its_types_through_their_aliases():
    found = cn.parse_all(DUMP)
    assert [each.error for each in found if each.error] == []
    types = [each.value.extent for each in found if not each.takes_extent]
    assert types == [(128,), (128, 64), (3, 128, 64), (128, 64), (128, 64)]


def test_leading_dimensions_are_stages():
    one, three = (cn.parse(f"!ttg.memdesc<{shape}xf16, {NVMMA}, #smem, mutable>") for shape in ("64x128", "3x64x128"))
    assert np.array_equal(three.offsets(), one.offsets() + np.arange(3)[:, None, None] * 64 * 128)
    assert three.element_bits == 16


def test_the_attribute_decides_the_swizzle_and_the_tensor_the_element():
    tile = cn.parse(f"!ttg.memdesc<64x64xf32, {NVMMA}>")
    assert (tile.equals(f"!ttg.memdesc<64x64xf16, {NVMMA}>"), tile.element_bits) == (True, 32)
    with pytest.raises(cn.Error, match="16-bit elements"):
        cn.parse(NVMMA, element_bits=32)


def test_a_subview_keeps_the_layout_of_its_allocation():
    whole = cn.parse(f"!ttg.memdesc<16x64xf16, {SWIZZLED}, #smem>")
    part = cn.parse(f"!ttg.memdesc<16x16xf16, {SWIZZLED}, #smem, mutable, 2x16x64>")
    assert np.array_equal(part.offsets(), whole.offsets()[:, :16])


ONE_CTA = "CTAsPerCGA = [1, 1], CTASplitNum = [1, 1], CTAOrder = [1, 0]"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            f"tensor<64x64xf16, {BLOCKED.replace('ttg', 'triton_gpu')[:-2]}, {ONE_CTA}}}>>",
            f"tensor<64x64xf16, {BLOCKED}>",
        ),
        (
            f"tensor<64x64xf16, {BLOCKED[:-2]}, CTAsPerCGA = [2, 2], CTASplitNum = [2, 1], CTAOrder = [1, 0]}}>>",
            f"tensor<64x64xf16, {BLOCKED[:-2]}, CGALayout = [[0, 0], [1, 0]]}}>>",
        ),
        (f"#shared = {NVMMA}\n!tt.tensordesc<tensor<16x128xf16, #shared>>", f"!ttg.memdesc<16x128xf16, {NVMMA}>"),
        (f'triton-tensor-layout -l "{BLOCKED}" -t "tensor<64x64xf16>"', f"tensor<64x64xf16, {BLOCKED}>"),
        (
            " - register=1 -> (1, 0)\n   register=2 -> (0, 8)\n - lane=1 -> (2, 0)\n   lane=2 -> (4, 0)\n"
            "   lane=4 -> (0, 1)\n   lane=8 -> (0, 2)\n   lane=16 -> (0, 4)\n - warp is a size 1 dimension\n"
            "where out dims are: [dim1 (size 8), dim0 (size 16)]",
            f"tensor<16x8xf32, {MMA}>",
        ),
        ("tensor<32x8xf32, #triton_gpu.mma<{versionMajor = 2, warpsPerCTA = [1, 1]}>>", f"tensor<32x8xf32, {MMA}>"),
        (
            "!tt.memdesc<64x128xf16, #triton_gpu.shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0], "
            "hasLeadingOffset = true}>, #triton_gpu.shared_memory>",
            f"!ttg.memdesc<64x128xf16, {NVMMA}>",
        ),
        (
            "layout: gl.constexpr = gl.NVMMASharedLayout.get_default_for([64, 128], gl.float16)",
            f"!ttg.memdesc<64x128xf16, {NVMMA}>",
        ),
        (
            "smem = gl.allocate_shared_memory(gl.bfloat16, [16, 32], layout=gl.SwizzledSharedLayout(8, 2, 4, [1, 0]))",
            f"!ttg.memdesc<16x32xbf16, {SWIZZLED}>",
        ),
        (
            "tile = ttgl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0])\n"
            "rows = ttgl.arange(0, 64, ttgl.SliceLayout(1, tile))",
            f"tensor<64xi32, #ttg.slice<{{dim = 1, parent = {BLOCKED}}}>>",
        ),
    ],
)
def test_other_spellings(old, new):
    assert to_linear(cn.parse(old)) == to_linear(cn.parse(new))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tensor<64x64xf16, #blocked>", "#blocked is not defined"),
        (f"tensor<48x64xf16, {BLOCKED}>", "powers of two"),
        (f"tensor<64xf16, {BLOCKED}>", "2 dimensions"),
        (f"tensor<1048576x1048576xf16, {BLOCKED}>", "at most"),
        (BLOCKED.replace("[8, 4]", "[8, 2]"), "16 threads"),
        (BLOCKED.replace("[1, 0]", "[1, 1]"), "each of"),
        (BLOCKED.replace("order", "rows = 2, order"), "rows is not a parameter"),
        (MMA.replace("= 2", "= 1"), "version 2"),
        (f"#ttg.dot_op<{{opIdx = 0, parent = {MMA}}}>", "kWidth"),
        ("gl.NVMMASharedLayout(128, 16, cga_layout=2)", "must be a list"),
        (f"!ttg.memdesc<64x32xf16, {NVMMA}>", "rows of 64"),
        ("#ttg.amd_mfma<{version = 3, warpsPerCTA = [2, 2], isTransposed = true}>", "amd_mfma is not read"),
        ("#ttg.shared_linear<{offset = [[0, 1], [0, 1]]}, alignment = 16>", "exactly one offset"),
    ],
)
def test_refusals_name_their_cause(text, cause):
    with pytest.raises(cn.Error, match=cause):
        cn.parse(text)


@pytest.mark.parametrize("layout", ["(8,8):(9,1)", "(6,4):(4,1)", "(4,4):(0,1)", "Sw<1,0,1> o 1 o (2,2):(2,1)"])
def test_what_is_not_linear_is_refused(layout):
    with pytest.raises(cn.Error, match=r"not linear|powers of two"):
        to_linear(layout)


def test_indices_outside_the_layout_are_refused():
    with pytest.raises(cn.Error, match="offset below 4"):
        LinearLayout({"offset": [[1], [2]]}, [4])(offset=4)
