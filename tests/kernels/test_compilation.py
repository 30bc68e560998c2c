"""What can be checked of a GPU-only build without a GPU."""

import numpy as np
import pytest

from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.kernels import DefaultGemm, InterleavedSm90
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime.device import Device

INT8, INT32 = np.dtype("int8"), np.dtype("int32")
EPILOGUES = {"scaled int8": (None, INT8, 0.5, 0.0), "exact int32 with C": (INT32, INT32, 1.0, 1.0)}


def default(element, arch):
    problem = Problem(4096, 4096, 4096, np.dtype(element), INT32, INT32, 1.0, 1.0)
    return DefaultGemm.default(problem, Device(Architecture.parse(arch), 132))


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize(
    ("kernel", "arch"),
    [
        *((InterleavedSm90(width), "sm_90a") for width in (64, 128, 256)),
        (InterleavedSm90(element="int4"), "sm_90a"),
        *((default("int8", arch), arch) for arch in ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120")),
        *((default("int4", arch), arch) for arch in ("sm_75", "sm_80", "sm_86", "sm_89", "sm_100", "sm_120")),
    ],
)
@pytest.mark.sampled
def test_compiles_without_spills_or_warnings(kernel, arch, epilogue):
    problem = Problem(1, 1, 1, kernel.element, *EPILOGUES[epilogue])
    log = kernel.compile(problem, "emulator", Architecture.parse(arch)).log
    assert "0 bytes stack frame, 0 bytes spill stores" in log.partition("_gemm' for")[2][:200]
    assert "warning" not in log
    assert "Performance Loss" not in log


@pytest.mark.parametrize("kernel", [default("int8", "sm_90a"), InterleavedSm90(element="int4")], ids=["int8", "int4"])
def test_a_kernel_that_starts_early_makes_no_non_coherent_load(kernel):
    problem = Problem(1, 1, 1, kernel.element, *EPILOGUES["scaled int8"])
    ptx = kernel.compile(problem, "emulator", Architecture.parse("sm_90a")).ptx
    assert "griddepcontrol.wait" in ptx
    assert "ld.global.nc" not in ptx
