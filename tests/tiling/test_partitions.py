import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.tiling import CopyAtom, MmaAtom, ThreadValueMap, TiledCopy, make_tiled_copy, make_tiled_mma

MMA = make_tiled_mma("SM80_16x8x16_F32F16F16F32_TN", (2, 2), (32, 32, 16))
WIDE = CopyAtom.of("universal", "half", 128)


@pytest.mark.reference("partitions")
def test_partitions_equal_cutes_whether_read_from_source_or_from_the_print(case):
    tile, extent = (
        cn.parse(case["tile"]),
        cn.layout.CuteLayout(cn.parse(case["shape"] + ":" + case["shape"]).shape).extent,
    )
    for tiled in map(cn.parse, (case["source"], case["print"])):
        for thread, offsets in case["offsets"].items():
            part = getattr(tiled, f"partition_{case['side']}")(tile, int(thread))
            assert part.extent == extent
            assert part.offsets().ravel("F").tolist() == offsets


@pytest.mark.reference("partitions", retiled=...)
def test_fragments_and_retiling_equal_cutes(case):
    registers = cn.parse(case["mma"]).partition_fragment(case["operand"], case["tile"])
    assert registers.equals(case["registers"])
    assert cn.parse(case["source"]).retile_D(registers).equals(case["retiled"])


@pytest.mark.reference("mma_fragments")
def test_mma_atoms_equal_cutes(case):
    atom = MmaAtom.of(case["atom"])
    assert atom.thread_layout(np.arange(atom.thread_layout.size)).tolist() == case["threads"]
    for operand in "ABC":
        if case[f"{operand}_layout"] and not (operand == "A" and "_SS" in case["atom"]):
            assert atom.layout(operand).equals(case[f"{operand}_layout"])


@pytest.mark.parametrize("instruction", ["ldmatrix.x4", "ldmatrix.x2.trans", "stmatrix.x1", "stmatrix.x4.trans"])
def test_the_maps_are_all_threads_partitions(instruction):
    copy = TiledCopy.matching(CopyAtom.of(instruction, "half"), MMA, "C_atom")
    for side, partition in ((copy.source, copy.partition_S), (copy.destination, copy.partition_D)):
        identity = cn.layout.CuteLayout(side.extent)
        for thread in (0, 21, 127):
            assert np.array_equal(
                identity(*side.coordinates[thread].T), partition(identity, thread).offsets().ravel("F")
            )


def test_a_coordinate_tensor_can_be_partitioned():
    part = MMA.partition_C(cn.parse("(32,32):(_1@0,_1@1)"), 77)
    assert [list(part(value)) for value in range(8)] == MMA.c.coordinates[77].tolist()


def test_a_partition_of_a_ragged_tile_says_that_it_overhangs():
    copy = make_tiled_copy("Copy_Atom<UniversalCopy<uint128_t>, half_t>", "(16,8):(8,1)", (1, 8))
    for partition in (copy.partition_S, MMA.partition_A):
        assert "overhang" in partition("(20,64):(64,1)", 9).warnings[0]
        assert partition("(32,64):(64,1)", 9).warnings == ()


def test_a_shape_is_enough_for_a_fragment():
    assert str(MMA.partition_fragment("C", (64, 64))) == "((2,2),2,4):((1,2),4,8)"


