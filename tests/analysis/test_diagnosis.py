import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.analysis import Threads, assert_conflict_free, conflicts, diagnose, solve
from cutlass_nb.layout import Swizzle
from cutlass_nb.tiling import CopyAtom, TiledCopy, make_tiled_copy, make_tiled_mma

OPERAND = ["row.store.16B", "ldmatrix.x4"]
MMA = make_tiled_mma("SM80_16x8x16_F32F16F16F32_TN", (2, 2), (32, 32, 16))


@pytest.mark.parametrize(
    ("layout", "modes", "stages"),
    [
        ("(_128,_64,_3):(_64,_1,_8192)", "0, 1", 3),
        ("(_3,_128,_64):(_8192,_64,_1)", "1, 2", 3),
        ("(64,2,128):(1,8192,64)", "0, 2", 2),
        ("(128,64,3):(192,1,64)", "0, 1", 3),
        ("(2,1,64,64,3):(12288,0,64,1,4096)", "2, 3", 6),
        ("(128,8,8):(64,1,8)", "0, 1+2", 1),
        ("(32,8,2,8):(1,64,32,512)", "0+2, 1", 8),
        ("((128,64),3):((64,1),8192)", "0.0, 0.1", 3),
        ("(4,(64,64)):(4096,(64,1))", "1.0, 1.1", 4),
        ("((_128,_16),_1,_4):((_64,_1),_0,_16)", "0.0, 0.1+2", 1),
        ("((64,16),2,4,(1,3)):((64,1),4096,16,(0,8192))", "0.0+1, 0.1+2", 3),
        ("((64,16),1,4,3):((1,64),0,1024,4096)", "0.0, 0.1+2", 3),
        ("((128,16),4,3):((64,1),16,8192)", "0.0, 0.1+1", 3),
        ("((8,16),(64,1),(1,3)):((64,512),(1,0),(0,8192))", "0, 1", 3),
        ("((64,2),(8,8),(1,3)):((1,512),(64,1024),(0,8192))", "0, 1", 3),
    ],
)
def test_the_tile_is_found_among_the_modes_and_the_fix_keeps_them_all(layout, modes, stages):
    found = diagnose(layout, dtype="half")
    assert (found.tile.modes, found.tile.stages, found.worst.ways) == (modes, stages, 8)
    assert found.fix.layout.shape == cn.parse(layout).shape
    assert sorted(found.fix.layout.offsets().flat) == sorted(cn.parse(layout).offsets().flat)
    assert diagnose(found.fix.cpp, dtype="half").ok


@pytest.mark.parametrize(
    "layout",
    [
        "Sw<3,4,3> o smem_ptr[16b](unset) o ((_128,_16),_1,_4):((_64,_1),_0,_16)",
        "Sw<3,3,3> o (_3,_128,_64):(_8192,_64,_1)",
        "Sw<2,5,2> o smem_ptr[32b](unset) o (((_32,_4),(_4,_2)),_1,_4):(((_1,_128),(_32,_512)),_0,_1024)",
        "smem_ptr[32b](0x400) o Sw<2,3,2> o _0 o ((_32,_4),(_8,_4)):((_1,_256),(_32,_1024))",
        "tile_to_shape(composition(Swizzle<2,3,3>{}, Layout<Shape<_8,_32>, Stride<_32,_1>>{}), Shape<_64,Int<96>>{})",
        *(
            f"tile_to_shape(GMMA::Layout_{major}_{mode}_Atom<{element}>{{}}, Shape<_128,_128,_2>{{}})"
            for major in ("K", "MN")
            for mode, element in [("INTER", "half_t"), ("SW32", "float"), ("SW64", "int8_t"), ("SW128", "float")]
        ),
    ],
)
def test_layouts_that_real_kernels_use_raise_no_false_alarm(layout):
    found = diagnose(layout, dtype=cn.parse(layout).element_bits or 16)
    assert (found.ok, found.fix) == (True, None)


