"""tests/kernels/test_igemm.py also compares the addresses with the kernel's own."""

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.tiling import IgemmEpilogueTraits, Shape


def test_the_default_has_the_figures_of_cutlass():
    traits = IgemmEpilogueTraits(dtype="int32")
    assert (traits.iterations, traits.delta) == (Shape(1, 2, 4), Shape(0, 60, 0))
    assert (traits.threads, traits.warps, traits.shared_bytes) == (256, (4, 2), 2 * (128 * 8 + 16) * 4)
    assert (traits.int8_output, traits.elements_per_access) == (False, 1)
    assert (IgemmEpilogueTraits().int8_output, IgemmEpilogueTraits().elements_per_access) == (True, 4)
    assert traits.coordinates("global_store")[:, 0, 0, 0, 0].tolist() == [0, 1, 2, 3, 64, 65, 66, 67]
    assert (traits.addresses("shared_store")[0, 0, 0, [0, 1, 2, 16, 17]] // 4).tolist() == [0, 1040, 4, 128, 1168]


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize(
    ("tile", "accumulators"), [((16, 32), (4, 4)), ((64, 64), (16, 4)), ((32, 256), (4, 8)), ((256, 128), (8, 16))]
)
def test_following_the_addresses_puts_every_sum_in_its_place(tile, accumulators, dtype):
    traits = IgemmEpilogueTraits(tile, accumulators, dtype)
    sums, d = np.arange(np.prod(tile)).reshape(tile), np.full(np.prod(tile), -1)
    run, access = np.arange(4), np.arange(traits.elements_per_access)
    for iteration in range(traits.iterations.count):
        shared = np.full(traits.shared_bytes // 4, -1)
        held = traits.coordinates("shared_store")[iteration]
        stored, loaded, _, written = (traits.addresses(stage)[iteration, ..., None] for stage in traits.stages)
        shared[stored // 4 + run] = sums[held[..., :1], held[..., 1:] + run]
        d[written // traits.dtype.itemsize + access] = shared[loaded // 4 + access]
    np.testing.assert_array_equal(d, sums.ravel())


def test_other_spellings_are_the_same_traits():
    traits = IgemmEpilogueTraits([np.int64(64), 64], np.array([8, 4]), np.int32, np.int8(16))
    assert traits in {IgemmEpilogueTraits((64, 64), (8, 4), "int32")}
    assert repr(traits) == "IgemmEpilogueTraits((64, 64), (8, 4), 'int32', skew=16)"


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: IgemmEpilogueTraits((96, 128)), "power of two"),
        (lambda: IgemmEpilogueTraits((128, 128, 32)), "rows, columns"),
        (lambda: IgemmEpilogueTraits((16, 128)), "must hold a warp"),
        (lambda: IgemmEpilogueTraits((4, 4)), "must hold a warp"),
        (lambda: IgemmEpilogueTraits(accumulators=(2, 8)), "4×4 to 256"),
        (lambda: IgemmEpilogueTraits((32, 512)), "at most 4 warps"),
        (lambda: IgemmEpilogueTraits((2**30, 128)), "threads are more"),
        (lambda: IgemmEpilogueTraits(dtype="half"), "cannot write float16"),
        (lambda: IgemmEpilogueTraits(skew=68), "from 0 to 64"),
        (lambda: IgemmEpilogueTraits().width("store"), "Choose from"),
        (lambda: IgemmEpilogueTraits().addresses("global_store", 64), "stride"),
        (lambda: IgemmEpilogueTraits().addresses("global_store", 130), "multiple of 4"),
        (lambda: IgemmEpilogueTraits().addresses("global_store", 2**60), "stride"),
    ],
)
def test_bad_input_is_refused(use, message):
    with pytest.raises(cn.Error, match=message):
        use()
