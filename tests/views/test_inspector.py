"""The inspector, driven as its widget drives it."""

import re

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.cli import main
from cutlass_nb.views.renderers.controller import Controller
from tests.views.test_layouts import LAYOUTS

TRAITS = """
using Element = cutlass::half_t;
using SmemLayoutAtom = Layout<Shape<_8, Int<kTileK>>, Stride<Int<kTileK>, _1>>;
using SmemLayoutA = decltype(tile_to_shape(SmemLayoutAtom{}, Shape<_64, Int<kTileK>, _2>{}));
using SmemLayoutC = Layout<Shape<_64, _64>, Stride<Int<72>, _1>>;
using Store = decltype(make_tiled_copy(Copy_Atom<UniversalCopy<uint128_t>, Element>{},
                                       Layout<Shape<_32, _4>>{}, Layout<Shape<_1, _8>>{}));
"""
MMA = "make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2, _2>>{}, Tile<_32, _32, _16>{})"
LDMATRIX = f"make_tiled_copy_A(Copy_Atom<SM75_U32x4_LDSM_N, half_t>{{}}, {MMA})"
BLOCKED = "#ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [1, 0]}>"
UNSWIZZLED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"


def pasted(text, **boxes):
    view = cn.views.inspector()
    form = Controller(view, view.settings())
    for name, value in {"layout": text, **boxes}.items():
        form.change({name: value})
    assert not form.message
    return form


def said(form, *kinds):
    return "\n".join(text for text, kind in form.scene.lead if kind in kinds or not kinds)


def shown(form):
    return {name for name, options in form.options.items() if options is None or len(options) > 1}


@pytest.mark.parametrize(
    ("text", "notation", "change"),
    [
        ("(_128,_64,_3):(_64,_1,_8192)", "using SmemLayout = ", "Swizzle<3,3,3> on 16-bit elements"),
        ("(_3,_128,_64):(_8192,_64,_1)", "using SmemLayout = ", "Swizzle<3,3,3> on 16-bit elements"),
        ("using Tile = Layout<Shape<_32, _64>, Stride<_1, _32>>;", "using Tile = ", "Swizzle<2,3,3>"),
        ("(_128,_32):(_40,_1)", "using", "Swizzle<2,3,3> on 16-bit elements"),
        ("(_64,_64):(_65,_1)", "using", "padding removed"),
        ("(_64,_64):(_68,_1)", "using", "padding removed"),
        (
            "Sw<1,4,3> o smem_ptr[16b](unset) o (_64,_64):(_64,_1)",
            "using",
            "Swizzle<3,4,3> on bytes (Swizzle<3,3,3> on",
        ),
        ("sA = cute.make_layout((64, 64, 2), stride=(64, 1, 4096))", "sA = cute.make_composed_layout(", "Swizzle"),
        (f"!ttg.memdesc<2x64x64xf16, {UNSWIZZLED}, #ttg.shared_memory>", "#ttg.swizzled_shared<{vec = 8", "Swizzle"),
    ],
)
def test_the_fix_is_a_drop_in_replacement_in_the_pasted_notation(text, notation, change):
    form, given = pasted(text), cn.parse(text)
    verdict, words, code, *_ = form.scene.lead
    assert (verdict.kind, code.kind) == ("bad", "code")
    assert change in words.text
    assert code.text.startswith(notation)
    fixed = pasted(code.text, extent=str(given.extent))
    assert fixed.scene.lead[0].text.startswith("No bank conflicts")
    assert cn.parse_all(code.text, given.extent)[-1].value.extent == given.extent


def test_the_first_picture_shows_the_colliding_lanes_and_the_fix_has_none():
    form = pasted("(_128,_64):(_64,_1)")
    tile, banks = form.scene.grids
    assert tile.mask("marked").sum() == 32
    assert np.flatnonzero(banks.mask("marked").any(axis=0)).tolist() == list(range(8))
    form.change({"picture": "fix"})
    assert not any(grid.mask("marked").any() for grid in form.scene.grids)


