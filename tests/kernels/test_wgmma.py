import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import WgmmaGemm
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime import arrays, device
from cutlass_nb.tiling import GemmHorizontalThreadblockSwizzle as Horizontal
from cutlass_nb.tiling import GemmIdentityThreadblockSwizzle as Identity
from tests.kernels.oracle import (
    assert_same,
    check_exact,
    check_rounding,
    expected,
    operands,
    ordered,
    random_matrix,
    small_integers,
)

STEPS = WgmmaGemm.steps()


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.hopper)])
def backend(request):
    return request.param


@pytest.mark.usefixtures("four_multiprocessors")
@pytest.mark.parametrize("step", STEPS)
def test_each_step_of_the_lesson(step, backend):
    check_exact(STEPS[step], "bfloat16", 300, 520, 600, backend=backend)


@pytest.mark.usefixtures("four_multiprocessors")
@pytest.mark.parametrize(
    ("options", "dtype", "orders"),
    [
        ({"threadblock": (256, 128, 64), "cluster": (1, 2)}, "float16", "crr"),
        ({"threadblock": (192, 192, 64)}, "bfloat16", "crr"),
        ({"threadblock": (256, 160, 64), "cluster": (1, 2)}, "bfloat16", "rrr"),
        ({"threadblock": (128, 96, 64), "cluster": (2, 2), "stages": 2}, "float16", "crr"),
        ({"threadblock": (64, 48, 128), "cluster": (1, 4)}, "int8", "rcr"),
        ({"threadblock": (128, 80, 64)}, "float16", "rrr"),
        ({"threadblock": (128, 80, 64), "stages": 3}, "float16", "rrr"),
        ({"threadblock": (128, 160, 128), "split_k_slices": 4}, "int8", "rcc"),
        ({"threadblock": (64, 64, 32), "swizzle_bytes": 32}, "float16", "crr"),
        ({"threadblock": (64, 64, 128), "swizzle_bytes": 0}, "float16", "crr"),
        ({"threadblock": (128, 64, 64), "swizzle_bytes": 64, "tma": False, "cluster": (1, 1)}, "float16", "crr"),
    ],
    ids=str,
)
@pytest.mark.sampled
def test_other_tiles_clusters_and_swizzles(options, dtype, orders, backend):
    check_exact(WgmmaGemm(**options), dtype, 270, 200, 300, orders, backend, beta=1)


@pytest.mark.parametrize(
    ("tile", "dtype", "orders"), [((192, 208, 64), "bfloat16", "rrr"), ((192, 224, 128), "int8", "rcr")], ids=str
)
def test_a_tile_too_wide_for_one_instruction(tile, dtype, orders, backend):
    check_exact(WgmmaGemm(threadblock=tile, cluster=(1, 2)), dtype, 200, 432, 272, orders, backend)


@pytest.mark.parametrize(
    ("tile", "cluster", "orders"),
    [((64, 48, 64), (4, 2), "rcr"), ((64, 80, 64), (2, 4), "crr"), ((64, 16, 64), (8, 1), "rcr")],
    ids=str,
)
@pytest.mark.sampled
def test_clusters_of_eight(tile, cluster, orders, backend):
    check_exact(WgmmaGemm(threadblock=tile, cluster=cluster), "float16", 136, 104, 200, orders, backend)


@pytest.mark.parametrize(("m", "n"), [(1, 8), (31, 24), (32, 16), (33, 40), (65, 56), (97, 72), (127, 88)])
def test_the_matrix_may_end_anywhere_in_a_share(m, n, backend):
    kernel = WgmmaGemm(threadblock=(64, 48, 64), cluster=(2, 2))  # shares of 32 rows of A, and 24 of B
    check_exact(kernel, "float16", m, n, 64, "rcr", backend)


def test_a_share_too_small_for_tma_is_refused():
    a, kernel = np.ones((64, 64), np.float16), WgmmaGemm(threadblock=(64, 16, 64), cluster=(8, 1), swizzle_bytes=32)
    with pytest.raises(cn.Error, match="multiple of 128 bytes of a panel"):
        cn.gemm(a, a.T, kernel=kernel, backend="emulator")


