"""Each barrier and wait of our kernels is deleted in turn, and the emulator must object."""

import re

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels.families.mma import MmaGemm
from tests.emulator.mutations import deletions, read, replace_source

SLICED = {"threadblock": (32, 64, 64), "warp": (16, 32, 32)}
SMALL = {"threadblock": (32, 32, 32), "warp": (16, 16, 32)}

# The files to mutate, the operands' type, and configurations that between them reach every line.
KERNELS = [
    ("interleaved.cu", "int8", [cn.kernels.DefaultGemm(**SLICED, split_k_serial=True, split_k_slices=2)]),
    ("igemm.cu", "int8", [cn.kernels.Igemm(threadblock=(32, 64, 32), warp=(16, 32, 32))]),
    ("igemm_epilogue.cuh", "int8", [cn.kernels.Igemm(threadblock=(32, 64, 32), warp=(16, 32, 32))]),
    ("sgemm.cu", "float32", [cn.kernels.Sgemm(rung="shared"), cn.kernels.Sgemm(threadblock=(32, 128, 8))]),
    ("mma.cu", "float16", [MmaGemm(threadblock=(32, 64, 32), warp=(32, 16, 32))]),
    ("hfma2.cu", "float16", [cn.kernels.Hgemm(threadblock=(32, 64, 16))]),
    ("volta.cu", "float16", [cn.kernels.VoltaGemm(threadblock=(64, 64, 32))]),
    ("b1.cu", "bool", [cn.kernels.BinaryGemm(threadblock=(64, 64, 128))]),
    ("split_k.cuh", "float16", [MmaGemm(**SMALL, split_k_slices=2, split_k_serial=serial) for serial in (True, False)]),
]

SYNCHRONISATION = re.compile(
    r"__sync(threads|warp)\(\);|\bsync\(false\);|wait_for_copies<.*>\(\);|[sS]emaphore(\{\w+\})?\.(wait|pass_to)\(.*\);"
)
NOT_NEEDED = {("hfma2.cu", "__syncwarp();")}  # it only guides the order of instructions


def mutants():
    for file, dtype, kernels in KERNELS:
        for place, text in deletions(file, SYNCHRONISATION, NOT_NEEDED):
            yield pytest.param(file, text, dtype, kernels, id=place)


def multiply(kernels, dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(32, 448), (448, 64)])
    for kernel in kernels:
        np.testing.assert_array_equal(cn.gemm(a, b, kernel=kernel, backend="emulator"), a.astype(int) @ b.astype(int))


@pytest.mark.parametrize(("file", "dtype", "kernels"), KERNELS, ids=[file for file, *_ in KERNELS])
def test_the_kernels_pass_as_they_are(file, dtype, kernels):
    assert SYNCHRONISATION.search(read(file))
    multiply(kernels, dtype)


@pytest.mark.parametrize(("file", "text", "dtype", "kernels"), list(mutants()))
def test_a_deleted_barrier_or_wait_is_caught(monkeypatch, tmp_path, file, text, dtype, kernels):
    replace_source(monkeypatch, tmp_path, file, text)
    with pytest.raises(cn.LaunchError, match=r"^(Shared-memory race|Global-memory race|Missing wait|Deadlock)"):
        multiply(kernels, dtype)