@pytest.mark.parametrize(
    ("printed", "kind"),
    [
        ("smem_ptr[16b](0x250) o ((_8,_1),_4,_1):((_1,_0),_1024,_0)", "one thread's"),
        ("smem_ptr[16b](0x160) o ((_8,_1),_2,_4):((_1,_0),-16,_512)", "one thread's"),
        ("smem_ptr[32b](0x8) o (_1,_8,_8):(_0,_16,_129)", "one thread's"),
        ("Sw<3,4,3>_smem_ptr[16b](0x400) o ((_512,_16),(_1,_3)):((_1,_512),(_0,_8192))", "for TMA"),
        ("Sw<3,4,3>_smem_ptr[16b](0x400) o ((_8192,_1)):((_1,_0))", "for TMA"),
    ],
)
def test_a_printed_partition_is_not_judged_as_a_tile(printed, kind):
    with pytest.raises(cn.Error, match=kind):
        diagnose(printed)


def test_a_sparse_tile_is_judged_once_its_modes_are_given():
    assert diagnose("(8,8,2):(1024,1,8192)", "ldmatrix.x1", 16, modes=(0, 1)).worst.ways == 8


def test_the_verdict_says_if_a_conflict_depends_on_the_swizzles_unit():
    assert "none if the swizzle acts on bytes" in diagnose("S<3,4,3> o 0 o (8,64):(64,1)", dtype=16).verdict
    assert "none if" not in diagnose("S<1,4,3> o 0 o (8,64):(64,1)", dtype=16).verdict


def test_a_fix_that_tma_cannot_follow_comes_with_a_warning():
    tile = "tile_to_shape(GMMA::Layout_K_SW128_Atom<float>{}, Shape<_32,_32>{})"
    assert "TMA and wgmma cannot" in diagnose(tile, MMA.c).notes[-1]
    assert diagnose("Sw<1,4,3> o smem_ptr[16b](unset) o (8,64):(64,1)").notes == ()


def test_modes_and_a_stage_can_be_chosen():
    layout = cn.parse("(8,64,16):(64,1,520)")
    assert list(diagnose(layout, dtype=16).tile.choices) == ["0, 1", "0, 2", "1, 2"]
    for modes in [(2, 1), "2,1", " (2, 1) ", "2 1"]:
        cost = conflicts(layout, "ldmatrix.x4", 16, modes=modes, stage=5)
        assert (cost.layout.extent, cost.ways, cost.addresses[0, 1]) == ((16, 64), 1, 2 * layout(5, 0, 1))
        assert cost.layout(1, 0) == layout(5, 0, 1)


@pytest.mark.parametrize(
    ("columns", "pitch", "swizzle"),
    [(32, 40, (2, 3, 3)), (64, 65, (3, 3, 3)), (64, 68, (3, 3, 3)), (32, 34, (2, 3, 3))],
)
def test_padding_is_removed(columns, pitch, swizzle):
    found = diagnose(f"(128,{columns},2):({pitch},1,{128 * pitch})", dtype="half")
    assert (found.ok, bool(found.faults)) == (False, pitch % 8 > 0)
    assert (found.fix.swizzle, found.fix.padding) == (Swizzle(*swizzle), columns - pitch)
    assert found.fix.layout.inner == cn.parse(f"(128,{columns},2):({columns},1,{128 * columns})")


def test_added_padding_moves_the_stages_apart():
    fix = solve("(2,32,32):(1024,32,1)", ["row", "column"], 32, method="padding")
    assert fix.layout == cn.parse("(2,32,32):(1056,33,1)")


def test_a_fault_in_a_later_stage_is_found():
    layout = "Sw<3,3,3> o (8,64,2):(64,1,516)"
    assert diagnose(layout, OPERAND, 16, stage=0).ok
    found = diagnose(layout, OPERAND, 16)
    assert (found.ok, found.tile.stage, found.fix.solved) == (False, 1, True)
    with pytest.raises(cn.Error, match="aligned vectors"):
        assert_conflict_free(layout, OPERAND, 16)


