"""The pipeline view, on kernels in the styles that people write."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.emulator.profile.pipeline import MOST_EVENTS
from tests.views.test_hopper_views import scene

# Three stages, for A and B in separate, padded arrays. Warp 0 produces, and warps 1 and 2 consume. After every four
# tiles the consumers pass their results through shared memory, releasing a stage on the way, as persistent kernels do.
SPECIALISED = """
#include <cuda/ptx>
using namespace cuda::ptx;
using Barrier = cuda::std::uint64_t;

__device__ void wait(Barrier* barrier, int lap) { while (!mbarrier_try_wait_parity(barrier, lap % 2)) {} }
__device__ void fetch(int* to, const int* from, Barrier* full) {
  mbarrier_arrive_expect_tx(sem_release, scope_cta, space_shared, full, 256);
  cp_async_bulk(space_cluster, space_global, to, from, 256, full);
}

__global__ void kernel(const int* a, const int* b, int* out, int tiles) {
  __shared__ alignas(16) int sa[3][64 + 4], sb[3][64 + 4], results[64];
  __shared__ Barrier full[2][3], empty[3];
  for (int s = 0; s < 3 && threadIdx.x == 0; ++s) {
    mbarrier_init(&full[0][s], 2 - APART), mbarrier_init(&full[1][s], 1), mbarrier_init(&empty[s], 64);
  }
  fence_proxy_async();
  __syncthreads();
  for (int k = 0, t = threadIdx.x - 32, sum = 0; k < tiles; ++k) {
    int s = k % 3, lap = k / 3;
    if (threadIdx.x == 0) {
      if (lap) wait(&empty[s], lap - 1);
      fetch(sa[s], a + 64 * k, &full[0][s]), fetch(sb[s], b + 64 * k, &full[APART][s]);
    } else if (t >= 0) {
      wait(&full[0][s], lap), wait(&full[APART][s], lap);
      sum += sa[s][t] * sb[s][t];
      if (k % 4 == 3) results[t] = sum;
      fence_proxy_async();
      mbarrier_arrive(&empty[s]);
      asm volatile("bar.sync 1, 64;");
      if (k % 4 == 3) out[t] = results[63 - t];
    }
  }
}"""

# Two buffers take turns, and one mbarrier announces both.
ONE_BARRIER = (
    SPECIALISED.partition("__global__")[0]
    + """
