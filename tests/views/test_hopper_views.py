"""The descriptor and box views against CuTe's layouts and NumPy, and the pipeline against what its kernels must do."""

import itertools

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.hardware import Descriptor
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
        assert labels[places].tolist() == ["{}\n{}".format(*divmod(n - 1, 44)) if n else "0" for n in box.flat]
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
    written = cn.tensor_map(np.zeros((128, 32), np.float16), (128, 32), 64).geometry.addresses(4096)

    def drawn(start):
        return scene(descriptor_on_tile(Descriptor(start, 16, 512, 64), written, slice(64, 128), slice(16, 32)))

    right, wrong = drawn(4096 + 64 * 64 + 32), drawn(4096)
    assert (right.title[:10], wrong.title[:8]) == ("128 of the", "0 of the")
    assert np.array_equal(~right.grids[0].empty, right.grids[0].marked)
    assert [each.grids[1].text("{source}", 1, 3) for each in (right, wrong)] == ["67,24", "3,8"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cn.views.descriptor("0x40"), "64 bits"),
        (lambda: cn.views.descriptor(rows=12), "multiple of 8"),
        (lambda: cn.views.descriptor(dtype="int4"), "8, 16 or 32 bits"),
        (lambda: cn.views.tma_box(np.zeros(4)), "cn.tensor_map"),
        (lambda: cn.views.tma_box(cn.tensor_map(np.zeros((2, 4, 4)), (2, 2, 2))), "size 1"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(cn.Error, match=message):
        make()
