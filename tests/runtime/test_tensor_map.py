import numpy as np
import pytest

import cutlass_nb as cn

MATRIX = np.zeros((32, 64), np.float32)


@pytest.mark.parametrize(
    ("array", "box", "swizzle", "message"),
    [
        ([[1.0]], (1, 4), 0, "not a list"),
        (MATRIX.astype(object), (8, 8), 0, "dtype object"),
        (MATRIX.astype(np.complex128), (8, 8), 0, "1, 2, 4 or 8 bytes"),
        (np.zeros((2,) * 6), (2,) * 6, 0, "1 to 5 axes"),
        (MATRIX[:0], (8, 8), 0, "1 to 2\\^32"),
        (MATRIX.T, (8, 8), 0, "adjacent"),
        (MATRIX[::-1], (8, 8), 0, "multiples of 16"),
        (np.zeros((8, 9), np.float32), (8, 8), 0, "Pad the rows"),
        (MATRIX[:, 1:], (8, 8), 0, "16-byte boundary"),
        (MATRIX, (8,), 0, "each axis"),
        (MATRIX, (8, 8.5), 0, "each axis"),
        (MATRIX, (257, 8), 0, "1 to 256"),
        (MATRIX, (8, 3), 0, "multiple of 16 bytes, not 12"),
        (np.zeros((4, 4, 4)), (256, 256, 256), 0, "fit in shared memory"),
        (MATRIX, (8, 8), 16, "swizzle must be"),
        (MATRIX, (8, 16), 32, "no wider than the swizzle"),
    ],
)
def test_what_tma_cannot_do_is_refused(array, box, swizzle, message):
    with pytest.raises(cn.Error, match=message):
        cn.tensor_map(array, box, swizzle)


def test_other_spellings_give_the_same_map():
    assert cn.tensor_map(MATRIX, [np.int64(8), 8], np.int32(32)).geometry == cn.tensor_map(MATRIX, (8, 8), 32).geometry


def test_a_map_goes_only_to_a_parameter_of_its_size():
    kernel = cn.Kernel("__global__ void k(float* x) {}", "k", backend="emulator")
    with pytest.raises(cn.LaunchError, match="__grid_constant__ CUtensorMap"):
        kernel(1, 1, (cn.tensor_map(MATRIX, (8, 8)),))
