"""Text as people copy it: blocks, logs, prose, and source that leans on its language."""

import numpy as np
import pytest

import cutlass_nb as cn

BLOCKED = "#ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>"


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("// (4,8):(8,1)", "(4,8):(8,1)"),
        ("# sA: (4,8):(8,1)", "(4,8):(8,1)"),
        ("```c++\nauto s = make_layout(make_shape(4, 8), LayoutRight{});\nprint(s);\n```", "(4,8):(8,1)"),
        ("shape=(4,8), stride=(8,1)", "(4,8):(8,1)"),
        ("(4, 8) : (8, 1)", "(4,8):(8,1)"),
        ("(Swizzle(3, 0, 3)) o ((8, 8) : (8, 1))", "Sw<3,0,3> o 0 o (8,8):(8,1)"),
        ("counting_iter(42) o (_4,_8):(_1,_4)", "42 o (4,8):(1,4)"),
        ("# (4,8):(1,5) — not injective", "(4,8):(1,5)"),
        ("SW64:  (8, 64):(64, 1)   -- 64 bytes a row", "(8,64):(64,1)"),
        ("Think of the layout `(10,2):(16,4)` as a matrix", "(10,2):(16,4)"),
        ("It was (5,8):(1,4).  The new one differs", "(5,8):(1,4)"),
        ("Take `20:2 o (5,4):(4,1)`. It is a composition", "(5,4):(8,2)"),
        ('// CHECK: (%[[A:.+]]: !cute.layout<"(32,128):(0,1)">)', "(32,128):(0,1)"),
        ("tC: gmem_ptr[32b](ADDRESS_OF_C + offset_of_the_tile + offset_of_the_warp) o (_8,_4):(4,_1)", "(8,4):(4,1)"),
        ("smem_ptr[64b](0x820) o Sw<2,0,4> o M_0|(2&2)=2 o (_2,_4):(_1,_16)", "Sw<2,0,4> o 2 o (2,4):(1,16)"),
        ("Compare (3,4):(1,3)(the flat one)", "(3,4):(1,3)"),
        ("layout = {} (4,8):(1,4)", "(4,8):(1,4)"),
        ('"""Returns (4,8):(1,4)."""', "(4,8):(1,4)"),
        ("auto tile = f(x);  // (4,8):(1,4)", "(4,8):(1,4)"),
    ],
)
def test_text_as_it_is_copied(text, meaning):
    assert str(cn.parse(text)) == meaning


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("N = 128 // 2\nmake_layout(shape=(N,8), stride=(8,1))", "(64,8):(8,1)"),
        ("Layout<Shape<Int<0X10>, Int<1'024>>>", "(16,1024):(1,16)"),
        ("cute.make_layout((0b100, 1_024))", "(4,1024):(1,4)"),
        ("#define BK 32 + 8\nLayout<Int<BK * 2>>", "48:1"),
        ("tile = (4, 8)\ncute.make_layout((*tile, 2))", "(4,8,2):(1,4,32)"),
        ("tile = (4, 8)\ncute.make_layout(tile + (2,))", "(4,8,2):(1,4,32)"),
        ("cute.make_layout((4,) + (8,))", "(4,8):(1,4)"),
        ("cute.make_layout((2,) * 3)", "(2,2,2):(1,2,4)"),
        ("tile = (4, 8, 2)\ncute.make_layout((tile[:2]), stride=tile[::-1][1:])", "(4,8):(8,4)"),
        ("cute.make_layout(cutlass.Int32(12), stride=128 // cutlass.Float16.width)", "12:8"),
        ("cute.make_layout((cute.arch.WARP_SIZE, 2))", "(32,2):(1,32)"),
        ("using namespace cute;\nLayout<Int<sizeof(cute::half_t)>>", "2:1"),
        ("#if 0\nusing L = Layout<_8>;\n#else\nusing L = Layout<_4>;\n#endif", "4:1"),
        ("#define V 2\n#if V == 1\n#define K 8\n#elif V == 2\n#define K 6\n#else\n#define K 4\n#endif\nK:1", "6:1"),
        ("#define V\nint k = 2;\n#ifndef V\n#if 1\nk = 3;\n#else\nk = 4;\n#endif\n#endif\nLayout<Int<k>>", "2:1"),
        ("#define SQUARE(x) x*x\nInt<SQUARE(1+2)>", "5:1"),
        ("constexpr int k{2 * (4 || 8) + (4 && 8)}; Layout<Int<k>>", "3:1"),
        ("cute.make_layout((0 or 4, 8 if 6 & 3 == 2 else 2, 8 / 4))", "(4,8,2):(1,4,32)"),
        ("using S = gemm::GemmShape<128, 64, 32>; Layout<Shape<Int<S::kM>, Int<S::kK>>>", "(128,32):(1,128)"),
        ("tiler, tv = cute.make_layout_tv(cute.make_layout((2, 4)), cute.make_layout((1, 2)))", "((2,4),2):((1,4),2)"),
        ('k = 4\nassert k > 2, "Use k=8 for halves"\ncute.make_layout(k)', "4:1"),
        ('k = 4\ndef tile():\n    """For example:\n    k = 8\n    """\n    t = cute.make_layout(k)', "4:1"),
        ("Layout<Int<(4) * 2 + (1)>>", "9:1"),
        ("make_layout(tuple_cat(Shape<_2, _3>{}, wrap(safe_div(_8{}, _2{}))))", "(2,3,4):(1,2,6)"),
        ("make_counting_tensor(Layout<Shape<_4, _8>>{})(_, 2)", "8 o (4):(1)"),
        ("cutlass::layout::AffineRankN<2>(make_Coord(3, 40))", "(8,8):(3,40)"),
        ("sm100_smem_selector<Major::MN, float, _128, _32>()", "Sw<2,5,2> o smem_ptr[32b](unset) o (32,4):(1,32)"),
    ],
)
def test_source_means_what_its_language_says(text, meaning):
    assert str(cn.parse(text)) == meaning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("8:1 / 2", "ambiguous"),
        ("8:4 - 1", "ambiguous"),
        ("(4,8):(8,1) - 3", "ambiguous"),
        ("k = 7 / 2 * 2\ncute.make_layout(int(k))", "fraction"),
        ("Swizzle<3,3,3>{}(72)", "the number 64"),
        ("(4,8):(1,4) × 2:1", "end of the layout"),
        ("make_layout(make_shape(4, 8) * 2);", "Write the tuple out"),
        ("make_tile(Layout<_2, _3>{}, _4{})", "tiler"),
        ("transposed((4,8):(1,4))", "'transposed' is not a known name"),
        ("int k = 2;\n#if 0\nk = 3;\n#elif WIDE\nk = 4;\n#endif\nLayout<Int<k>>", "depends on a condition"),
        ("cutlass::layout::TensorCWHN", "not a known name"),
        ("cute.make_layout((1,) * 10**9)", "256"),
        ("GMMA::Layout_K_SW128_Atom<Q>", "how wide the type 'Q'"),
        ("GMMA::Layout_K_SW128_Atom<B>", "how wide the type 'B'"),
    ],
)
def test_a_guess_is_refused(text, cause):
    with pytest.raises(cn.Error, match=cause):
        cn.parse(text)


