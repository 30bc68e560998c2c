import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.analysis import Column, Ldmatrix, Row, Stmatrix, Threads, conflicts
from cutlass_nb.layout import ColumnMajor, ComposedLayout, CuteLayout, PitchLinear, RowMajor, Swizzle
from cutlass_nb.tiling import PitchLinearStripminedThreadMap as Stripmined

LANES = np.arange(32)


@pytest.mark.parametrize(("columns", "ways", "swizzle"), [(16, 2, (1, 3, 3)), (64, 8, (3, 3, 3))])
def test_ldmatrix_of_a_row_major_tile(columns, ways, swizzle):
    plain = RowMajor(extent=(16, columns))
    found = conflicts(plain, "ldmatrix.x4", "float16")
    assert (found.ways, found.wavefronts, found.ideal) == (ways, ways * columns // 4, columns // 4)
    assert found.collisions[0] == (0, tuple(range(0, 8, 8 // ways)), ways)
    assert conflicts(ComposedLayout(Swizzle(*swizzle), 0, plain), Ldmatrix(), 16).ways == 1


@pytest.mark.parametrize(("index", "wavefronts"), [(LANES, 4), (LANES // 2, 2), (LANES % 8, 4)])
def test_float4_loads(index, wavefronts):
    found = conflicts((32, 4), Threads(np.stack([index, 0 * index], axis=-1), width=16), "float32")
    assert found.wavefronts == found.ideal == found.wavefront_of_lane.max() + 1 == wavefronts


@pytest.mark.parametrize(
    "layout",
    [RowMajor(extent=(24, 64)), ColumnMajor(extent=(64, 24)), PitchLinear(extent=(64, 24)), CuteLayout((64, 24))],
)
@pytest.mark.parametrize(
    "access",
    [Row(), Column(8), Row(16, "store"), Ldmatrix(1), Stmatrix(2, True), Ldmatrix(), Stripmined((32, 16), 48, 8)],
)
def test_an_access_touches_every_byte_once(layout, access):
    found = conflicts(layout, access, "half")
    active = found.addresses >= 0
    assert sorted(found.addresses[active]) == list(range(0, 2 * layout.size, found.width))
    assert (2 * layout(*found.coordinates[active].T) == found.addresses[active]).all()
    assert (found.wavefront_of_lane.max(axis=1) + 1 == cn.wavefronts(found.addresses, found.width, found.op)).all()


def test_rows_and_columns():
    layouts = [RowMajor(extent=(32, 32)), ColumnMajor(extent=(32, 32)), PitchLinear(extent=(32, 32))]
    assert [[conflicts(each, way, 32).ways for way in ("row", "column")] for each in layouts] == [
        [1, 32],
        [32, 1],
        [1, 32],
    ]
    assert repr(conflicts((32, 32), "column", "float32")).splitlines() == [
        "column.load on RowMajor, 32×32 of 32 bits: 32-way bank conflict, 1,024 wavefronts (ideal 32)",
        "  in request 0 of 32:",
        "    lanes 0-31 collide in bank 0",
        "  in global memory: 1,024 sectors (ideal 128)",
    ]


@pytest.mark.parametrize(
    "layout",
    [
        cn.layout.RowMajorTensorOpMultiplicandCrosswise(16, 64, extent=(32, 64)),
        cn.layout.ColumnMajorTensorOpMultiplicandCrosswise(8, 64, extent=(64, 32)),
        "cutlass::layout::RowMajorTensorOpMultiplicandCrosswise<4, 128>",
    ],
)
def test_cutlasss_own_layouts_are_free_of_conflicts(layout):
    assert conflicts(layout, "ldmatrix.sync.aligned.m8n8.x4.shared.b16").ways == 1


@pytest.mark.parametrize(
    ("dtype", "bits"), [("e4m3", 8), ("tfloat32_t", 32), ("int4", 4), (np.int8(1), 1), (np.half, 16)]
)
def test_spellings_of_a_dtype(dtype, bits):
    assert conflicts([8, 128], "row.16B", dtype).addresses.max() == 128 * bits - 16


def test_spellings_of_a_tile():
    assert conflicts("GMMA::Layout_K_SW128_Atom<Element>", "ldmatrix.x1", "half").ways == 1
    assert conflicts(cn.layout.PitchLinearShape(16, 64), "ldmatrix.x4", "half").ways == 2


def test_a_conflict_mentions_the_reading_on_bytes():
    assert "smem_ptr[16b]" in repr(conflicts("S<3,4,3> o 0 o (64,64):(64,1)", "ldmatrix.x4", "half"))


def test_counts_equal_an_emulated_kernels():
    source = """__global__ void k(const float2* x, float2* out) {
      __shared__ float2 tile[32][20];
      const int t = threadIdx.x;
      tile[t / 16][t % 16] = x[t];
      __syncthreads();
      out[t % 32 * 16 + t / 32] = tile[t % 32][t / 32];
    }"""
    arrays = np.zeros((2, 1024), np.float32)
    profile = cn.Kernel(source, "k", backend="emulator").profile(1, 512, tuple(arrays))
    shared = [conflicts(RowMajor(extent=(32, 32), stride=40), each, 32) for each in (Row(8, "store"), Column(8))]
    assert profile.shared_wavefronts == sum(each.wavefronts for each in shared) > sum(each.ideal for each in shared)
    assert profile.global_sectors == sum(conflicts((32, 32), each, 32).sectors for each in (Row(8), Column(8)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: conflicts(RowMajor(extent=(8, 64), stride=68), "ldmatrix.x4", 16), r"misaligns the one at \(1, 0\)"),
        (lambda: conflicts(ComposedLayout(Swizzle(3, 1, 5), 0, RowMajor(extent=(8, 64))), Row(16), 16), "splits"),
        (lambda: conflicts((8, 12), Row(16), 16), "do not divide"),
        (lambda: conflicts((4, 64), "ldmatrix.x1", 16), "8 rows at a time"),
        (lambda: conflicts((8, 8), "row"), "Pass a dtype"),
        (lambda: conflicts((8, 8), "row", 24), "24"),
        (lambda: conflicts((8, 8), Row(2), 32), "less than one"),
        (lambda: conflicts((8, 8), "diagonal", 32), "not an access"),
        (lambda: conflicts(CuteLayout(64), "row", 32), "two axes"),
        (lambda: conflicts(cn.layout.gmma_atom("K", 128, 16), "row", 32), "16-bit elements"),
        (lambda: conflicts((2**20, 2**20), "row", 32), "Give a tile of"),
        (lambda: conflicts((8, 8), Threads([[0, 8]]), 32), "outside the extent"),
        (lambda: conflicts((8, 8), Threads([[-1, -1]]), 32), "is idle"),
        (lambda: conflicts((128, 64), Stripmined((128, 64), 128, 8), 16), "contiguous axis first"),
        (lambda: conflicts((8, 64), Stripmined((64, 8), 32, 8), 32), "moves 32 bytes"),
        (lambda: Threads(LANES), "shaped"),
        (lambda: Threads([[0, 0]], "fetch"), "Unknown op"),
        (lambda: conflicts((8, 8), "row", "float4"), "is a vector"),
        (lambda: Row(128), "in bytes"),
        (lambda: Ldmatrix(3), "1, 2 or 4"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(cn.Error, match=message):
        call()


def test_one_wavefront_and_one_sector_are_singular():
    report = repr(conflicts((1, 8), "row", "float32"))
    assert "1 wavefront (ideal 1)" in report
    assert "1 sector (ideal 1)" in report
