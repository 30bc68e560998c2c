"""Whether the judges' arithmetic agrees with real kernels."""

import numpy as np

import cutlass_nb as cn
from cutlass_nb.kernels import DefaultGemm, Sgemm


def test_the_top_rung_has_both_discounts():
    a = np.ones((64, 64), np.float32)
    kernel = Sgemm(threadblock=(16, 32, 16), warp=(16, 32, 16))
    store = cn.plan(a, a, kernel=kernel, backend="emulator").profile().accesses.where(space="global", op="store")[0]
    rows, columns = divmod(store.addresses // 4, 64)
    assert cn.check("both-discounts", lambda lane: (rows[lane] // 4, columns[lane] // 4))


def test_the_chosen_shapes_read_what_the_judge_says():
    kernel = DefaultGemm(threadblock=(192, 128, 32), warp=(96, 64, 32))
    assert "read 640 bytes" in cn.check("choose-the-shapes", kernel).message

    def bytes_read(k):
        a, b = np.ones((192, k), np.int8), np.ones((k, 128), np.int8)
        profile = cn.plan(a, b, kernel=kernel, backend="emulator").profile()
        return 128 * sum(line.shared_wavefronts for line in profile.lines if "ldmatrix" in line.text)

    assert bytes_read(64) - bytes_read(32) == 32 * 640
