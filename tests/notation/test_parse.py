import contextlib
import html
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cutlass_nb as cn
from cutlass_nb.layout import ComposedLayout, CuteLayout, Swizzle, parse

TILE = CuteLayout((8, 64), (64, 1))
SWIZZLED = ComposedLayout(Swizzle(3, 3, 3), 0, TILE)


def on_bytes(layout, bits):
    return ComposedLayout(Swizzle(3, 4, 3), 0, layout, element_bits=bits, on_bytes=True)


SPELLINGS = {
    "_8:_1": CuteLayout(8, 1),
    "(_2,4):(_12,_1)": CuteLayout((2, 4), (12, 1)),
    "sA :  (2,(2,2)):(4,(2,1))": CuteLayout((2, (2, 2)), (4, (2, 1))),
    "Sw<3,3,3> o _0 o (_8,_64):(_64,_1)": SWIZZLED,
    "Sw<3,4,3> o smem_ptr[16b](unset) o ((_128,_16),_1,_4):((_64,_1),_0,_16)": on_bytes(
        CuteLayout(((128, 16), 1, 4), ((64, 1), 0, 16)), 16
    ),
    "gmem_ptr[16b](0x7f0000000000) o (_8,_4):(512,_1)": CuteLayout((8, 4), (512, 1)),
    "ptr[32b](0x5ff0) o (_8,_64):(_64,_1):": TILE,
    "Sw<3,4,3>_smem_ptr[16b](0x7f0000000400) o (_8,_64):(_64,_1)": on_bytes(TILE, 16),
    "S<3,3,3> o _0 o (_8,_64):(_64,_1)": SWIZZLED,
    "S<3,4,3> o smem_ptr_16b(unset) o (_8,_64):(_64,_1)": on_bytes(TILE, 16),
    "smem_ptr_S<3,4,3>_16b(0x400) o (_8,_64):(_64,_1)": on_bytes(TILE, 16),
    "S<3,4,3> o 0 o (8,64):(64,1)": ComposedLayout(Swizzle(3, 4, 3), 0, TILE),
    "cute.make_layout((32, 8), stride=(1, 32))": CuteLayout((32, 8)),
    "cute.make_ordered_layout((8, 64), order=(1, 0))": TILE,
    "cute.make_composed_layout(cute.make_swizzle(3, 3, 3), 0, cute.make_layout((8, 64), stride=(64, 1)))": SWIZZLED,
    '!cute.layout<"(4,8):(1,4)">': CuteLayout((4, 8)),
    '!cute.composed_layout<"S<3,3,3> o 0 o (8,64):(64,1)">': SWIZZLED,
    '!cute.memref<f16, smem, align<1024>, S<3,4,3>, "(8,64):(64,1)">': on_bytes(TILE, 16),
    "tensor<ptr<f32, smem, align<1024>, S<3,4,3>> o (32,8):(1,32)>": on_bytes(CuteLayout((32, 8)), 32),
    "SW_3_3_3 o 0 o (8, 64):(64, 1)": SWIZZLED,
    "ComposedLayout(Swizzle(3,3,3),0,Layout((8, 64),(64, 1)))": SWIZZLED,
    "Layout<Shape<_8,_64>, Stride<_64,_1>>{}": TILE,
    "Layout<Shape<_2,_4>>": CuteLayout((2, 4), (1, 2)),
    "Layout<_6, _m1>": CuteLayout(6, -1),
    "Layout<Shape<Int<2 * (1 + 3)>, Int<128 / sizeof(half_t)>>, LayoutRight>": TILE,
    "make_layout(make_shape(Int<2>{},4), LayoutRight{})": CuteLayout((2, 4), (4, 1)),
    "decltype(composition(Swizzle<3,3>{}, Layout<Shape<_8,_64>, Stride<_64,_1>>{}))": SWIZZLED,
    "make_layout(make_shape(_8{}, _64{}), make_stride(_64{}, _1{}))": TILE,
    "tile_to_shape(GMMA::Layout_K_SW128_Atom<half_t>{}, Shape<_128,_64>{})": on_bytes(
        CuteLayout(((8, 16), (64, 1)), ((64, 512), (1, 0))), 16
    ),
    "GMMA::Layout_SW128_Atom<cutlass::bfloat16_t, GMMA::Major::K>": on_bytes(TILE, 16),
    "cute::Layout<cute::tuple<cute::C<8>, cute::_64>, cute::tuple<cute::_64, cute::C<1>>>": TILE,
    "const cute::Layout<cute::constant<int, 8>, cute::constant<int, 1> >": CuteLayout(8, 1),
    "cute::constant<int, 8>": CuteLayout(8, 1),
    "cute::ComposedLayout<Swizzle<3, 4, 3>, cute::smem_ptr_flag_bits<16>, Layout<Shape<_8,_64>, Stride<_64,_1>>>": (
        on_bytes(TILE, 16)
    ),
    "cutlass::layout::TensorNCxHWx<32>": cn.layout.TensorNCxHWx(32),
    "layout::RowMajorTensorOpMultiplicandCrosswise<sizeof_bits<half_t>::value, 64>": (
        cn.layout.RowMajorTensorOpMultiplicandCrosswise(16, 64)
    ),
    "cutlass::layout::RowMajor::packed({3, 5})": cn.layout.RowMajor(extent=(3, 5)),
    "cutlass::layout::RowMajor(64)": cn.layout.RowMajor(stride=64),
    "typename LayoutTranspose<RowMajor>::type": cn.layout.ColumnMajor(),
    "GeneralMatrix(Matrix::kRowMajor, 64, 4)": cn.layout.GeneralMatrix("kRowMajor", 4, stride=(64, 4)),
    "ContiguousMatrix(16, Matrix::kRowMajor)": cn.layout.ContiguousMatrix("kRowMajor", stride=16),
    "#ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>": SWIZZLED,
}