def test_it_says_which_modes_it_took_and_takes_others():
    form = pasted("Sw<3,4,3> o smem_ptr[16b](unset) o ((_128,_16),_1,_4):((_64,_1),_0,_16)")
    assert form.scene.lead[0].kind == "good"
    assert "128×64" in said(form)
    assert "element" not in shown(form)

    form = pasted("Sw<3,3,3> o (_3,_128,_64):(_8192,_64,_1)")
    assert form.scene.lead[0].kind == "good"
    assert "rows are mode 1" in said(form)
    assert form.options["stage"] == ["worst", 0, 1, 2]
    form.change({"stage": 2})
    assert form.scene.grids[1].y.names[0] == str(2 * 8192 * 2)
    form.change({"modes": "0, 2"})
    assert "rows are mode 0" in said(form)
    form.change({"modes": "7, 9"})
    assert form.scene.lead[0].kind == "bad"
    form.change({"layout": "(16,64):(64,1)"})
    assert (form.values["modes"], form.values["stage"]) == ("", "worst")


def test_the_texts_own_element_wins_and_the_box_fills_a_gap():
    form = pasted("using Element = int8_t;\nLayout<Shape<_64, _64>, Stride<Int<72>, _1>>")
    assert form.scene.lead[0].kind == "bad"
    assert "8-bit" in said(form)
    form = pasted("GMMA::Layout_K_SW128_Atom<Element>", element="int8")
    assert "8×128, of 8-bit elements (from the element box)" in said(form)
    form.change({"element": ""})
    assert "the element box" in said(form, "warning")
    assert "element_bits" not in said(form)


@pytest.mark.parametrize(
    ("text", "boxes", "box"),
    [("layout::RowMajor", {}, "extent"), (UNSWIZZLED, {}, "extent"), ("(16,64):(64,1)", {"element": ""}, "element")],
)
def test_there_is_no_verdict_on_a_guess(text, boxes, box):
    form = pasted(text, **boxes)
    assert not said(form, "good", "bad")
    assert f"Fill in the {box} box" in said(form)
    assert box in shown(form)
    form.change({box: "16x64" if box == "extent" else "half"})
    assert said(form, "bad").startswith("8-way")
    assert form.scene.title.startswith("Request")


def test_an_extent_from_the_last_paste_is_dropped():
    form = pasted("layout::RowMajor", extent="16x64", stride="72")
    assert form.scene.lead[0].kind == "good"
    form.change({"layout": "(32,64):(64,1)"})
    assert "32×64" in said(form)
    assert (form.values["extent"], form.values["stride"]) == ("", "")
    assert not {"extent", "stride"} & shown(form)
    form = pasted("layout::RowMajor", extent="sixteen")
    form.change({"layout": "(32,64):(64,1)"})
    assert said(form, "bad").startswith("8-way")


@pytest.mark.parametrize(
    ("box", "value", "cause"),
    [("accesses", "ldmatrix.x5", "1, 2 or 4"), ("accesses", "diagonal", "not an access"), ("element", "wood", "wood")],
)
def test_a_bad_box_is_named_at_the_top(box, value, cause):
    first = pasted("(16,64):(64,1)", **{box: value}).scene.lead[0]
    assert first.text.startswith(f"In the {box} box")
    assert cause in first.text


def test_it_asks_for_each_unknown_value():
    form = pasted("sA: (?,_64):(?{div=8},_1)")
    assert form.values["values"] == "shape0=, stride0="
    form.change({"values": "shape0=16, stride0="})
    assert "stride0=…" in said(form, "warning")
    form.change({"values": "shape0=16, stride0=72"})
    assert form.scene.lead[0].kind == "good"
    form.change({"layout": "(_16,_64):(_64,_1)"})
    assert form.values["values"] == ""


def test_a_block_is_listed_and_its_copies_serve_as_accesses():
    form = pasted(TRAITS, pick="SmemLayoutA", values="kTileK=64")
    assert form.options["pick"] == ["SmemLayoutC", "SmemLayoutA", "Store", "SmemLayoutAtom"]
    assert "using SmemLayoutA = " in said(form, "code")
    form.change({"accesses": "Store"})
    assert said(form, "bad").startswith("8-way bank conflict in TiledCopy")
    form.change({"pick": "SmemLayoutC"})
    assert form.scene.lead[0].kind == "good"
    form.change({"pick": "Store"})
    assert form.scene.grids[0].title.startswith("Source")
    form.change({"pick": "SmemLayoutA"})
    assert form.values["values"] == "kTileK=64"