def test_a_swizzle_is_named_with_its_unit():
    on_elements, on_bytes = "Swizzle<3,3,3> on 16-bit elements", "Swizzle<3,4,3> on bytes"
    assert solve("(8,64):(64,1)", OPERAND, 16).change == f"{on_elements} ({on_bytes})"
    fix = solve("Sw<1,4,3> o smem_ptr[16b](unset) o (8,64):(64,1)", OPERAND)
    assert repr(fix).startswith(f"Conflict-free with {on_bytes} ({on_elements})")
    assert "Swizzle<3, 4, 3>, smem_ptr_flag_bits<16>" in fix.cpp


@pytest.mark.parametrize("op", ["ldmatrix.x4.trans", "stmatrix.x1.trans"])
@pytest.mark.parametrize("dtype", ["tf32", "int8", "int4", "double"])
def test_only_16_bit_elements_can_be_transposed(op, dtype):
    for access in (op, Threads([[row, 0] for row in range(32)], op)):
        for function in (conflicts, solve, diagnose):
            with pytest.raises(cn.Error, match="16-bit items only"):
                function((32, 128), access, dtype)


def test_no_swizzle_makes_a_tiled_copy_transpose_bytes():
    mma = make_tiled_mma("SM80_16x8x32_S32S8S8S32_TN")
    found = diagnose("(128,32):(1,128)", TiledCopy.matching(CopyAtom.of("ldmatrix.x4.trans", "int8"), mma, "A"))
    assert "16-bit items only" in found.verdict
    assert found.fix is None


@pytest.mark.parametrize(
    ("pointer", "place"),
    [
        ("tmem_[32b](0x0000.0000)", "tensor memory"),
        ("gmem_ptr[32b](0x7f00)", "global"),
        ("rmem_ptr[32b](0x0)", "regis"),
    ],
)
def test_only_shared_memory_has_banks(pointer, place):
    for function in (lambda *arguments: conflicts(*arguments).ways, solve, diagnose, assert_conflict_free):
        with pytest.raises(cn.Error, match=place):
            function(f"{pointer} o (32,32):(32,1)", "column")


def test_global_memory_has_sectors():
    cost = conflicts("gmem_ptr[32b](0x7f00) o (32,32):(32,1)", "column")
    assert (cost.sectors, cost.ideal_sectors, "bank" in repr(cost)) == (1024, 128, False)