DISGUISES = {
    "plain": lambda text: text,
    "label": lambda text: f"smem layout A: {text}",
    "bracketed label": lambda text: f"[rank 0] tCsA(_,_,0) = {text}",
    "label with no colon": lambda text: f"sA  {text}",
    "padded": lambda text: f"\ufeff\u00a0 \t{text.replace(',', ' , ')}\r\n",
    "wrapped at commas": lambda text: text.replace(",", ",\r\n    "),
    "wrapped anywhere": lambda text: "\n".join(text[start : start + 7] for start in range(0, len(text), 7)),
    "escaped": html.escape,
    "using": lambda text: f"using SmemLayout = {text};  // for A",
    "typedef": lambda text: f"typedef {text.rstrip(':')} SmemLayout;",
    "fenced": lambda text: f"```cpp\n{text}\n```",
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_every_spelling_in_every_disguise(disguise):
    assert {text: parse(DISGUISES[disguise](text)) for text in SPELLINGS} == SPELLINGS


def test_a_layout_reads_back_from_its_own_spellings():
    for layout in SPELLINGS.values():
        assert parse(repr(layout)) == layout
        assert parse(layout.to_cpp(), extent=layout.extent, stride=None).extent == layout.extent


@pytest.mark.reference("layouts", type=...)
def test_cutlass_types(case):
    arguments = ", ".join(map(str, case.get("args", {}).values()))
    layout = parse(case["type"] + (f"({arguments})" if arguments else ""), case["extent"], case["stride"])
    assert layout.offsets().ravel().tolist() == case["offsets"]


def test_earlier_statements_define_names():
    source = """
        static constexpr int kTileK = 64;  /* elements */
        using Atom = decltype(composition(Swizzle<3,3,3>{}, Layout<Shape<_8, Int<kTileK>>, Stride<Int<kTileK>, _1>>{}));
        using SmemLayout = decltype(tile_to_shape(Atom{}, Shape<_16, Int<kTileK>>{}));
    """
    assert parse(source) == cn.layout.tile_to_shape(SWIZZLED, (16, 64))


@pytest.mark.parametrize(("vec", "per_phase", "max_phase"), [(8, 2, 4), (1, 1, 4), (4, 4, 8), (8, 1, 1), (16, 1, 8)])
@pytest.mark.parametrize("order", [[1, 0], [0, 1]])
def test_triton(vec, per_phase, max_phase, order):
    fields = f"vec = {vec}, perPhase = {per_phase}, maxPhase = {max_phase}, order = {order}"
    text = f"#shared = #ttg.swizzled_shared<{{{fields}}}>"
    row, column = np.indices((16, 32))
    expected = row * 32 + ((column // vec ^ row // per_phase % max_phase) * vec + column % vec) % 32
    expected = expected if order == [1, 0] else expected.T
    assert np.array_equal(parse(text, extent=expected.shape).offsets(), expected)


def test_what_the_caller_adds():
    assert parse("Swizzle<3,3,3>", extent=(8, 64)) == SWIZZLED
    assert parse("(8,64):(64,1)", extent=[8, 64], element_bits="bf16").element_bits == 16
    assert parse("gmem_ptr[8b](0x10) o 8:1").element_bits == 8
    assert parse("GMMA::Layout_K_SW128_Atom<Element>", element_bits=16) == on_bytes(TILE, 16)
    for options in ({"extent": (4, 4)}, {"stride": 64}):
        with pytest.raises(cn.Error, match="Leave out"):
            parse("(8,64):(64,1)", **options)
    with pytest.raises(cn.Error, match="16-bit"):
        parse("gmem_ptr[16b](0x10) o 8:1", element_bits=8)


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("(?,2):(1,?{div=8})", 2, "Replace it"),
        ("Layout<Shape<_8, Int<kTileK>{}>>", 22, "'kTileK = …;'"),
        ("Int<kTileK>{}", 5, "'kTileK = …;'"),
        ("cutlass::layout::ColumnMajorInterleved<32>", 1, "Did you mean ColumnMajorInterleaved"),
        ("rowmajor", 1, "Did you mean RowMajor"),
        ("x = Swizle<3,3,3> o 0 o (8,64):(64,1)", 5, "Did you mean Swizzle"),
        ("sA (M,2):(1,2)", 5, "'M'"),
        ("N:1", 1, "'N'"),
        ("(8,64):(64,1", 13, "text ends"),
        ("(8,64):(64,1))", 14, "end of the layout"),
        ("(8,64):(64,1,1)", 7, "same brackets"),
        ("ColumnMajorInterleaved", 1, "interleave"),
        ("GMMA::Layout_K_SW128_Atom<Element>", 1, "element_bits="),
        ("__import__('os').system('true')", 1, "__import__"),
        ("", 1, "text ends"),
        ("(4,8):(-)", 9, "Expected a number"),
        ("__shared__ float t[x=1][4];", 18, "made of integers"),
    ],
)
def test_an_error_points_at_the_column(text, column, cause):
    with pytest.raises(cn.Error, match=f"(?s)^Column {column}: .*{cause}") as caught:
        parse(text)
    assert str(caught.value).endswith("\n  " + " " * (column - 1) + "^")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(" * 10_000, "nested"),
        ("(" * 10_000 + "1" + ")" * 10_000, "limit"),
        ("8:1" + " " * 2**20, "limit"),
        ("-" * 10_000 + "1", "whole number"),
        ("9" * 10_000, "whole number"),
        ("Sw<1,0,1> o 0 o " * 1000 + "8:1", "composed"),
        ("a = (1,1);" + "a = (a,a);" * 100, "256"),
        ("a = 1;" + "a = (a,);" * 2000, "nested"),
        ("a = 2;" + "a = a*a;" * 100, "whole number"),
        ("a = 2:1;" + "a = make_layout(a,a);" * 100, r"2\^62"),
    ],
    ids=lambda value: value[:12],
)
def test_limits(text, cause):
    with pytest.raises(cn.Error, match=cause):
        parse(text)