__global__ void kernel(const int* a, const int* b, int* out, int tiles) {
  __shared__ alignas(16) int sa[2][64];
  __shared__ Barrier full;
  if (threadIdx.x == 0) mbarrier_init(&full, 1), fence_proxy_async(), fetch(sa[0], a, &full);
  __syncthreads();
  for (int k = 0; k < tiles; ++k) {
    wait(&full, k);
    fence_proxy_async();
    __syncthreads();
    if (threadIdx.x == 0 && k + 1 < tiles) fetch(sa[(k + 1) % 2], a + 64 * (k + 1), &full);
    out[threadIdx.x] += sa[k % 2][threadIdx.x % 64];
  }
}"""
)

# Ampere's style: cp.async groups and __syncthreads(), with a prologue that fills all the stages but one.
MULTISTAGE = """
#include <cuda_pipeline.h>
__global__ void kernel(const int* a, const int* b, int* out, int tiles) {
  __shared__ int sa[4][96 + 8], sb[4][96 + 8];
  auto fetch = [&](int k) {
    if (k < tiles) {
      __pipeline_memcpy_async(&sa[k % 4][threadIdx.x], a + 96 * k + threadIdx.x, 4);
      __pipeline_memcpy_async(&sb[k % 4][threadIdx.x], b + 96 * k + threadIdx.x, 4);
    }
    __pipeline_commit();
  };
  for (int k = 0; k < 3; ++k) fetch(k);
  for (int k = 0; k < tiles; ++k) {
    __pipeline_wait_prior(2);
    __syncthreads();
    fetch(k + 3);
    out[threadIdx.x] += sa[k % 4][95 - threadIdx.x] * sb[k % 4][threadIdx.x];
  }
}"""

# libcu++'s pipeline, in which cp.async completes on mbarriers.
LIBCUDACXX = """
#include <cooperative_groups.h>
#include <cuda/pipeline>
__global__ void kernel(const int* a, const int* b, int* out, int tiles) {
  __shared__ int sa[2][96];
  #pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto pipe = cuda::make_pipeline(cooperative_groups::this_thread_block(), &state);
  for (int k = 0, fetched = 0; k < tiles; ++k) {
    for (; fetched < min(tiles, k + 2); ++fetched) {
      pipe.producer_acquire();
      cuda::memcpy_async(&sa[fetched % 2][threadIdx.x], a + 96 * fetched + threadIdx.x, sizeof(int), pipe);
      pipe.producer_commit();
    }
    pipe.consumer_wait();
    out[threadIdx.x] += sa[k % 2][95 - threadIdx.x];
    pipe.consumer_release();
  }
}"""


def profile_of(source, tiles=8):
    a, b, out = (np.ones(96 * tiles + 96, np.int32) for _ in range(3))
    return cn.Kernel(source, "kernel", backend="emulator").profile(1, 96, (a, b, out, tiles))


@pytest.mark.parametrize(
    ("source", "title", "laps"),
    [
        (SPECIALISED.replace("APART", "0"), "8 fillings of 3 stages", [3, 3, 2]),
        (SPECIALISED.replace("APART", "1"), "3 stages of a and 3 stages of b", [3, 3, 2] * 2),
        (ONE_BARRIER, "8 fillings of 2 stages", [4, 4]),
        (MULTISTAGE, "8 fillings of 4 stages", [2, 2, 2, 2]),
        (LIBCUDACXX, "8 fillings of 2 stages", [4, 4]),
    ],
    ids=["epilogue in shared memory", "a barrier for each operand", "one barrier", "multistage", "cuda::pipeline"],
)
def test_a_stage_is_a_buffer_whatever_announces_it(source, title, laps):
    last = cn.views.pipeline(profile_of(source)).scene(step=99)
    assert title in last.title
    assert (last.grids[0].fields["number"].max(axis=1) + 1).tolist() == laps


def gemm_profile(trace=0, **options):
    a, kernel = np.ones((256, 7 * 64), np.float16), cn.kernels.WgmmaGemm(threadblock=(64, 64, 64), stages=3, **options)
    return cn.plan(a, a[:64].T, kernel=kernel, backend="emulator").profile(trace=trace)


@pytest.mark.parametrize(
    ("options", "filling"),
    [({"trace": 3}, "copy in"), ({"cluster": (1, 1), "tma": False, "specialised": False}, "store")],
)
def test_each_stage_is_filled_announced_and_read_in_turn(options, filling):
    profile = gemm_profile(**options)
    stages = sorted({each.barrier for each in profile.events if each.kind == "wgmma"})
    for barrier, laps in zip(stages, (3, 2, 2), strict=True):
        kinds = [kind for kind, _ in itertools.groupby(each.kind for each in profile.events if each.barrier == barrier)]
        assert kinds == [filling, "phase", "wgmma", "wgmma done"] * laps
        empty = [each.phase for each in profile.events if each.barrier == barrier + 3 * 8]
        assert empty == list(range(laps))
    assert profile.events[-1].kind == "copy out"
    drawn = scene(cn.views.pipeline(profile))
    assert drawn.title.startswith("7 fillings of 3 stages")
    assert "emulator's order" in drawn.title
    assert drawn.grids[0].fields["number"].max(axis=1).tolist() == [2, 1, 1]


RELAY = """
#include <cuda/barrier>
__global__ void relay(int* out, int laps) {
  __shared__ int slot[32];
  #pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> full, empty;
  if (threadIdx.x == 0) init(&full, 64), init(&empty, 64);
  __syncthreads();
  for (int lap = 0; lap < laps; ++lap) {
    if (threadIdx.x < 32) slot[threadIdx.x] = lap;
    full.arrive_and_wait();
    if (threadIdx.x >= 32) out[threadIdx.x] = slot[threadIdx.x - 32];
    empty.arrive_and_wait();
  }
}"""


def relay(laps):
    return cn.Kernel(RELAY, "relay", backend="emulator").profile(1, 64, (np.zeros(64, np.int32), laps))


def test_a_kernel_without_tma_has_a_pipeline_too():
    profile = relay(20)
    assert [each.kind for each in profile.events] == ["store", "phase", "load", "phase"] * 20
    assert {(each.kind, each.warps, each.line) for each in profile.events if each.kind == "load"} == {
        ("load", (1,), 12)
    }
    last = scene(cn.views.pipeline(profile), step=9)
    assert last.title.startswith("20 fillings of 1 stage, with up to 1 in use")
    assert (last.steps, last.grids[0].x.start + last.grids[0].shape[1]) == (2, 80)
    assert last.grids[2].y.names[0].strip() == "warp 0"

    only_phases = replace(profile, events=tuple(each for each in profile.events if each.stage is None))
    assert scene(cn.views.pipeline(only_phases)).title.startswith("20 events")


def test_the_record_is_bounded(monkeypatch):
    profile = relay(1)
    assert (
        "first 4,096"
        in scene(cn.views.pipeline(replace(profile, events=profile.events * (MOST_EVENTS // 4)))).notes[-1]
    )
    monkeypatch.setattr("cutlass_nb.emulator.profile.pipeline.MOST_EVENTS", 10)
    assert len(relay(5).events) == 10


def test_what_has_no_pipeline_is_refused():
    with pytest.raises(cn.Error, match="profile"):
        cn.views.pipeline("wgmma")
    with pytest.raises(cn.Error, match="no pipeline"):
        cn.views.pipeline(relay(0))
