// A counter in global memory by which blocks take turns. One thread passes it on, after a barrier with the rest.
#pragma once

struct Semaphore {
  int* counter;

  // What other blocks wrote before they gave the counter this value is visible from now on.
  __device__ int value() const {
    int seen;
    asm volatile("ld.acquire.gpu.global.b32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
    return seen;
  }

  __device__ void wait(int turn) const {
    while (value() != turn) {}
  }

  __device__ void pass_to(int turn) const {
    asm volatile("st.release.gpu.global.b32 [%0], %1;" :: "l"(counter), "r"(turn) : "memory");
  }

  // Whether this is the last of `count` blocks to arrive. If so, it sees what they wrote, and zeroes the counter.
  __device__ bool arrive_last_of(int count) const {
    int earlier;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(earlier) : "l"(counter), "r"(count - 1) : "memory");
    return earlier == count - 1;
  }
};