def test_a_map_is_repeated_over_a_ragged_tile():
    once = ThreadValueMap.from_layout(cn.layout.CuteLayout((4, 2)), (4, 2))
    covered = once.repeated((6, 4))
    assert sorted(map(tuple, covered.coordinates[covered.inside].tolist())) == list(np.ndindex(6, 4))
    assert covered.coordinates[3].tolist() == [[3, 0], [3, 1], [-1, -1], [-1, -1], [3, 2], [3, 3], [-1, -1], [-1, -1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_tiled_copy(WIDE, (16, 8), (1, 4)), "takes 8 values a thread"),
        (lambda: make_tiled_copy(CopyAtom.of("ldmatrix.x1", 16), 16, 2), "takes 32 threads"),
        (lambda: make_tiled_copy(WIDE, "(16,8):(4,1)", (1, 8)), "each once"),
        (lambda: make_tiled_copy("8:1", 32), "starts from a copy atom"),
        (lambda: MMA.partition_A((32, 64), 0), "extent and strides"),
        (lambda: MMA.partition_A("layout::RowMajor", 0), "extent and strides"),
        (lambda: make_tiled_copy(WIDE, (16, 8), (1, 8)).partition_S("(16,64):(64,1)", 128), "no thread 128"),
        (lambda: make_tiled_copy(WIDE, (16, 8), (1, 8)).partition_S("1024:1", 0), "at least 2 modes"),
        (lambda: CopyAtom.of("ldmatrix.x4.trans", "tf32"), "16-bit items only"),
        (lambda: CopyAtom.of("ldmatrix.x4", "double"), "cut each 64-bit"),
        (lambda: CopyAtom.of("cp.async", "half"), "32, 64 or 128"),
        (lambda: CopyAtom.of("universal", "float", 16), "whole number"),
        (lambda: TiledCopy.matching(WIDE, MMA, "S"), "of a copy"),
        (lambda: make_tiled_mma("SM80_16x8x32_F32F16F16F32_TN"), "has no m16n8k32"),
        (lambda: make_tiled_mma("UniversalFMA", (2, 2, 2, 2)), "three modes"),
        (lambda: make_tiled_mma("UniversalFMA", "(4,4):(1,0)"), "a thread of its own"),
        (lambda: make_tiled_mma("SM90_64x8x16_F32F16F16_SS").partition_fragment("B", "(8,16):(16,1)"), "descriptors"),
        (lambda: make_tiled_copy(WIDE, (2**20, 2**20), (1, 8)).source, "at most"),
        (lambda: ThreadValueMap([[0, 1]], (2,)), "thread, value, axis"),
        (lambda: ThreadValueMap([[[0], [1], [3]]], (4,)).layout, "unevenly"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(cn.Error, match=message):
        call()


@pytest.mark.parametrize("name", ["SM80_16x8x16_F32F16F16F32_TN", "SM90_64x64x16_F32F16F16_RS"])
def test_an_instruction_from_hardware_makes_the_same_tiled_mma_as_its_name(name):
    tiled = make_tiled_mma(cn.hardware.mma(name))
    assert "mma" in str(tiled)
    assert [tiled.layout(each) for each in "ABC"] == [make_tiled_mma(name).layout(each) for each in "ABC"]


def test_atoms_and_layouts_may_be_given_as_text():
    assert make_tiled_mma("UniversalFMA<float, float, float>", (16, 16)).shape == (16, 16, 1)
    tiled = make_tiled_mma("SM80_16x8x16_F32F16F16F32_TN", (2, 2))
    text, atom = "Copy_Atom<SM75_U32x4_LDSM_N, half_t>", CopyAtom.of("ldmatrix.x4", "half")
    assert TiledCopy.of(text) == TiledCopy.of(atom)
    assert TiledCopy.matching(text, tiled, "A") == TiledCopy.matching(atom, tiled, "A")
    assert tiled.fragment_like("C", "((2,2),2,4):((1,512),2048,16)") == tiled.partition_fragment("C", [64, 64])
    assert ThreadValueMap.from_layout("(4,2):(1,4)", (4, 2)).coordinates[1].tolist() == [[1, 0], [1, 1]]
    with pytest.raises(cn.Error, match="starts from a copy atom"):
        TiledCopy.of(tiled)


def test_text_serves_for_each_part_of_a_tiled_mma_or_copy():
    name, atom = "SM80_16x8x16_F32F16F16F32_TN", "Copy_Atom<SM75_U32x4_LDSM_N, half_t>"
    assert cn.tiling.TiledMMA(name, "(32,2,2,1):(1,32,64,0)", "(32,32,16)") == MMA
    assert make_tiled_mma(name, "Layout<Shape<_2,_2>>{}", "Tile<_32,_32,_16>{}") == MMA
    source = f"make_tiled_mma({name}{{}}, Layout<Shape<_2,_2>>{{}}, Tile<_32,_32,_16>{{}})"
    assert TiledCopy.matching(atom, source, "B") == TiledCopy.matching(atom, MMA, "B")
    assert TiledCopy(atom, "(32,8):(8,1)", "Shape<_16,_16>").extent == (16, 16)
    with pytest.raises(cn.Error):
        cn.tiling.TiledMMA("text", "text")