@pytest.mark.usefixtures("four_multiprocessors")
@pytest.mark.parametrize(
    ("options", "dtype", "orders"),
    [
        ({"threadblock": (256, 144, 64), "cluster": (1, 2)}, "bfloat16", "rr"),
        ({"threadblock": (192, 96, 64), "split_k_slices": 2}, "float16", "cc"),
        ({"threadblock": (64, 16, 128), "cluster": (1, 1), "specialised": False}, "float8_e4m3fn", "cr"),
    ],
    ids=str,
)
def test_a_transposed_tile_keeps_each_vector_on_its_axis(options, dtype, orders, backend):
    a, b = small_integers((2, 152, 160), dtype, 1), ordered(small_integers((2, 160, 296), dtype, 2), orders[0])
    scale, bias = 2.0 ** small_integers((152, 1), "float32", 3), small_integers((296,), "float32", 4)
    out, kernel = ordered(np.empty((2, 152, 296), np.float16), orders[1]), WgmmaGemm(transposed=True, **options)
    cn.gemm(a, b, scale_a=scale, bias=bias, out=out, kernel=kernel, backend=backend)
    assert_same(out, (scale * (a.astype(np.float32) @ b.astype(np.float32)) + bias).astype(np.float16))
    with pytest.raises(cn.Error, match="neither C"):
        cn.gemm(a, b, out, kernel=kernel, backend=backend)


@pytest.mark.usefixtures("four_multiprocessors")
@pytest.mark.parametrize(
    ("options", "dtype", "shape"),
    [
        ({}, "bfloat16", (200, 1200, 300)),
        ({"threadblock": (64, 32, 128), "cluster": (1, 1)}, "int8", (130, 90, 900)),
        ({"threadblock": (256, 64, 32), "cluster": (1, 2)}, "float16", (700, 60, 200)),
        ({"threadblock": (64, 32, 64), "cluster": (1, 1)}, "float16", (64, 160, 20)),  # one step, which cannot be cut
        ({"threadblock": (64, 32, 64), "cluster": (1, 1)}, "float16", (64, 160, 0)),
        ({"threadblock": (64, 32, 64), "cluster": (1, 1)}, "float16", (64, 96, 200)),  # not even one wave
        (
            {"threadblock": (64, 32, 32), "cluster": (1, 1), "tma": False, "specialised": False},
            "float16",
            (64, 210, 150),
        ),
    ],
    ids=str,
)
def test_stream_k(options, dtype, shape, backend):
    check_exact(WgmmaGemm(stream_k=True, **options), dtype, *shape, backend=backend, beta=1)


@pytest.mark.usefixtures("four_multiprocessors")
def test_stream_k_runs_again_on_a_batch(backend):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 7, 32, 300)).astype(np.float16)
    kernel = WgmmaGemm(threadblock=(64, 32, 32), cluster=(1, 1), stream_k=True)
    plan = cn.plan(a, b.transpose(0, 2, 1), out_dtype="float32", kernel=kernel, backend=backend)
    for _ in range(2):
        assert_same(plan.run(), a.astype(np.float32) @ b.astype(np.float32).transpose(0, 2, 1))
        assert not plan._call.counters.any()  # the counters
        a *= -1


@pytest.mark.usefixtures("four_multiprocessors")
@pytest.mark.parametrize(("stream_k", "steps"), [(False, [16, 16, 8]), (True, [10] * 4)])
def test_stream_k_gives_every_block_the_same_work(stream_k, steps):
    a, b = np.ones((64, 8 * 32), np.float16), np.ones((8 * 32, 5 * 32), np.float16)  # five tiles of eight steps
    kernel = WgmmaGemm(threadblock=(64, 32, 32), cluster=(1, 1), stream_k=stream_k)
    plan = cn.plan(a, b, kernel=kernel, backend="emulator")
    traces = [plan.profile(trace=block).events for block in range(plan._call.grid[0])]
    assert [sum(event.kind == "copy in" for event in trace) for trace in traces] == steps


@pytest.mark.usefixtures("four_multiprocessors")
@pytest.mark.parametrize("swizzle", [Identity(1), Identity(2), Identity(10**12), Horizontal()], ids=str)
def test_any_order_reaches_every_tile(swizzle, backend):
    check_exact(
        WgmmaGemm(threadblock=(64, 32, 32), cluster=(1, 2), swizzle=swizzle), "float16", 130, 150, 40, backend=backend
    )