KERNEL = """
template <int kWarps> struct Traits {
  auto sB = Layout<Shape<_64, _64>, Stride<_64, _1>>{};
  Tensor sC = make_tensor(make_smem_ptr<float>(buffer), Layout<Shape<_64, _64>, Stride<_64, _1>>{});
  // Copy_Atom<SM75_U32x1_LDSM_N, half_t> atom;
  Copy_Atom<SM75_U32x2_LDSM_N, half_t> atom;
  auto mma = make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<Int<kWarps>, _1>>{});
  auto status = launch(mma);
};"""


def test_accesses_may_use_the_names_of_the_block():
    form = pasted(KERNEL, accesses="atom, make_tiled_copy_B(atom, mma)")
    assert form.values["values"] == "kWarps="
    assert "Fill in the values box" in said(form)
    form.change({"values": "kWarps=4"})
    assert said(form, "bad").startswith("8-way bank conflict in ldmatrix.x2")
    assert "TiledCopy(ldmatrix.x2, 128 threads, 8×16)" in "".join(form.scene.notes)
    form.change({"accesses": "mma.B"})
    assert "by B of TiledMMA" in said(form, "bad")
    form.change({"accesses": "atom.B"})
    assert "atom is not a tiled MMA" in said(form, "bad")


def test_the_fix_declares_a_variable_for_a_variable_and_leaves_a_tensors_name_alone():
    assert re.fullmatch(r"auto sB = ComposedLayout<.*>\{\};", said(pasted(KERNEL), "code"))
    assert said(pasted(KERNEL, pick="sC"), "code").startswith("using SmemLayout = ")


@pytest.mark.parametrize("array", ["tile[2][32][32]", "tile[2][32][34]", "tile[2][32][48]"])
def test_a_plain_arrays_fix_transposes_without_conflicts(array):
    function, declaration = said(pasted(f"__shared__ float {array};"), "code").splitlines()
    source = f"""{function}
    __global__ void transpose(float* x) {{
      {declaration}
      tile[tile_index(1, threadIdx.y, threadIdx.x)] = x[threadIdx.y * 32 + threadIdx.x];
      __syncthreads();
      x[threadIdx.y * 32 + threadIdx.x] = tile[tile_index(1, threadIdx.x, threadIdx.y)];
    }}"""
    x = np.arange(1024, dtype=np.float32).reshape(32, 32)
    transposed, kernel = x.copy(), cn.Kernel(source, "transpose", backend="emulator")
    kernel(1, (32, 32), (transposed,))
    assert np.array_equal(transposed, x.T)
    assert kernel.profile(1, (32, 32), (x,)).shared_wavefronts == 2 * 32


def test_it_warns_if_the_element_box_disagrees_with_the_rest_of_the_text():
    assert "change the element box" in said(pasted(KERNEL, element="int8"), "warning")
    assert not said(pasted(KERNEL), "warning")


def test_a_triton_dump_opens_at_its_operand_tile_and_lends_its_aliases():
    operand = "tensor<64x64xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 2}>>"
    dump = f"""#shared = {UNSWIZZLED}
#flags = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}}>
#mma = #ttg.nvidia_mma<{{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2], instrShape = [16, 8]}}>
%0 = ttg.local_alloc : () -> !ttg.memdesc<1xi64, #flags, #ttg.shared_memory>
%1 = ttg.local_alloc : () -> !ttg.memdesc<64x64xf16, #shared, #ttg.shared_memory>
tt.return"""
    form = pasted(dump, accesses=operand)
    assert "The tile is 64×64, of 16-bit" in said(form)
    assert said(form, "bad").startswith("8-way")


