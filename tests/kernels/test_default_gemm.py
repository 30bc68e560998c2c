import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import DefaultGemm
from tests.kernels.oracle import assert_same, expected, operands, random_matrix


def from_case(case):
    return DefaultGemm(case["element"], case["threadblock"], case["warp"], case["instruction"])


def check(kernel, size, backend):
    (a, b), c = operands(*size, kernel.element), random_matrix(size[:2])
    plan = cn.plan(a, b, c, alpha=1 / 128, beta=0.5, out_dtype="int8", kernel=kernel, backend=backend)
    for _ in range(2):  # the second run finds the semaphores as the first left them
        assert_same(plan.run(), expected(a, b, c, 1 / 128, 0.5, "int8"))


@pytest.mark.reference("interleaved_gemm", kind="default_gemm")
def test_members_equal_cutlass(case):
    kernel = from_case(case)
    assert kernel.element_accumulator == np.int32
    assert str(kernel.layout_a) == str(kernel.layout_c) == f"ColumnMajorInterleaved<{case['interleave']}>"
    assert str(kernel.layout_b) == f"RowMajorInterleaved<{case['interleave']}>"
    assert kernel.partitions_k == case["partitions_k"]
    assert list(kernel.mma.warp_count) == case["warp_count"]
    assert kernel.mma.shared_storage_bytes == case["main_loop_bytes"]
    assert kernel.gemm_kernel.threads == case["threads"]
    assert kernel.gemm_kernel.shared_storage_bytes == case["shared_storage_bytes"]
    for operand in "ab":
        layout = getattr(kernel.mma, f"smem_layout_{operand}")
        assert f"cutlass::layout::{layout}" == case[f"smem_layout_{operand}"]
        assert list(layout.extent) == case[f"smem_extent_{operand}"]


@pytest.mark.reference("interleaved_gemm", kind="default_gemm")
@pytest.mark.sampled
def test_cutlass_shapes_give_the_right_bits(case, backend):
    check(from_case(case), (135, 141, 3 * case["threadblock"][2] + 5), backend)


CONFIGURATIONS = {
    "smallest": {"threadblock": (8, 32, 32), "warp": (8, 32, 32)},
    "odd warps": {"threadblock": (48, 96, 96), "warp": (16, 32, 32)},
    "odd tile": {"threadblock": (24, 64, 64), "warp": (24, 32, 64)},
    "horizontal": {"threadblock": (32, 32, 64), "swizzle": cn.tiling.GemmHorizontalThreadblockSwizzle()},
    "idle blocks": {"threadblock": (32, 32, 64), "swizzle": cn.tiling.GemmIdentityThreadblockSwizzle(4)},
    "Blackwell's": {"warp": (32, 64, 64)},
    "saturating": {"saturate": True},
    "one slice": {"split_k_serial": True},
    "empty slices": {"threadblock": (32, 64, 64), "split_k_serial": True, "split_k_slices": 7},
    "slices and partitions": {
        "threadblock": (32, 64, 128),
        "warp": (16, 32, 32),
        "split_k_serial": True,
        "split_k_slices": 3,
        "saturate": True,
    },
}


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_every_configuration_gives_the_same_bits(name, backend):
    check(DefaultGemm(**CONFIGURATIONS[name]), (67, 150, 301), backend)


def test_split_k_of_a_skinny_problem(backend):
    check(DefaultGemm(split_k_serial=True, split_k_slices=2), (1536, 1, 3840), backend)


@pytest.mark.parametrize(("saturate", "wanted"), [(False, 2**31 + 2**20 - 2**32), (True, 2**31 - 1)])
def test_accumulators_wrap_or_saturate(backend, saturate, wanted):
    a = np.full((1, 2**17 + 2**6), -128, np.int8)
    kernel = DefaultGemm(threadblock=(8, 32, 64), split_k_serial=True, split_k_slices=32, saturate=saturate)
    assert cn.gemm(a, a.T, kernel=kernel, backend=backend).item() == wanted


@pytest.mark.parametrize("element", ["int8", "int4"])
def test_no_conflicts_and_no_wasted_sectors(element):
    a, b = operands(128, 128, 256, element)
    profile = cn.plan(a, b, out_dtype=element, kernel="interleaved", backend="emulator").profile()
    assert not profile.findings
    operand_bytes, d_bytes = (size // (2 if element == "int4" else 1) for size in (a.size + b.size, 128 * 128))
    assert profile.global_sectors == (operand_bytes + d_bytes) // 32
    assert profile.shared_wavefronts == sum(line.ideal_wavefronts for line in profile.lines) > 0


@pytest.mark.parametrize(
    ("parameters", "rule"),
    [
        ({"element": "float16"}, "int8 or int4"),
        ({"threadblock": (128, 128)}, "3 integers"),
        ({"threadblock": (128, 0, 64)}, "3 integers from 1"),
        ({"instruction": (16, 8, 32)}, "instruction for int8 is 8×8×16"),
        ({"element": "int4", "instruction": (8, 8, 16)}, "instruction for int4 is 8×8×32"),
        ({"warp": (48, 64, 64)}, "must divide"),
        ({"warp": (4, 64, 64)}, "multiple of the instruction's 8 rows"),
        ({"warp": (64, 16, 64)}, "N must be a multiple of the interleave, 32"),
        ({"warp": (64, 64, 16)}, "K must be a multiple of the interleave, 32"),
        ({"warp": (8, 32, 64)}, "2048 threads"),
        ({"warp": (128, 128, 64)}, "512 accumulators"),
        ({"threadblock": (128, 128, 512)}, "shared memory"),
        ({"swizzle": 4}, "GemmIdentityThreadblockSwizzle"),
        ({"split_k_slices": 2}, "split_k_serial=True"),
        ({"split_k_slices": 0}, "split_k_slices must be"),
    ],
)
def test_impossible_configurations_name_their_rule(parameters, rule):
    with pytest.raises(cn.Error, match=rule):
        DefaultGemm(**parameters)


def test_spellings_of_one_configuration_are_equal():
    assert len({DefaultGemm(), DefaultGemm("s8", list(DefaultGemm().threadblock)), DefaultGemm(np.int8)}) == 1
