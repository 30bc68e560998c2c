import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.hardware import Descriptor


def test_the_fields_are_where_the_ptx_manual_puts_them():
    descriptor = Descriptor(start=0x12340, leading=0x10, stride=0x400, swizzle=128, base_offset=5)
    assert descriptor.encode() == 0x400A_0040_0001_1234
    assert Descriptor.decode(np.uint64(0x400A_0040_C001_1234)) == descriptor
    assert [Descriptor.decode(mode << 62).swizzle for mode in range(4)] == [0, 128, 64, 32]


# The canonical layouts of 16-bit operands, in elements, for a leading offset of 4,096 bytes and a stride of 1,024.
@pytest.mark.parametrize(
    ("swizzle", "k_major", "layout"),
    [
        (0, True, "((8,8),(8,2)):((8,512),(1,2048))"),
        (32, True, "Sw<1,3,3> o ((8,8),16):((16,512),1)"),
        (64, True, "Sw<2,3,3> o ((8,8),16):((32,512),1)"),
        (128, True, "Sw<3,3,3> o ((8,8),16):((64,512),1)"),
        (0, False, "((8,8),(8,2)):((1,512),(8,2048))"),
        (32, False, "Sw<1,3,3> o ((16,4),(8,2)):((1,2048),(16,512))"),
        (64, False, "Sw<2,3,3> o ((32,2),(8,2)):((1,2048),(32,512))"),
        (128, False, "Sw<3,3,3> o (64,(8,2)):(1,(64,512))"),
    ],
)
def test_addresses_are_those_of_the_canonical_layouts(swizzle, k_major, layout):
    addresses = Descriptor(0, 4096, 1024, swizzle).addresses(k_major=k_major)
    np.testing.assert_array_equal(addresses, 2 * cn.layout.parse(layout)(*np.indices((64, 16))))


@pytest.mark.parametrize("swizzle", [32, 64, 128])
def test_wgmma_finds_what_tma_wrote(swizzle):
    written = cn.tensor_map(np.zeros((64, 128), np.int8), (64, swizzle), swizzle).geometry.addresses(2048)
    assert sorted(written.ravel()) == list(range(2048, 2048 + 64 * swizzle))
    for k in range(0, swizzle, 32):
        read = Descriptor(2048 + k, 0, 8 * swizzle, swizzle).addresses(itemsize=1)
        np.testing.assert_array_equal(read, written[:, k : k + 32])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Descriptor(start=8), "start must be a multiple of 16"),
        (lambda: Descriptor(stride=2**18), "below 262,144"),
        (lambda: Descriptor(leading=16.0), "leading"),
        (lambda: Descriptor(swizzle=16), "0, 32, 64 or 128"),
        (lambda: Descriptor(base_offset=8), "0 to 7"),
        (lambda: Descriptor.decode(-1), "64 bits"),
        (lambda: Descriptor().addresses(rows=12), "multiple of 8"),
        (lambda: Descriptor().addresses(itemsize=1, k_major=False), "2 bytes"),
        (lambda: cn.tensor_map(np.zeros(64), (8,)).geometry.addresses(64), "multiple of 128"),
    ],
)
def test_bad_fields_are_named(make, message):
    with pytest.raises(cn.Error, match=message):
        make()
