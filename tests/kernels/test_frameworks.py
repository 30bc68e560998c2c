"""`gemm` inside PyTorch, CuPy and JAX programs: their streams, threads, graphs and memory."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import recipes

pytestmark = pytest.mark.gpu

REPEATS = 1000
SPLIT = cn.kernels.Sgemm(threadblock=(64, 64, 16), warp=(32, 32, 16), split_k_slices=4)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def integers(torch, *shape, dtype="float16"):
    return torch.randint(-2, 3, shape, device="cuda").to(getattr(torch, dtype))


class Mlp:
    """Four layers with weights of 0 and ±1, so that both sides are exact. One is odd-sized, and one has a long K."""

    def __init__(self, torch):
        self.torch = torch
        widths = (256, 8192, 64, 101, 128)
        self.layers = [torch.nn.Linear(*pair, device="cuda", dtype=torch.float16) for pair in pairwise(widths)]
        for layer in self.layers:
            kept = torch.rand_like(layer.weight, dtype=torch.float32) < 8 / layer.in_features
            layer.weight.data = integers(torch, *layer.weight.shape).sign() * kept
            layer.bias.data = integers(torch, layer.out_features)

    def ours(self, x):
        with self.torch.no_grad():
            for layer in self.layers:
                x = cn.gemm(x, layer.weight.T, bias=layer.bias, activation="relu")
        return x

    def disagreements(self, run=None):
        """Over many fresh inputs, with the stream kept busy so that a launch on any other would run too early."""
        wrong = 0
        for _ in range(REPEATS):
            self.torch.cuda._sleep(100_000)
            x = integers(self.torch, 3, 11, 256)
            ours = (run or self.ours)(x)
            with self.torch.no_grad():
                for layer in self.layers:
                    x = layer(x).relu()
            wrong = wrong + (ours != x).any() + (x == 0).all()
        return int(wrong)


def test_an_mlp_agrees_with_nn_linear_eagerly(torch):
    assert Mlp(torch).disagreements() == 0


def test_an_mlp_agrees_on_a_side_stream(torch):
    mlp = Mlp(torch)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert mlp.disagreements() == 0


def test_an_mlp_agrees_from_threads_on_their_own_streams_and_a_shared_one(torch):
    mlp = Mlp(torch)
    torch.cuda.synchronize()

    def work(stream):
        with torch.cuda.stream(stream):
            return mlp.disagreements()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, [torch.cuda.Stream(), torch.cuda.Stream(), None, None])) == [0] * 4


@pytest.mark.parametrize("warm", [False, True])
def test_an_mlp_agrees_in_a_cuda_graph(torch, warm):
    mlp, graph, given = Mlp(torch), torch.cuda.CUDAGraph(), integers(torch, 3, 11, 256)
    recipes._recipes.clear()
    if warm:
        mlp.ours(given)
    with torch.cuda.graph(graph):
        result = mlp.ours(given)

    def replay(x):
        given.copy_(x)
        graph.replay()
        return result

    assert mlp.disagreements(replay) == 0


@pytest.mark.parametrize(("dtype", "kernel"), [("float32", SPLIT), ("float16", None), ("int8", "interleaved")])
def test_a_plan_follows_pytorchs_stream_and_is_captured(torch, dtype, kernel):
    a, b = integers(torch, 100, 203, dtype=dtype), integers(torch, 203, 70, dtype=dtype)
    plan, graph = cn.plan(a, b, out_dtype="float32", kernel=kernel), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(20):
            torch.cuda._sleep(1_000_000)
            a.neg_()
            assert torch.equal(plan.run(), a.float() @ b.float())
    with torch.cuda.graph(graph):
        d = plan.run()
    a.neg_()
    graph.replay()
    assert torch.equal(d, a.float() @ b.float())


def test_a_dropped_plans_buffers_outlive_its_run_on_another_stream(torch):
    a, b, side = integers(torch, 1001, 1001), integers(torch, 1001, 1001), torch.cuda.Stream()
    plan = cn.plan(a, b)
    with torch.cuda.stream(side):
        torch.cuda._sleep(300_000_000)
        d = plan.run()
    del plan
    bystanders = [torch.full((1001, 1024), 7, dtype=torch.float16, device="cuda") for _ in range(8)]
    torch.cuda.synchronize()
    assert all((each == 7).all() for each in bystanders)
    assert torch.equal(d, (a.float() @ b.float()).half())


def test_a_call_keeps_no_tensor_alive(torch):
    a = integers(torch, 72, 73)
    gc.disable()
    try:
        before = torch.cuda.memory_allocated()
        result = weakref.ref(cn.gemm(a, a.T))
        assert result() is None
        assert torch.cuda.memory_allocated() == before
    finally:
        gc.enable()


def test_repeated_calls_notice_new_addresses_alignments_and_overlaps(torch):
    memory, b = integers(torch, 4096 * 64), integers(torch, 64, 64)
    for start_a, start_d in [(0, 65536), (8, 131072), (3, 65536), (0, 65541), (0, 640), (64, 64), (0, 65536)] * 2:
        memory.copy_(integers(torch, len(memory)))
        a, d = (memory[start : start + 1000 * 64].view(1000, 64) for start in (start_a, start_d))
        wanted = a @ b + d
        assert cn.gemm(a, b, d, out=d) is d
        assert torch.equal(d, wanted)


def test_overlapping_views_are_noticed(torch):
    x = integers(torch, 512, 256)
    assert cn.plan(x[:256], x[256:], out=x[128:384]).notes == [
        "D is repacked on each run, because it overlaps an input."
    ]


def test_a_gradient_is_never_dropped_in_silence(torch):
    weight = torch.nn.Parameter(integers(torch, 16, 16))
    with torch.no_grad():
        assert torch.equal(cn.gemm(weight, weight.T), weight @ weight.T)
    with pytest.raises(cn.Error, match="no_grad"):
        cn.gemm(weight, weight.T)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", ["bfloat16", pytest.param("float8_e4m3fn", marks=pytest.mark.hopper)])
def test_pytorchs_narrow_floats(torch, place, dtype):
    a, b = (integers(torch, *shape, dtype=dtype).to(place) for shape in [(33, 50), (50, 20)])
    d = cn.gemm(a, b, scale_a=torch.tensor(2.0, device=place))
    assert torch.equal(d, (2 * a.float() @ b.float()).bfloat16())


def test_a_fresh_thread_needs_no_context_of_its_own(cupy):
    a, d = cupy.ones((96, 64), np.float16), cupy.zeros((96, 96), np.float16)
    for _ in range(2):  # by the slow path, then by the fast one
        with ThreadPoolExecutor(1) as thread:
            thread.submit(cn.gemm, a.copy(), a.T, out=d).result()
        assert (d == 64).all()


def test_cupy_captures_calls_too(cupy):
    a, b = cupy.ones((50, 301), np.float32), cupy.ones((301, 40), np.float32)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        results = [cn.gemm(a, b, kernel=SPLIT) for _ in range(2)]
        graph = stream.end_capture()
        a *= 2
        graph.launch()
        assert all((d == 602).all() for d in results)


class CudaArray:
    """An array known only by the CUDA array interface, as Numba's are."""

    def __init__(self, array, read_only=False):
        self._array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | {"data": (array.data.ptr, read_only)}