@pytest.mark.parametrize("mark", ["[-]", "(-)", "[--]"])
def test_a_dash_in_brackets_does_not_hide_the_layouts_of_a_log(mark):
    assert parse(f"{mark} no device found\nsA: (_8,_64):(_64,_1)") == TILE


PIECES = sorted({*"()<>[]{},:;=-*/o?@ \n0", " o ", "::", "_0", "99999999999", "LayoutRight", "coalesce", "half_t"})
PIECES += ["==", "<<", "1 ? ", "size<0>(", "raw_ptr("]


@settings(max_examples=1500)
@given(st.sampled_from(list(SPELLINGS)), st.data())
def test_mutated_text_gives_a_layout_or_our_error(text, data):
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        piece = data.draw(st.sampled_from([*PIECES, *SPELLINGS]) | st.text(max_size=2))
        text = text[:start] + piece + text[start + data.draw(st.integers(0, 8)) :]
    with contextlib.suppress(cn.Error), warnings.catch_warnings(action="ignore"):
        assert isinstance(parse(text), cn.layout.Layout)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("Layout<Shape<Int<size<1>(Layout<Shape<_8,_4>>{})>, Int<(4 + 4)>>>", "(4,8):(1,4)"),
        ("layout<1,0>((2,(3,4)):(1,(2,6)))", "3:2"),
        ("make_layout(shape<1>((2,(3,4)):(1,(2,6))))", "(3,4):(1,3)"),
        ("Layout<Shape<_8,_4>> tile; coalesce(tile)", "32:1"),
        ("const cute::Layout<cute::C<8>, cute::C<2> >&", "8:2"),
        (
            "n = 1<<1+2; m = n == 8 ? 2 : n != 4 ? 3 : 5; k = n == 4 ? 2 : n != 4 ? 3 : 5; (n,m,k)",
            "(8,2,3):(1,8,16)",
        ),
        ("(_2,_2):(_1,_2)\n      0   1 \n    +---+---+\n 0  | 0 | 2 |\n    +---+---+", "(2,2):(1,2)"),
        ("ptr[32b](0x7f00) o (_2,_2):(_1,_2):\r\n  1.00e+00  -2.00e+00\r\n  3.00e+00  4.00e+00", "(2,2):(1,2)"),
        (
            "tensor(raw_ptr(0x7f50: f32, gmem, align<16>) o (2,1):(1,2), data=\n  [[1.0,],\n [ 2.0, ]])",
            "(2,1):(1,2)",
        ),
        ("Tensor<0x00007f50@gmem o (8,5):(5,1)>", "(8,5):(5,1)"),
        ("```cpp\r\nLayout<_8, _2>\r\n```", "8:2"),
        ("stage 1: 8:1", "8:1"),
        ("smem layout (4,8):(1,4)", "(4,8):(1,4)"),
        ("tid=0, sA: (4,8):(1,\u20114)", "(4,8):(1,-4)"),
        ("tid=0 sA: 8:1", "8:1"),
        ("m = 128\nk = m // 2  #halved\ntile = cute.make_layout((m // 4,\n k), stride=(k, 1))", "(32,64):(64,1)"),
        ("int m = 4, n = (4 + 4); make_layout(make_shape(m, n), make_stride((n), 1))", "(4,8):(8,1)"),
        ("Swizzle<(1 + 2), 3, 3> o 0 o (8):(-1)", "Sw<3,3,3> o 0 o (8):(-1)"),
        ("using namespace cute;\n#define K 32  // deep\nstatic_assert(K >= 8);\nLayout<Int<K>>", "32:1"),
        ("k = 2;  // no static_assert(k)\nk = 4; Layout<Int<k>>", "4:1"),
        ("Layout<C<(int)8>, Int<int(sizeof(uint4) / sizeof(__half2))>>", "8:4"),
        pytest.param("\n" * 19_000 + "8:1", "8:1", id="blank lines"),
    ],
)
def test_pastes_from_real_programs(text, meaning):
    assert str(parse(text)) == meaning


