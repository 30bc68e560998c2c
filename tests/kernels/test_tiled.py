"""What every family of kernels over plain matrices must do. Each has a file of its own for its options."""

import dataclasses
import itertools

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.kernels import choice
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime import device as device_module
from cutlass_nb.runtime.device import Device
from tests.kernels.oracle import assert_same, check_exact, check_rounding, small_integers

FAMILIES = [family for family in choice.families().values() if family.priority and not family._interleaved]
ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_120"]


def cases(types=lambda family: family.elements[:1], keep=lambda dtype: True):
    found = [(family.name, dtype) for family in FAMILIES for dtype in types(family) if keep(dtype)]
    return pytest.mark.parametrize(("name", "dtype"), found, ids=str)


def is_float(dtype):
    return dtype.kind not in "ib"


each_family = cases()
each_type = cases(lambda family: family.elements)
each_float_type = cases(lambda family: family.elements, is_float)


@pytest.fixture(autouse=True)
def only_where_the_instructions_exist(request):
    chosen = getattr(request.node, "callspec", None)
    if chosen and chosen.params.get("backend") == "gpu" and (name := chosen.params.get("name")):
        arch = device_module.current("gpu").arch
        if not choice.families()[name].runs_on(arch):
            pytest.skip(f"{name} does not run on {arch}")


def default(name, dtype, size=256, device=None):
    problem = Problem(size, size, size, dtype, None, dtype if is_float(dtype) else np.dtype("int32"), 1.0, 0.0)
    return choice.choose(name, problem, "gpu", device or Device(Architecture.parse("sm_90a"), 132)), problem


@each_type
def test_any_shape(name, dtype, backend):
    kernel, _ = default(name, dtype)
    m, n, k = kernel.tile
    for shape in [(1, 105, 107), (2, 4, 3), (m + 1, n - 1, 2 * k + 1), (3, 5, 0), (0, 5, 3), (3, 0, 3), (m, n, 4 * k)]:
        check_exact(kernel, dtype, *shape, backend=backend)


@each_family
@pytest.mark.parametrize("orders", ["".join(orders) for orders in itertools.product("rc", repeat=3)])
@pytest.mark.sampled
def test_any_order_alpha_and_beta(name, dtype, orders, backend):
    check_exact(default(name, dtype)[0], dtype, 136, 144, 80, orders, backend, alpha=2, beta=-3)


@each_float_type
def test_random_floats_stay_within_the_bound(name, dtype, backend):
    check_rounding(name, dtype, 70, 50, 100, backend)


@cases(keep=is_float)
def test_nan_and_infinity_propagate_and_zero_beta_ignores_c(name, dtype, backend):
    a, b = np.ones((20, 21), dtype), np.ones((21, 19), dtype)
    a[3, 20], a[5, 0], b[7, 18] = np.nan, np.inf, -np.inf
    d = cn.gemm(a, b, np.full((20, 19), np.nan, dtype), beta=0, kernel=name, backend=backend)
    with np.errstate(invalid="ignore"):
        assert_same(d, (a.astype(np.float64)[:, :, None] * b.astype(np.float64)).sum(axis=1).astype(dtype))


@each_family
@pytest.mark.parametrize("serial", [True, False], ids=["serial", "parallel"])
def test_split_k_over_a_batch(name, dtype, serial, backend):
    swizzle = cn.tiling.GemmIdentityThreadblockSwizzle(4) if serial else cn.tiling.GemmHorizontalThreadblockSwizzle()
    kernel = dataclasses.replace(default(name, dtype)[0], split_k_slices=3, split_k_serial=serial, swizzle=swizzle)
    m, n, k = kernel.tile
    check_exact(kernel, dtype, m + 3, 2 * n + 5, 3 * k + 9, backend=backend, batch=(2,), beta=1)


@each_family
def test_views_run_in_place_and_leave_their_surroundings_alone(name, dtype):
    a, b = small_integers((40, 160), dtype, 1)[3:35, 16:144], small_integers((64, 160), dtype, 2)[:48, 16:144].T
    whole = np.full((40, 80), 7, dtype if is_float(dtype) else np.int32)
    plan = cn.plan(a, b, out=whole[2:34, 16:64], kernel=name, backend="emulator")
    plan.run()
    wanted = np.full((40, 80), 7.0)
    wanted[2:34, 16:64] = a.astype(np.float64) @ b.astype(np.float64)
    assert_same(whole, wanted.astype(whole.dtype))
    assert not [note for note in plan.notes if dtype != np.dtype(bool) or note.startswith("D")]


@each_type
@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("size", [4096, 4099])
@pytest.mark.sampled
def test_the_default_compiles_without_spills_wherever_its_instructions_exist(name, dtype, arch, size):
    device = Device(Architecture.parse(arch), 132)
    if not choice.families()[name].runs_on(device.arch):
        with pytest.raises(cn.Error, match="needs"):
            default(name, dtype, size, device)
        return
    kernel, problem = default(name, dtype, size, device)
    compiled = kernel.compile(problem, "emulator", device.arch)
    assert "0 bytes stack frame, 0 bytes spill stores" in compiled.log.partition("_gemm' for")[2][:200]
    assert "warning" not in compiled.log
    assert "Performance Loss" not in compiled.log  # ptxas has serialised wgmma
    assert kernel.shared_bytes(problem) + compiled._compiled().static_shared_bytes <= device.arch.shared_bytes


def test_a_batch_shares_a_matrix_that_has_no_batch(backend):
    a, b, c = (small_integers(shape, "float16", 1) for shape in [(3, 20, 24), (24, 16), (1, 20, 16)])
    assert_same(cn.gemm(a, b, c, backend=backend), a @ b + c)
    assert cn.gemm(a[:0], b, backend=backend).shape == (0, 20, 16)
    with pytest.raises(cn.Error, match=r"batches of \[2, 3\]"):
        cn.gemm(a, np.stack([b, b]))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda x: x.astype(">f2"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.pad(x, [(0, 0), (1, 7)], constant_values=np.nan)[:, 1:-7],
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        lambda x: cn.pack(x, "ColumnMajor"),
        lambda x: cn.pack(x, "ColumnMajorInterleaved<4>"),
    ],
    ids=["big-endian", "reversed", "strided", "unaligned", "read-only", "packed", "interleaved"],
)
def test_an_operand_in_another_form_gives_the_same_result(disguise, backend):
    a, b = small_integers((24, 40), "float16", 1), small_integers((40, 16), "float16", 2)
    assert_same(cn.gemm(disguise(a), disguise(b), backend=backend), a @ b)


def test_results_in_a_layout_and_over_an_input(backend):
    a, b = small_integers((24, 24), "float16", 1), small_integers((24, 24), "float16", 2)
    for layout in ("ColumnMajor", "RowMajor", "RowMajorInterleaved<4>"):
        assert_same(cn.gemm(a, b, out_layout=layout, backend=backend).unpack(), a @ b)
    wanted = a @ b + a
    assert cn.gemm(a, b, a, out=a, backend=backend) is a
    assert_same(a, wanted)