def test_a_thread_value_layout_is_drawn_on_its_matrix_and_a_nested_tile_is_judged():
    form = pasted("((4,8),(2,2,2)):((32,1),(16,8,128))")
    assert not said(form, "good", "bad")
    assert form.scene.title.endswith("32 threads × 8 values on a 16×16 matrix")
    assert said(pasted("((8,16),(64,1)):((64,512),(1,0))"), "bad").startswith("8-way")


def test_a_broken_vector_is_shown_on_the_layout_itself():
    form = pasted("(_64,_64):(_65,_1)")
    assert "misaligns" in said(form, "bad")
    assert form.scene.title.startswith("(64,64):(65,1)")


@pytest.mark.parametrize(
    ("access", "ways"),
    [(LDMATRIX, 8), (MMA, 8), ("(128,64):(1,128)", 8), (f"tensor<128x64xf16, {BLOCKED}>", 8), (BLOCKED, 8)],
)
def test_an_access_may_be_anything_that_deals_elements_to_threads(access, ways):
    assert said(pasted("(128,64):(64,1)", accesses=access), "bad").startswith(f"{ways}-way")


@pytest.mark.parametrize(
    "text", ["gmem_ptr[16b](0x7f0000000000) o (64,64):(64,1)", "tmem_[32b](0x0) o (128,8):(65536,1)"]
)
def test_other_memories_have_no_banks(text):
    form = pasted(text)
    assert not said(form, "good", "bad")
    assert form.scene.grids


@pytest.mark.parametrize(
    "text",
    [
        *LAYOUTS,
        "((4,8),(2,2)):((32,1),(16,8))",
        MMA,
        LDMATRIX,
        BLOCKED,
        "logical_divide(24:1, 4:2)",
        "ArithTuple(_0,_0) o (128,64):(_1@1,_1@0)",
    ],
)
def test_everything_has_every_picture_that_is_offered(text):
    form = pasted(text)
    for picture in form.options["picture"]:
        form.change({"picture": picture, "step": 1000})
        assert form.scene.grids
        assert not form.message


def test_unreadable_text_leaves_the_picture_marked_as_out_of_date():
    form = pasted("layout::RowMajor", extent="4x4")
    form.change({"layout": "(4,4):(4,"})
    assert "Column 10" in form.message
    assert form.values["extent"] == "4x4"


def test_the_command_prints_the_same_verdict_and_fix(capsys):
    text = "(_3,_128,_64):(_8192,_64,_1)"
    assert main(["show", text, "--dtype", "half", "--stage", "1", "--access", "ldmatrix.x2", "--modes", "1,2"]) == 0
    printed = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert printed[:3] == [remark.text for remark in pasted(text, accesses="ldmatrix.x2", stage=1).scene.lead[:3]]
    assert "This is stage 1" in printed[3]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["(16,64):(64,1)"], 0, "Give --dtype"),
        (["RowMajor", "--dtype", "half"], 0, "Give --extent"),
        (["(16,64):(64,1)", "--dtype", "half", "--extent", "8x8"], 0, "--extent is ignored"),
        (["(?,64):(64,1)"], 1, "Give --values, as in shape0=…"),
        (["(16,64):(64,1)", "--dtype", "half", "--access", "ldmatrix.x5"], 1, "In --access"),
        (["(16,64):(64,1)", "--dtype", "half", "--stage", "3"], 1, "no stage 3"),
        ([TRAITS, "--pick", "SmemLayoutB"], 1, "It has: SmemLayoutC"),
    ],
)
def test_the_commands_messages_name_its_flags(arguments, status, words, capsys):
    assert main(["show", *arguments]) == status
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (LDMATRIX, ["--thread", "5"], "Destination"),
        (MMA, [], "128 threads share"),
        (BLOCKED, [], "matrix over"),
        ("(4,8):(_1@1,_1@0)", [], "The coordinate that each index gives"),
        ("composition((6,2):(8,2), (4,3):(3,1))", ["--picture", "steps"], "composition gives"),
    ],
)
def test_the_command_draws_what_is_no_layout_of_memory(text, flags, words, tmp_path):
    assert main(["show", text, *flags, "-o", str(tmp_path / "a.html")]) == 0
    assert words in (tmp_path / "a.html").read_text()
