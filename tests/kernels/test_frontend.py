"""What `gemm` and `plan` accept, choose and refuse."""

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.kernels import choice
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime.device import Device
from tests.kernels.oracle import assert_same, expected, operands

A, B = operands(8, 100, 96)
HUGE = np.broadcast_to(np.int8(1), (100_000, 100_000))


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((A, B.T), {}, "B has 100 rows but A has 96 columns.*did you mean b.T"),
        ((A[0], B), {}, r"A must be a matrix, but its shape is \(96,\)"),
        (("text", B), {}, "A must be an array of numbers"),
        ((A, [[1], [1, 2]]), {}, "B is not a matrix"),
        ((np.ma.masked_equal(A, 0), B), {}, "masked"),
        ((A, B, A), {}, r"C has shape \(8, 96\), but A @ B has shape \(8, 100\)"),
        ((A.astype(complex), B.astype(complex)), {}, "complex128.*only .*int8, int4.*astype"),
        ((A.astype(np.uint8), B), {}, "A holds uint8 but B holds int8"),
        ((A, B, np.zeros((8, 100))), {}, "C cannot be float64"),
        ((A, B), {"out_dtype": "int16"}, "D cannot be int16"),
        ((A, B), {"out_dtype": "banana"}, "not an element type"),
        ((A, B), {"beta": 2}, "no C"),
        ((A, B), {"alpha": float("nan")}, "alpha must be one finite real number"),
        ((A, B), {"alpha": 1e39}, "float32"),
        ((A, B), {"alpha": "2"}, "alpha must be"),
        ((A, B), {"out": np.zeros((8, 100), np.int8), "out_dtype": "int32"}, "out holds int8 but out_dtype is int32"),
        ((A, B), {"out": np.broadcast_to(np.int32(0), (8, 100))}, "can be written"),
        ((A, B), {"out": np.zeros((8, 100), np.int32), "out_layout": "RowMajor"}, "only one of the two"),
        ((A, B), {"kernel": "interleave"}, "Did you mean 'interleaved'"),
        ((A[None], B), {"kernel": "interleaved"}, "one matrix at a time"),
        ((A, B), {"kernel": cn.kernels.DefaultGemm("int4")}, "multiplies int4, but A and B hold int8"),
        ((A, B, np.zeros((8, 100), np.int32)), {"kernel": cn.kernels.DefaultGemm(is_beta_zero=True)}, "never reads C"),
        ((A, B), {"backend": "cuda"}, "'gpu' or 'emulator'"),
        ((HUGE, HUGE), {}, "too large to emulate.*Run it on a GPU"),
    ],
)
def test_refusals_say_what_to_do(args, options, message):
    with pytest.raises(cn.Error, match=message):
        cn.gemm(*args, **{"backend": "emulator", **options})


@pytest.mark.parametrize(
    ("arch", "backend", "element", "interleaved", "name"),
    [
        ("sm_90a", "gpu", "int8", True, "interleaved_sm90"),
        ("sm_90a", "gpu", "int8", False, "wgmma"),
        ("sm_90a", "gpu", "int4", False, "interleaved_sm90"),
        ("sm_90a", "gpu", "bfloat16", False, "wgmma"),
        ("sm_90a", "emulator", "int8", True, "interleaved"),
        ("sm_90a", "emulator", "float16", False, "mma"),
        ("sm_86", "gpu", "int8", False, "interleaved"),
        ("sm_120", "gpu", "int8", True, "interleaved"),
        ("sm_120", "gpu", "bfloat16", False, "mma"),
        ("sm_75", "gpu", "float16", False, "volta"),
        ("sm_75", "gpu", "float32", False, "sgemm"),
    ],
)
def test_the_fastest_kernel_that_fits_is_chosen(arch, backend, element, interleaved, name):
    element = np.dtype(element)
    problem = Problem(4096, 4096, 4096, element, None, element, 1.0, 0.0, interleaved=interleaved)
    assert choice.choose(None, problem, backend, Device(Architecture.parse(arch), 132)).name == name


def test_a_hopper_kernel_is_refused_elsewhere():
    problem = Problem(64, 64, 64, np.dtype("int8"), None, np.dtype("int32"), 1.0, 0.0)
    with pytest.raises(cn.Error, match=r"needs a Hopper GPU.*Leave kernel out"):
        choice.choose("interleaved_sm90", problem, "gpu", Device(Architecture.parse("sm_86"), 82))


def test_a_plan_says_what_it_does():
    plan = cn.plan(
        cn.pack(A, "ColumnMajorInterleaved<32>"), B, out_layout="ColumnMajorInterleaved<32>", backend="emulator"
    )
    assert plan.kernel.name in cn.kernels.names()
    assert plan.backend == "emulator"
    assert "__global__" in plan.source
    assert plan.notes == [
        "B is repacked on each run, because the kernel needs int8 in RowMajorInterleaved<32> with reordered columns."
    ]


class Foreign:
    """An array of some other library, known only through DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return type(self)

    from_dlpack = classmethod(lambda cls, array: cls(array))


def test_dlpack_arrays_come_back_as_their_own_kind(backend):
    d = cn.gemm(Foreign(A), Foreign(B), backend=backend)
    assert_same(d.array, expected(A, B))
    assert_same(cn.pack(Foreign(A), "ColumnMajor").unpack().array, A)


def test_numpy_scalars_are_numbers():
    d = cn.gemm(A, B, alpha=np.float32(0.5), beta=np.array(0), out_dtype="cutlass::int4b_t", backend="emulator")
    assert_same(d, expected(A, B, alpha=0.5, out_dtype="int4"))
