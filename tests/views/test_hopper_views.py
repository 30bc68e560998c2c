"""The descriptor and box views against CuTe's layouts and NumPy, and the pipeline against what its kernels must do."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.emulator.profile.pipeline import MOST_EVENTS
from cutlass_nb.hardware import Descriptor
from cutlass_nb.kernels import WgmmaGemm
from cutlass_nb.views.pictures.hopper import descriptor_on_tile
from tests.views.test_rendering import assert_text_is_clear


def scene(view, **settings):
    return view.build(**view.settings(**settings))


@pytest.mark.parametrize(
    ("major", "swizzle", "tile"),
    [
        ("K", 0, "(64,(8,8)):(8,(1,512))"),
        ("K", 32, "Sw<1,3,3> o (64,(16,4)):(16,(1,1024))"),
        ("K", 64, "Sw<2,3,3> o (64,(32,2)):(32,(1,2048))"),
        ("K", 128, "Sw<3,3,3> o (64,64):(64,1)"),
        ("MN", 0, "((8,8),64):((1,512),8)"),
        ("MN", 32, "Sw<1,3,3> o ((16,4),64):((1,1024),16)"),
        ("MN", 64, "Sw<2,3,3> o ((32,2),64):((1,2048),32)"),
        ("MN", 128, "Sw<3,3,3> o (64,64):(1,64)"),
    ],
)
def test_the_steps_of_a_descriptor_walk_through_one_tile(major, swizzle, tile):
    wanted = 2 * cn.layout.parse(tile).offsets()
    for step in range(4):
        _, operand, memory = scene(cn.views.descriptor(rows=64), major=major, swizzle=swizzle, k_step=step).grids
        np.testing.assert_array_equal(operand.fields["address"], wanted[:, 16 * step : 16 * step + 16])
        held = ~memory.mask("empty")
        drawn_at = np.array(memory.y.names, int)[:, None] + 16 * np.arange(8)
        assert held.sum() == 128
        assert (wanted[memory.fields["row"], 16 * step + memory.fields["k"]] == drawn_at)[held].all()


def test_pasted_bits_are_drawn_by_field():
    drawn = scene(cn.views.descriptor(0x4000_0040_0001_0002, dtype="int8"))
    bits, operand, _ = drawn.grids
    assert bits.y.names == ["start = 2", "leading = 1", "stride = 64", "base_offset = 0", "swizzle = 1"]
    assert (63 - np.nonzero(bits.marked)[1]).tolist() == [1, 16, 38, 62]
    assert operand.shape == (16, 32)
    assert "unused" in drawn.notes[-1]
    assert "192 elements lie on top" in scene(cn.views.descriptor(Descriptor())).notes[-1]


@pytest.mark.parametrize(("swizzle", "bits"), [(0, 0), (32, 1), (64, 2), (128, 3)])
def test_a_box_is_a_slice_of_the_padded_array(swizzle, bits):
    padded, width = np.pad(1 + np.arange(11 * 44).reshape(11, 44), 32), (swizzle or 128) // 4
    for row, column, start in itertools.product((-3, 0, 10), (-4, 8, 40), (0, 384)):
        drawn = scene(cn.views.tma_box(), swizzle=swizzle, row=row, column=column, start=start)
        box, (array, shared) = padded[32 + row :, 32 + column :][:8, :width], drawn.grids
        places = cn.layout.Swizzle(bits, 2, 3)(start // 4 + np.arange(box.size)) - start // 4
        labels = np.array([shared.text(shared.label, *cell) for cell in np.ndindex(shared.shape)])
        assert labels[places].tolist() == ["{},{}".format(*divmod(n - 1, 44)) if n else "0" for n in box.flat]
        assert array.fields["byte"][array.marked].tolist() == (start + 4 * places).tolist()
        assert (f"{(box == 0).sum()} zeros" if not box.all() else "all from the array") in drawn.title


@pytest.mark.parametrize(
    ("shape", "box", "swizzle"), [((45,), (24,), 0), ((2, 4096, 4096), (1, 64, 64), 128), ((9, 24), (10, 16), 128)]
)
def test_a_users_map_is_drawn_whole(shape, box, swizzle):
    boxes = cn.tensor_map(np.empty(shape, np.float16), box, swizzle)
    assert (~scene(cn.views.tma_box(boxes)).grids[1].mask("empty")).sum() == np.prod(box)
    assert_text_is_clear(cn.plot(boxes, row=-1))


def test_hover_follows_one_element_of_the_box():
    array, shared = scene(cn.views.tma_box()).grids
    assert array.text(array.tooltip, 6, 20) == "array[6, 20] is box[1, 0]\nTMA copies it to byte 144 of shared memory"
    assert shared.text(shared.tooltip, 1, 4) == array.text(array.tooltip, 6, 20)
    assert "beyond the array" in array.text(array.tooltip, 12, 20)
    assert np.sum(array.fields["element"] == array.fields["element"][0, 0]) == 1


def test_a_descriptor_is_drawn_on_the_tile_that_it_reads():
    written = cn.tensor_map(np.zeros((128, 32), np.float16), (128, 32), 64).boxing.addresses(4096)

    def drawn(start):
        return scene(descriptor_on_tile(Descriptor(start, 16, 512, 64), written, slice(64, 128), slice(16, 32)))

    right, wrong = drawn(4096 + 64 * 64 + 32), drawn(4096)
    assert (right.title[:10], wrong.title[:8]) == ("128 of the", "0 of the")
    assert np.array_equal(~right.grids[0].empty, right.grids[0].marked)
    assert [each.grids[1].text("{source}", 1, 3) for each in (right, wrong)] == ["67,24", "3,8"]


def gemm_profile(trace=0, **options):
    a, kernel = np.ones((256, 7 * 64), np.float16), WgmmaGemm(threadblock=(64, 64, 64), stages=3, **options)
    return cn.plan(a, a[:64].T, kernel=kernel, backend="emulator").profile(trace=trace)


@pytest.mark.parametrize(
    ("options", "filling"),
    [({"trace": 3}, "copy in"), ({"cluster": (1, 1), "tma": False, "specialised": False}, "store")],
)
def test_each_stage_is_filled_announced_and_read_in_turn(options, filling):
    profile = gemm_profile(**options)
    stages = sorted({each.barrier for each in profile.events if each.kind == "wgmma"})
    for barrier, laps in zip(stages, (3, 2, 2), strict=True):
        kinds = [kind for kind, _ in itertools.groupby(each.kind for each in profile.events if each.barrier == barrier)]
        assert kinds == [filling, "phase", "wgmma", "wgmma done"] * laps
        empty = [each.phase for each in profile.events if each.barrier == barrier + 3 * 8]
        assert empty == list(range(laps))
    assert profile.events[-1].kind == "copy out"
    drawn = scene(cn.views.pipeline(profile))
    assert drawn.title.startswith("7 fillings of 3 stages")
    assert "emulator's order" in drawn.title
    assert drawn.grids[0].fields["number"].max(axis=1).tolist() == [2, 1, 1]


RELAY = """
#include <cuda/barrier>
__global__ void relay(int* out, int laps) {
  __shared__ int slot[32];
  #pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> full, empty;
  if (threadIdx.x == 0) init(&full, 64), init(&empty, 64);
  __syncthreads();
  for (int lap = 0; lap < laps; ++lap) {
    if (threadIdx.x < 32) slot[threadIdx.x] = lap;
    full.arrive_and_wait();
    if (threadIdx.x >= 32) out[threadIdx.x] = slot[threadIdx.x - 32];
    empty.arrive_and_wait();
  }
}"""


def relay(laps):
    return cn.Kernel(RELAY, "relay", backend="emulator").profile(1, 64, (np.zeros(64, np.int32), laps))


def test_a_kernel_without_tma_has_a_pipeline_too():
    profile = relay(20)
    assert [each.kind for each in profile.events] == ["store", "phase", "load", "phase"] * 20
    assert {(each.kind, each.warps, each.line) for each in profile.events if each.kind == "load"} == {
        ("load", (1,), 12)
    }
    last = scene(cn.views.pipeline(profile), step=9)
    assert last.title.startswith("20 fillings of 1 stage, with up to 1 in use")
    assert (last.steps, last.grids[0].x.start + last.grids[0].shape[1]) == (2, 80)
    assert last.grids[2].y.names[0].strip() == "warp 0"

    only_phases = replace(profile, events=tuple(each for each in profile.events if each.kind == "phase"))
    assert scene(cn.views.pipeline(only_phases)).title.startswith("40 events")


def test_the_record_is_bounded(monkeypatch):
    profile = relay(1)
    assert (
        "first 4,096"
        in scene(cn.views.pipeline(replace(profile, events=profile.events * (MOST_EVENTS // 4)))).notes[-1]
    )
    monkeypatch.setattr("cutlass_nb.emulator.profile.pipeline.MOST_EVENTS", 10)
    assert len(relay(5).events) == 10


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cn.views.descriptor("0x40"), "64 bits"),
        (lambda: cn.views.descriptor(rows=12), "multiple of 8"),
        (lambda: cn.views.descriptor(dtype="int4"), "8, 16 or 32 bits"),
        (lambda: cn.views.tma_box(np.zeros(4)), "cn.tensor_map"),
        (lambda: cn.views.tma_box(cn.tensor_map(np.zeros((2, 4, 4)), (2, 2, 2))), "size 1"),
        (lambda: cn.views.pipeline("wgmma"), "profile"),
        (lambda: cn.views.pipeline(relay(0)), "no pipeline"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(cn.Error, match=message):
        make()