@pytest.mark.usefixtures("four_multiprocessors")
@pytest.mark.parametrize(
    ("options", "dtype", "orders"),
    [
        ({"threadblock": (64, 128, 64)}, "bfloat16", "rrr"),
        ({"threadblock": (128, 32, 64), "transposed": True, "split_k_slices": 2}, "float16", "ccr"),
        ({"threadblock": (256, 32, 64), "stream_k": True}, "float16", "crc"),
        ({"threadblock": (64, 32, 128), "stages": 2}, "int8", "rcr"),
        ({"threadblock": (128, 64, 128)}, "float8_e4m3fn", "rcr"),
        ({"threadblock": (64, 16, 32), "swizzle_bytes": 0, "specialised": False}, "float16", "rrr"),
    ],
    ids=str,
)
def test_threads_read_and_write_rows_of_any_alignment_in_place(options, dtype, orders, backend):
    (m, n, k), kernel = (37, 261, 203), WgmmaGemm(tma=False, cluster=(1, 1), **options)
    a, b = small_integers((2, m, k), dtype, 1), small_integers((2, k, n), dtype, 2)
    wanted = (a.astype(np.float32) @ b.astype(np.float32)).astype(np.int32 if dtype == "int8" else np.float16)

    def placed(matrix, order):
        if order == "c":
            return placed(matrix.mT, "r").swapaxes(1, 2)
        return arrays.move(np.ascontiguousarray(matrix), to_gpu=backend == "gpu")

    a, b, out = map(placed, (a, b, np.full_like(wanted, 9999)), orders)
    plan = cn.plan(a, b, out=out, kernel=kernel, backend=backend)
    assert (plan.notes, plan.run().tolist()) == ([], wanted.tolist())


@pytest.mark.parametrize("tma", [False, True])
def test_a_slice_is_used_in_place_and_its_neighbours_are_ignored(tma, backend):
    x, y = np.full((2, 80, 80), np.nan, np.float16)
    x[:70, :75], y[:75, :67] = small_integers((70, 75), "float16", 1), small_integers((75, 67), "float16", 2)
    canvas, wanted = np.full((2, 80, 80), 99, np.float16)
    wanted[:70, :67] = x[:70, :75] @ y[:75, :67]
    module = device.cupy() if backend == "gpu" else np
    x, y, canvas = map(module.asarray, (x, y, canvas))
    kernel = WgmmaGemm(threadblock=(64, 64, 64), cluster=(1, 1), tma=tma)
    plan = cn.plan(x[:70, :75], y[:75, :67], out=canvas[:70, :67], kernel=kernel, backend=backend)
    plan.run()
    assert (plan.notes, canvas.tolist()) == ([], wanted.tolist())


