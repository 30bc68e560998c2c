"""When a consumer may release a stage of a warp-specialised pipeline, which TMA then fills again."""

import numpy as np
import pytest

import cutlass_nb as cn

SOURCE = r"""
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define AT(p) "r"((unsigned)__cvta_generic_to_shared(p))
#define WAIT(bar, lap) PTX("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra W; }", \
                           AT(bar), "r"(lap & 1))
#define PROXY_FENCE asm volatile("fence.proxy.async;" ::: "memory");
#define WGMMA asm volatile("wgmma.fence.sync.aligned;" \
  "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;" \
  "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" \
  : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \
  : "l"(__cvta_generic_to_shared(stage) / 16 | 8ull << 16 | 16ull << 32) : "memory");
__global__ void k(const float* x, float* y) {
  __shared__ __align__(128) float stage[512];
  __shared__ unsigned long long full, empty;
  const int t = threadIdx.x;
  float d[4] = {};
  if (t == 0) PTX("mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%1], 4;", AT(&full), AT(&empty));
  __syncthreads();
  for (int lap = 0; lap < 3; ++lap) {
    if (t == 128) {
      WAIT(&empty, lap + 1);
      PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 2048;", AT(&full));
      PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 2048, [%2];",
          AT(stage), "l"(x), AT(&full));
    } else if (t < 128) {
      WAIT(&full, lap);
      CONSUME
      if (t % 32 == 0) PTX("mbarrier.arrive.shared.b64 _, [%0];", AT(&empty));
    }
  }
  y[t] = d[0] + d[1] + d[2] + d[3];
}"""


def launch(consume):
    arguments = np.ones(512, np.float32), np.zeros(160, np.float32)
    cn.Kernel(SOURCE.replace("CONSUME", consume), "k", backend="emulator")(1, 160, arguments)
    return arguments[1][:128]


@pytest.mark.parametrize("consume", ["WGMMA", "d[0] += stage[t]; WGMMA", "d[0] += stage[t]; PROXY_FENCE __syncwarp();"])
def test_one_lane_may_release_a_stage_for_its_warp(consume):
    assert launch(consume).all()


@pytest.mark.parametrize("consume", ["d[0] += stage[t]; PROXY_FENCE", "WGMMA d[0] += stage[t]; PROXY_FENCE"])
def test_the_advice_for_a_race_would_not_hang_the_kernel(consume):
    with pytest.raises(cn.LaunchError, match=r"Shared-memory race.*__syncwarp\(\) before the arrival") as error:
        launch(consume)
    assert "Put a __syncthreads" not in str(error.value)


def test_tma_may_not_overwrite_what_was_read_with_no_proxy_fence():
    with pytest.raises(cn.LaunchError, match=r"Missing proxy fence.* reads at .*fence\.proxy\.async"):
        launch("d[0] += stage[t]; __syncwarp();")
