// A counter in global memory by which blocks take turns. Every thread of a block makes each call.
#pragma once

struct Semaphore {
  int* counter;

  // Returns once the counter shows `turn`. What earlier blocks wrote before they passed it on is then visible.
  __device__ void wait(int turn) const {
    int seen;
    if (threadIdx.x == 0) do {
      asm volatile("ld.acquire.gpu.global.b32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
    } while (seen != turn);
    __syncthreads();
  }

  __device__ void pass_to(int turn) const {
    __syncthreads();
    if (threadIdx.x == 0) asm volatile("st.release.gpu.global.b32 [%0], %1;" :: "l"(counter), "r"(turn) : "memory");
  }
};