def test_a_tiled_copy_is_priced_on_its_side_in_shared_memory():
    tile = "(64,64):(64,1)"
    fill = make_tiled_copy(CopyAtom.of("cp.async", "half", 128), "(32,4):(4,1)", (1, 8))
    load = TiledCopy.matching(CopyAtom.of("ldmatrix.x4", "half"), MMA, "A")
    drain = TiledCopy.matching(CopyAtom.of("stmatrix.x4", "half"), MMA, "C")
    costs = [conflicts(tile, copy) for copy in (fill, load, drain)]
    assert [(cost.op, cost.ways) for cost in costs] == [("store", 2), ("ldmatrix.x4", 8), ("stmatrix.x4", 8)]
    for cost, partition in zip(costs, (fill.partition_D, load.partition_S, drain.partition_D), strict=True):
        for thread in (3, 77):
            by_warp = cost.addresses.reshape(-1, 4, 32)[:, thread // 32, thread % 32]
            assert by_warp.tolist() == (2 * partition(tile, thread).offsets().ravel("F")[::8]).tolist()
    assert solve(tile, [load, drain]).solved


def test_vectors_are_as_wide_as_the_layout_allows():
    copy = make_tiled_copy(CopyAtom.of("auto", "half"), "(8,4):(4,1)", (2, 8))
    assert [conflicts(f"(16,32):({pitch},1)", copy).width for pitch in (32, 36, 34, 33)] == [16, 8, 4, 2]
    assert conflicts("(16,32):(32,1)", Threads(copy, width=4)).width == 4
    assert [conflicts(tile, MMA.c, "float").width for tile in ("(32,32):(32,1)", "(32,32):(1,32)")] == [8, 4]


def test_a_thread_value_layout_is_an_access():
    tv, tile = "((4,8),(2,2)):((32,1),(16,8))", "(16,64):(64,1)"
    assert conflicts("(16,8):(8,1)", tv, 16).wavefronts == 2
    for access in (f"((16,8), {tv})", ((16, 8), cn.parse(tv)), make_tiled_mma("SM80_16x8x8_F16F16F16F16_TN")):
        assert diagnose(tile, access, 16).worst.ways == 8


def test_accesses_can_be_typed_as_one_string():
    copy = "make_tiled_copy(Copy_Atom<UniversalCopy<uint128_t>, T>{}, Layout<Shape<_32,_1>>{}, Layout<Shape<_1,_8>>{})"
    found = diagnose((32, 64), f"Row.Store.16B ldmatrix.x2, {copy}, column", "half")
    assert [(cost.op, cost.ways) for cost in found.conflicts] == [
        ("store", 1),
        ("ldmatrix.x2", 8),
        ("load", 8),
        ("load", 32),
    ]
    assert len(diagnose((32, 64), '["row", "column"]', "half").conflicts) == 2


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("layout::RowMajor", None, 16), {}, "no extent"),
        ((cn.layout.ColumnMajor(), "row", 16), {}, "no extent"),
        (((8, 64), "ldmatrix.x5", 16), {}, r"ldmatrix.x5 is not an access.*\.x1, \.x2 or \.x4"),
        (((8, 64), "row, stmatrix.x16", 16), {}, "x16 is not an access"),
        (((8, 64), "ldmatrix.x4.x2", 16), {}, "not an access"),
        (((8, 64), "Swizzle<3,3,3>", 16), {}, "not an access"),
        (((8, 64), "(32,4):(4,1)", 16), {}, "give that tile's extent"),
        (((8, 64), MMA, 16), {}, "larger than the tile"),
        (((32, 8), make_tiled_copy(CopyAtom.of("universal", 32), 32), 16), {}, "moves 32-bit elements"),
        (("(8,64,2):(64,1,512)", None, 16), {"stage": 2}, "no stage 2"),
        (("(8,64,2):(64,1,512)", None, 16), {"modes": (0, 3)}, "no mode 3"),
        (("(8,64,2):(64,1,512)", None, 16), {"modes": "1, 1"}, "twice"),
        (("(8,64,2):(64,1,512)", None, 16), {"modes": "rows"}, "does not name"),
        (((1024, 1024), None, 16), {}, "more than any GPU"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises(cn.Error, match=message):
        diagnose(*arguments, **options)


def test_says_so_if_nothing_helps():
    found = diagnose((32, 32), np.stack([np.arange(32), 0 * np.arange(32)], -1), 32)
    assert found.fix.solved
    found = diagnose("(8,8):(16,2)", "row.16B", 16)
    assert (found.fix, found.worst) == (None, None)
    assert "narrower" in found.notes[-1]


@pytest.mark.parametrize(
    "text",
    ["gl.SwizzledSharedLayout(1, 1, 1, [1, 0])", "#ttg.swizzled_shared<{vec=1, perPhase=1, maxPhase=1, order=[1, 0]}>"],
)
@pytest.mark.parametrize("judge", [assert_conflict_free, conflicts, diagnose, solve])
def test_a_triton_layout_without_a_shape_gets_no_verdict(judge, text):
    with pytest.raises(cn.Error, match="has no extent"):
        judge(text, "ldmatrix.x4", "half")


def test_a_copy_atom_supplies_the_element():
    assert conflicts("(64,64):(64,1)", "Copy_Atom<SM75_U32x4_LDSM_N, int8_t>").ways == 4


def test_a_dtype_that_contradicts_the_text_is_noted():
    assert "have 32 bits, but dtype says 16" in diagnose("__shared__ float t[32][33];", "column", "half").notes[0]
    assert not diagnose("__shared__ float t[32][33];", "column", "float").notes


def test_threads_takes_the_text_of_a_copy():
    copy = "make_tiled_copy(Copy_Atom<UniversalCopy<float>, float>{}, Layout<Shape<_32,_1>>{}, Layout<Shape<_1,_1>>{})"
    cost = conflicts("(32,32):(32,1)", Threads(copy, "store"))
    assert (cost.op, cost.ways) == ("store", 32)
