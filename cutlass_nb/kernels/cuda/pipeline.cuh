// A ring of shared-memory stages between producer and consumer threads, ordered by mbarriers.
#pragma once
#include "common.cuh"

// Completes a phase each time that its count of threads has arrived. Waiting names the phase by its parity.
struct Mbarrier {
  u64 state;

  __device__ void init(int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared_address(this)), "r"(count) : "memory");
  }

  // Arrives at the barrier in the same place in block `rank` of a cluster of `kBlocks`.
  template <int kBlocks> __device__ void arrive_in(u32 rank) {
    if constexpr (kBlocks == 1)
      asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(this)) : "memory");
    else
      asm volatile("{ .reg .u32 there; mapa.shared::cluster.u32 there, %0, %1;"
                   "  mbarrier.arrive.shared::cluster.b64 _, [there]; }"
                   :: "r"(shared_address(this)), "r"(rank) : "memory");
  }

  // Arrives, and holds the phase open until copies have delivered that many bytes.
  __device__ void arrive_expecting(u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  __device__ void wait(u32 parity) {
    asm volatile("{ .reg .pred done;"
                 "  again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }"
                 :: "r"(shared_address(this)), "r"(parity) : "memory");
  }
};

// A thread's place in the ring. The parity flips on each lap.
template <int kStages> struct Cursor {
  u32 stage = 0, parity = 0;

  __device__ void advance() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }

  __device__ u32 previous_stage() const { return stage == 0 ? kStages - 1 : stage - 1; }
};

// A barrier for every thread of a cluster. It publishes newly initialised mbarriers, and no other memory.
__device__ inline void cluster_sync() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
               ::: "memory");
}