def test_the_cuda_array_interface(cupy):
    a, d = cupy.ones((16, 16), np.float32), cupy.zeros((16, 16), np.float32)
    assert (cn.gemm(CudaArray(a), CudaArray(a.T)) == 16).all()
    with pytest.raises(cn.Error, match="can be written"):
        cn.gemm(a, a, out=CudaArray(d, read_only=True))
    cn.gemm(a, a, out=CudaArray(d))
    assert (d == 16).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_jax_arrays_never_change(cupy, dtype, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX keeps most of the GPU from the other tests
    jnp = pytest.importorskip("jax.numpy")
    a, b = jnp.ones((64, 64), dtype), cupy.asarray(np.ones((64, 64), np.float32)).astype(dtype)
    plan = cn.plan(a, b)
    first = plan.run().block_until_ready()
    b.view(np.uint16).fill(0)
    assert float(cn.gemm(a, a).min()) == 64
    assert (float(plan.run().sum()), float(first.max()), first.dtype) == (0, 64, a.dtype)
    with pytest.raises(cn.Error, match="can be written"):
        cn.gemm(a, a, out=jnp.zeros((64, 64), dtype))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_tuning_is_right_spares_c_and_is_kept(cupy, monkeypatch, tmp_path, dtype):
    monkeypatch.setenv("CUTLASS_NB_CACHE", str(tmp_path))
    a, c = cupy.ones((200, 300), dtype), cupy.ones((200, 200), dtype)
    plan = cn.plan(a, a.T, c, out=c, tune=True)
    assert (plan.run() == 301).all()
    monkeypatch.delattr("cutlass_nb.runtime.stopwatch.device_microseconds")
    assert cn.plan(a, a.T, c, out=c, tune=True).kernel == plan.kernel
