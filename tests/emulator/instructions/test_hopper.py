"""The checks of TMA, wgmma and clusters. Their results are compared with a GPU's in tests/recordings."""

import dataclasses

import numpy as np
import pytest

import cutlass_nb as cn
from tests.recordings.cases.hopper import CASES, F16, descriptor, product, products


def case(name, *edits):
    """A recorded case, with some of its source replaced."""
    found = next(each for each in CASES if each.name == name)
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in found.source
        found = dataclasses.replace(found, source=found.source.replace(old, new))
    return found


def launch(case, **replaced):
    arguments = [replaced.get(f"argument{i}", each) for i, each in enumerate(case.fresh_arguments())]
    case.compiled("emulator")(case.grid, case.block, arguments)
    return arguments


def test_the_librarys_barrier_and_copies_move_a_matrix():
    source = """
    #include <cuda.h>
    #include <cuda/barrier>
    namespace tma = cuda::device::experimental;
    __global__ void k(const __grid_constant__ CUtensorMap from, const __grid_constant__ CUtensorMap to) {
      __shared__ alignas(1024) int box[8 * 16];
      #pragma nv_diag_suppress static_var_with_dynamic_init
      __shared__ cuda::barrier<cuda::thread_scope_block> full;
      if (threadIdx.x == 0) init(&full, blockDim.x), tma::fence_proxy_async_shared_cta();
      __syncthreads();
      if (threadIdx.x == 0)
        tma::cp_async_bulk_tensor_2d_global_to_shared(box, &from, 16 * blockIdx.x, 8 * blockIdx.y, full);
      full.wait(threadIdx.x ? full.arrive() : cuda::device::barrier_arrive_tx(full, 1, sizeof box));
      box[threadIdx.x] *= 3;
      tma::fence_proxy_async_shared_cta();
      __syncthreads();
      if (threadIdx.x == 0) {
        tma::cp_async_bulk_tensor_2d_shared_to_global(&to, 16 * blockIdx.x, 8 * blockIdx.y, box);
        tma::cp_async_bulk_commit_group();
        tma::cp_async_bulk_wait_group_read<0>();
      }
    }"""
    x, y = np.arange(20 * 36, dtype=np.int32).reshape(20, 36), np.full((24, 44), -1, np.int32)
    maps = [cn.tensor_map(each, (8, 16), 64) for each in (x, y[:22, :40])]
    cn.Kernel(source, "k", backend="emulator")((3, 3), 128, maps)
    np.testing.assert_array_equal(y, np.pad(np.pad(3 * x, ((0, 2), (0, 4))), ((0, 2), (0, 4)), constant_values=-1))


@pytest.mark.parametrize(("columns", "written"), [(1, 8), (8, 8), (9, 16), (17, 24)])
def test_a_store_is_cut_off_by_whole_vectors(columns, written):
    array = np.zeros((4, 32), np.uint16)
    launch(case("store_plain"), argument0=cn.tensor_map(array[:, :columns], (10, 24)))
    assert np.flatnonzero(array[2]).tolist() == list(range(written))
    assert not array[:2].any()