@pytest.mark.parametrize(("depth", "line", "bits"), [(128, 64, 3), (96, 32, 2)])
def test_a_kernels_traits_choose_their_swizzle(depth, line, bits):
    source = f"""
        static constexpr int kDepth = {depth};
        static constexpr int kLine = kDepth % 64 == 0 ? 64 : 32;
        static constexpr int kBits = kLine == 32 ? 2 : 3;
        using Atom = decltype(composition(Swizzle<kBits, 3, 3>{{}}, Layout<Shape<_8, Int<kLine>>, LayoutRight>{{}}));
    """
    assert parse(source) == ComposedLayout(Swizzle(bits, 3, 3), 0, CuteLayout((8, line), (line, 1)))


def test_element_bits_stands_in_for_one_type():
    assert parse("Int<sizeof(float4) / sizeof(Element)>", element_bits=16).size == 8
    with pytest.raises(cn.Error, match="using Element = "):
        parse("Int<sizeof(ElementAccum) / sizeof(Element)>", element_bits=16)


def test_a_statement_may_name_a_type():
    assert parse("using Element = cutlass::half_t; GMMA::Layout_K_SW128_Atom<Element>") == on_bytes(TILE, 16)
    assert parse("GMMA::Layout_K_SW128_Atom<unsigned char>").element_bits == 8


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sA: (_2,_2):(_1,_2)\nsB: (_4,_4):(_1,_4)", "one at a time"),
        ("sA: _8:_1\nsB: _4:_1", "one at a time"),
        ("(2²,4):(1,8)", "²"),
        ("(1,024,4):(1,8,2)", "thousands"),
        ("Layout<Shape<_8,_4>>(3)", "differ"),
        ("size<2>((8,4):(1,8))", "no mode 2"),
        ("x = kFlag ? 64 : 32", "'kFlag'"),
        ("auto tile = kFlag ? Layout<_4>{} : Layout<_8>{};", "'kFlag'"),
        ("(512,256):(_1@1,_1@0)", "coordinates, not offsets"),
        ("int k = 64; k += 8; Layout<Int<k>>", r"'\+='"),
        ("#if WIDE\nusing L = Layout<_8>;\n#else\nusing L = Layout<_4>;\n#endif", "one at a time"),
        ("Stride<_8,_1>", "only a part"),
        ("Layout((4,8), stride=(8,1), stride=(1,4))", "twice"),
        ("cute::Layout<cute::tuple<int, cute::C<64>>>", "run time"),
        ("using Element = half_t;", "half_t"),
    ],
)
def test_what_could_be_misread_is_refused(text, cause):
    with pytest.raises(cn.Error, match=cause):
        parse(text)