def test_uint_is_cuda_s_and_not_numpy_s():
    assert cn.parse("GMMA::Layout_K_SW128_Atom<uint>").extent == (8, 32)


def test_a_tensor_keeps_its_memory_space():
    assert cn.parse("tmem_[32b](0x0000.0000) o (_128,_64):(_65536,_1)").memory == "tmem"


def test_a_five_dimensional_tensor_has_its_channels_adjacent():
    layout = cn.parse("using LayoutA = cutlass::layout::TensorNDHWC;", extent=(2, 3, 4, 5, 6))
    assert np.array_equal(layout.offsets(), np.arange(720).reshape(2, 3, 4, 5, 6))
    assert cn.parse("TensorNDHWC(8, 40, 200, 1000)", extent=(2, 3, 4, 5, 6))(1, 1, 1, 1, 1) == 1249


def test_run_time_values_are_asked_for_by_name():
    text = "(?,64):(?{div=8},_1)"
    (found,) = cn.parse_all(text)
    assert (found.error.field, found.error.names) == ("values", ("shape0", "stride0"))
    assert str(cn.parse(text, values={"shape0": 4, "stride0": 72})) == "(4,64):(72,1)"
    with pytest.raises(cn.Error, match="multiple of 8"):
        cn.parse(text, values="shape0=4, stride0=65")


def test_an_object_that_the_paste_lacks_is_asked_for():
    text = "auto thr_mma = tiled_mma.get_slice(5);\nauto tC = thr_mma.partition_C(Layout<Shape<_16, _8>>{});"
    assert cn.parse_all(text)[-1].error.names == ("tiled_mma",)
    part = cn.parse(text, values={"tiled_mma": "make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{})"})
    assert part(np.arange(4)).tolist() == [33, 49, 41, 57]  # lane 5 has rows 1 and 9, and columns 2 and 3


@pytest.mark.parametrize(("arch", "size"), [(750, 4), (800, 8)])
def test_the_caller_decides_a_condition(arch, size):
    text = "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800\nint k = 8;\n#else\nint k = 4;\n#endif\nLayout<Int<k>>"
    assert cn.parse(text, values={"__CUDA_ARCH__": arch}).size == size


def test_an_array_in_shared_memory_is_a_layout():
    tile = cn.parse("#define TILE 32\n__shared__ __align__(16) half tile[2][TILE][TILE + 1];  // padded")
    assert (str(tile), tile.element_bits, tile.memory) == ("(2,32,33):(1056,33,1)", 16, "smem")
    assert cn.parse_all("__shared__ T tile[BM][8];")[0].error.names == ("BM",)