def test_a_product_with_a_in_registers_is_numpys():
    form = product(8, F16, ", -1, 1, 0", held=True, initial="0x3F800000")
    image, *_, out = launch(products("held", np.float16, [(0, descriptor(4096, 0))], form))
    thread, i = np.indices((128, 8))
    row, column = thread // 32 * 16 + thread % 32 // 4 + i // 2 % 2 * 8, thread % 4 * 2 + i % 2 + i // 4 * 8
    a = np.empty((64, 16))
    a[row, column] = image[:1024].reshape(128, 8)
    b = np.hstack([image[start // 2 :][:64].reshape(8, 8) for start in (4096, 4096 + 3072)])
    np.testing.assert_array_equal(out[0].view(np.float32).T, (1 - a @ b.T)[row[:, :4], column[:, :4]])


def test_blocks_of_a_cluster_reach_each_other():
    fetched, given, total, rank, *_ = launch(case("neighbours"))[0]
    for blocks in np.arange(16).reshape(2, 2, 2, 2).swapaxes(1, 2).reshape(4, 4):
        t, own = np.arange(40), np.arange(4)[:, None]
        np.testing.assert_array_equal(rank[blocks], own + 0 * t)
        np.testing.assert_array_equal(fetched[blocks], 100 * blocks[(own + 1) % 4] + 39 - t)
        np.testing.assert_array_equal(given[blocks], blocks[(own - t) % 4])
        assert list(total[blocks, 0]) == [(100 * blocks[:, None] + t[t % 3 == each]).sum() for each in range(4)]


def test_a_profile_traces_one_block_of_a_cluster():
    found = case("neighbours")
    profile = found.compiled("emulator").profile(found.grid, found.block, found.fresh_arguments(), trace=(3, 1, 0))
    store = profile.accesses.where(space="shared", op="store", block=7, warp=1)[0]
    assert not profile.findings
    assert list(store.addresses[:9] - store.addresses[0] * (np.arange(9) < 8)) == [*range(0, 32, 4), -1]
    assert list(store.values.view(np.int32)[:8, 0]) == list(range(732, 740))


@pytest.mark.parametrize(
    ("name", "edits", "message"),
    [
        ("neighbours", ("0;\n  cluster.sync();", "0; __syncthreads();"), "race.*Synchronise the cluster"),
        ("neighbours", ("(rank + 1) % 4", "rank + 1"), "cluster has only 4"),
        ("neighbours", ("next[39 - t]", "next[40 - t]"), "byte 160 of .* mine of rank 1.*out of bounds"),
        ("neighbours", ("  const dim3 index", "if (*next < 0) *out = 0; const dim3 index"), "exited"),
        ("neighbours", ("(2, 2, 1) void", "(3, 1, 1) void"), "multiple of the __cluster_dims__"),
        ("neighbours", ("(2, 2, 1) void", "(4, 2, 2) void"), "at most 8 blocks"),
        ("remote_arrivals", ("arrive.release", "arrive.relaxed"), "race"),
        ("load_plain", ("tries < 100000", "tries < 0"), "Missing wait.*bulk copy.*mbarrier"),
        ("load_plain", ("load_box(MAP", "load_box(CUtensorMap"), "__grid_constant__"),
        ("store_plain", (" fence.proxy.async;", ""), "Missing proxy fence"),
        ("runs", ("finish_stores();\n  }\n  wait", "tile[300] = 0; } wait"), "Missing wait.*cp.async.bulk.wait_group"),
        ("runs", ("[%1], 48,", "[%1], 256,"), "out of bounds: it has 192 bytes"),
        ("multicast", ("(rank + 1) % 4)) :", "rank + 1)) :"), "0b11000 of a cluster of 4"),
        ("wgmma_k_major", ("fence.proxy.async.shared::cta;", ""), "Missing proxy fence"),
        ("wgmma_k_major", ("__syncthreads();", ""), "race"),
        ("wgmma_k_major", ("wgmma.fence.sync.aligned;", ""), "Missing fence"),
        ("wgmma_k_major", (" wgmma.wait_group.sync.aligned 0;", ""), "Missing wait.*accumulator"),
        ("wgmma_k_major", ("/ 16;\n", "/ 16 + 2400;\n"), "out of bounds: it has 40960 bytes"),
        ("wgmma_k_major", ("/ 16;\n", "/ 16 + threadIdx.x / 64;\n"), "another descriptor"),
        ("wgmma_k_major", ("  const uint4 held", "if (threadIdx.x > 95) return; const uint4 held"), "all 128 threads"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(name, edits, message):
    with pytest.raises(cn.LaunchError, match=message):
        launch(case(name, *edits))


@pytest.mark.parametrize(
    ("name", "replaced", "message"),
    [
        ("load_plain", {"argument0": bytes(128)}, "no tensor map.*cn.tensor_map"),
        ("load_plain", {"argument1": np.ones((3, 5), np.int32)}, "misaligned box"),
        ("load_plain", {"argument2": 3}, "3 coordinates to a map of 2 axes"),
        ("load_plain", {"argument3": 64}, "multiple of 128"),
        ("load_plain", {"argument3": 3968}, "out of bounds"),
        ("store_plain", {"argument1": np.full((2, 5), -8, np.int32)}, "negative"),
    ],
)
def test_a_bad_request_to_tma_is_named(name, replaced, message):
    with pytest.raises(cn.LaunchError, match=message):
        launch(case(name), **replaced)


def test_a_remote_address_needs_an_instruction_for_the_cluster():
    source = """__global__ void __cluster_dims__(2) k(int* x) {
      __shared__ int s;
      s = 1;
      asm volatile("{ .reg .b32 a; barrier.cluster.arrive; barrier.cluster.wait; mapa.shared::cluster.u32 a, %1, 0;"
                   "ld.shared.b32 %0, [a]; barrier.cluster.arrive; barrier.cluster.wait; }"
                   : "=r"(x[blockIdx.x]) : "r"((unsigned)__cvta_generic_to_shared(&s)) : "memory");
    }"""
    x = np.zeros(2, np.int32)
    with pytest.raises(cn.LaunchError, match="an address in another block's shared memory"):
        cn.Kernel(source, "k", backend="emulator")(2, 1, (x,))
    cn.Kernel(source.replace("ld.shared", "ld.shared::cluster"), "k", backend="emulator")(2, 1, (x,))
    assert x.all()


def test_a_block_may_exit_once_it_has_seen_every_remote_arrival():
    source = """__global__ void __cluster_dims__(3) k(int waits) {
      __shared__ unsigned long long barrier;
      const unsigned own = __cvta_generic_to_shared(&barrier);
      if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 3;" :: "r"(own));
      asm volatile("{ .reg .b32 a; barrier.cluster.arrive; barrier.cluster.wait; mapa.shared::cluster.u32 a, %0, %1;"
                   "mbarrier.arrive.shared::cluster.b64 _, [a]; }" :: "r"(own), "r"(threadIdx.x));
      if (threadIdx.x == 0 && waits)
        asm volatile("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W; }" :: "r"(own));
    }"""
    kernel = cn.Kernel(source, "k", backend="emulator")
    kernel(3, 3, (1,))
    with pytest.raises(cn.LaunchError, match="may have exited"):
        kernel(3, 3, (0,))