@pytest.mark.parametrize("out_dtype", ["float16", "float32"])
def test_an_unaligned_row_of_d_writes_each_of_its_sectors_once(out_dtype):
    a, b = np.ones((64, 64), np.float16), np.ones((101, 64), np.float16).T
    kernel, row_bytes = WgmmaGemm(threadblock=(64, 128, 64), cluster=(1, 1)), 101 * np.dtype(out_dtype).itemsize
    profile = cn.plan(a, b, out_dtype=out_dtype, kernel=kernel, backend="emulator").profile()
    assert profile.global_sectors == sum(
        len({(row * row_bytes + i) // 32 for i in range(row_bytes)}) for row in range(64)
    )


def test_slices_may_be_empty_when_k_is_not_whole_vectors(backend):
    kernel = WgmmaGemm(threadblock=(64, 64, 64), cluster=(1, 2), split_k_slices=4)
    check_exact(kernel, "float16", 162, 2, 2, backend=backend)


def test_a_skinny_product_does_not_copy_its_large_operand():
    a, b = np.ones((3, 256), np.float16), np.ones((256, 20_001), np.float16)
    assert cn.plan(a, b, kernel="wgmma", backend="emulator").notes == []


def test_sixteen_bit_operands_need_no_copy_in_any_order():
    for orders in ("rrr", "ccr", "crc"):
        assert check_exact("wgmma", "float16", 64, 64, 64, orders).notes == []


@pytest.mark.parametrize("out_dtype", ["int8", "float32"])
def test_scaled_integers(out_dtype, backend):
    (a, b), c = operands(130, 300, 200), random_matrix((130, 300))
    options = {"alpha": 1 / 700, "beta": 0.5, "out_dtype": out_dtype}
    assert_same(cn.gemm(a, b, c, kernel="wgmma", backend=backend, **options), expected(a, b, c, **options))


def test_accumulators_in_float32_can_be_kept(backend):
    check_rounding("wgmma", "bfloat16", 70, 90, 200, backend, out_dtype="float32")


@pytest.mark.parametrize("shape", [(1, 1, 1), (16, 4096, 4096), (128, 4096, 14336), (100352, 64, 576), (8192,) * 3])
def test_the_default_builds_cleanly(shape):
    problem = Problem(*shape, np.dtype("float16"), None, np.dtype("float16"), 1.0, 0.0)
    kernel = WgmmaGemm.default(problem, device.EMULATED)
    log = kernel.compile(problem, "emulator", device.EMULATED.arch).log
    assert "Performance Loss" not in log
    assert " 0 bytes spill stores" in log.partition("_gemm' for")[2][:200]


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"threadblock": (320, 128, 64)}, "64 rows each"),
        ({"threadblock": (128, 100, 64)}, "multiple of 16"),
        ({"threadblock": (192, 240, 64)}, "112 accumulators"),
        ({"transposed": True, "stream_k": True}, "no stream_k"),
        ({"threadblock": (256, 256, 64)}, "192 accumulators"),
        ({"stages": 1}, "2 to 32 stages"),
        ({"tma": False}, "multicasts"),
        ({"cluster": (3, 1)}, "1, 2, 4 or 8"),
        ({"swizzle_bytes": 16}, "swizzle_bytes"),
        ({"stream_k": True, "split_k_slices": 2}, "split_k_slices=1"),
        ({"stream_k": True, "persistent": False}, "persistent=True"),
    ],
)
def test_an_impossible_configuration_names_its_rule(options, rule):
    with pytest.raises(cn.Error, match=rule):
        WgmmaGemm(**options)


@pytest.mark.hopper
@pytest.mark.parametrize("seed", range(8))
def test_whatever_the_cost_model_may_choose_is_exact(seed):
    import cupy

    random, half = np.random.default_rng(seed), np.dtype("float16")
    problem = Problem(1000, 1000, 1000, half, None, half, 1.0, 0.0, column_major=frozenset("B" * (seed % 2)))
    for kernel in random.choice(WgmmaGemm.candidates(problem, device.current("gpu")), 6):
        for m, n, k in 8 * random.integers(9, 500, (4, 3)):
            a, b = (cupy.random.randint(-1, 2, shape).astype(half) for shape in [(m, k), (n, k)])
            b = b.T if seed % 2 else b.reshape(k, n)
            assert (cn.gemm(a, b, kernel=kernel) == a.astype(np.float32) @ b.astype(np.float32)).all(), kernel


@pytest.mark.hopper
def test_a_thousand_launches_of_random_shapes_on_two_streams():
    import cupy

    random = np.random.default_rng(0)
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    kernels = [
        WgmmaGemm(),
        WgmmaGemm(threadblock=(64, 64, 64), cluster=(1, 2), split_k_slices=4),
        WgmmaGemm(threadblock=(64, 32, 64), stream_k=True),
        WgmmaGemm(threadblock=(128, 96, 128), cluster=(1, 1)),
        "interleaved_sm90",
    ]
    values = cupy.asarray(random.integers(-2, 3, (2, 2048, 2048), dtype=np.int8))
    floats = values.astype(np.float32)
    cupy.cuda.Device().synchronize()
    verdicts = []
    for launch in range(1000):
        which, (m, n, k) = random.integers(len(kernels)), random.integers(2, 2 ** random.integers(3, 12, 3))
        with streams[launch % 2]:
            a, b = values[0, :m, :k], values[1, :n, :k].T
            if which < 3:
                a, b = a.astype(np.float16), b.astype(np.float16)
            d = cn.gemm(a, b, out_dtype="float32" if which < 3 else "int32", kernel=kernels[which], backend="gpu")
            verdicts.append((d == floats[0, :m, :k] @ floats[1, :n, :k].T).all())
    cupy.cuda.Device().synchronize()
    assert [launch for launch, right in enumerate(verdicts) if not right] == []
