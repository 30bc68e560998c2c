// A ring of shared-memory stages between producer and consumer threads, ordered by mbarriers.
#pragma once
#include "common.cuh"

// Completes a phase each time that its count of threads has arrived. Waiting names the phase by its parity.
struct Mbarrier {
  u64 state;

  __device__ void init(int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared_address(this)), "r"(count) : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(this)) : "memory");
  }

  // Arrives later, once the copies that this thread has started have landed.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(shared_address(this)) : "memory");
  }

  __device__ void wait(u32 parity) {
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }"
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

// Starts a copy of 16 bytes from global to shared memory, or of 16 zeros if the source is not `valid`.
__device__ inline void copy_async(u32 to, const void* from, bool valid) {
  asm volatile("{ .reg .pred skip; setp.eq.u32 skip, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, skip; }"
               :: "r"(to), "l"(from), "r"(u32(valid)) : "memory");
}