BLOCK = """
    using Element = int8_t;
    static constexpr int kBlockK = 64;
    using Atom = Layout<Shape<_8, Int<kBlockK>>, Stride<Int<kBlockK>, _1>>;
    using Other = decltype(our_helper(Atom{}));
    using SmemLayout = decltype(tile_to_shape(Atom{}, Shape<_16, Int<kBlockK>>{}));
"""


def test_a_block_lists_its_layouts_and_one_that_fails_hides_none():
    listed = cn.parse_all(BLOCK)
    assert [(each.name, each.line, bool(each.error), each.is_default) for each in listed] == [
        ("Atom", 4, False, False),
        ("Other", 5, True, False),
        ("SmemLayout", 6, False, True),
    ]
    assert (cn.parse(BLOCK).extent, cn.parse(BLOCK).element_bits) == ((16, 64), 8)
    assert cn.parse(BLOCK, pick="Atom") == cn.parse(BLOCK, pick=0) == listed[0].value


@pytest.mark.parametrize(
    ("text", "layouts"),
    [
        ("step 3\nsA: (_8,_4):(_4,_1)\nloss 0.25\nsB: _8:_2\n", ["(8,4):(4,1)", "8:2"]),
        ("group((2,3,5):(1,2,6), 0, 2) -> ((2,3),5):((1,2),6)", ["(2,3,5):(1,2,6)", "((2,3),5):((1,2),6)"]),
        ("# (3,8):(1,3) / (2,4) has two tiles", ["(3,8):(1,3)"]),
        ('draw(x, title="Sw<1,0,1> o 0 o (2,2):(2,1)")', ["Sw<1,0,1> o 0 o (2,2):(2,1)"]),
    ],
)
def test_layouts_that_are_only_mentioned_can_be_picked(text, layouts):
    readable = {index: str(each.value) for index, each in enumerate(cn.parse_all(text)) if not each.error}
    assert list(readable.values()) == layouts
    assert {index: str(cn.parse(text, pick=index)) for index in readable} == readable


@pytest.mark.parametrize(
    "line",
    [
        "%3 = tt.splat %2#0 : f16 -> TYPE",
        "tt.func public @zeros() -> TYPE {",
        "tt.func @f(%a: TYPE {tt.divisibility = dense<[16, 16]> : tensor<2xi32>}, %n: i32,",
        "%d = tt.dot %a, %b, %c, inputPrecision = tf32 : TYPE * TYPE -> TYPE",
    ],
)
def test_a_type_is_found_in_any_line_of_a_dump(line):
    dump = f"#blocked = {BLOCKED}\n#tmem = #ttng.tensor_memory_encoding<blockM = 128>\n{line}"
    found = cn.parse(dump.replace("TYPE", "tensor<128x64xf16, #blocked>"))
    assert np.array_equal(found.coordinates, cn.parse(BLOCKED, extent=(128, 64)).coordinates)


def test_a_bare_attribute_gives_each_block_of_a_cluster_a_whole_pattern():
    assert cn.parse("gl.NVMMASharedLayout(128, 16, cga_layout=[[1, 0]])").extent == (8, 64)


@pytest.mark.parametrize("gap", ["", " ", "\n    "])
def test_each_array_of_a_shared_declaration_is_listed(gap):
    found = cn.parse_all(f"__shared__ __align__(16) float As[32][32],{gap}Bs[8][32 + 1];")
    assert [(each.name, str(each.value), each.value.element_bits) for each in found] == [
        ("As", "(32,32):(32,1)", 32),
        ("Bs", "(8,33):(33,1)", 32),
    ]


@pytest.mark.parametrize("before", ["", "smem = cutlass.utils.SmemAllocator()\n"])
def test_a_tensor_from_the_dsls_allocator_has_its_element_and_swizzles_bytes(before):
    text = before + "l = cute.make_layout((8, 32), stride=(32, 1))\nsA = smem.allocate_tensor(cutlass.Float32, l, {})"
    plain, swizzled = (cn.parse(text.format(rest)) for rest in ("16", "swizzle=cute.make_swizzle(3, 4, 3)"))
    assert (plain.element_bits, plain.memory, plain(1, 0), swizzled(1, 0)) == (32, "smem", 32, 36)
    with pytest.raises(cn.Error, match="mystery"):
        cn.parse(text.format("swizzle=mystery"))


def test_layouts_are_built_from_the_text_of_others():
    assert str(cn.layout.make_layout("4:1", "Layout<_8, _4>")) == "(4,8):(1,4)"
    assert cn.layout.ComposedLayout("Swizzle<3,3,3>", 0, "(8,64):(64,1)")(1, 0) == 72


def test_an_atom_is_no_layout_and_gives_no_coordinates():
    with pytest.raises(cn.Error, match="says which thread holds what"):
        cn.layout.parse("Copy_Atom<SM75_U32x4_LDSM_N, half_t>")
