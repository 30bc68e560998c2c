// Split-K: SLICES blocks each take a slice of K for one tile of D, and one of them ends up with the whole sum.
//
// Partial sums keep the accumulators' type and the order of the threads' registers, so this works for any kernel. They
// are added in the order of the slices, so the result is the same on every run. The counters are left at zero.
#pragma once
#include "gemm.cuh"
#include "semaphore.cuh"

// A thread's part of one of the workspace's slots, each of which holds the accumulators of `kThreads` threads.
template <int kThreads, class Accumulator, int kCount> struct Slot {
  static constexpr int kAtOnce = kCount * sizeof(Accumulator) % kVectorBytes ? 1 : kVectorBytes / sizeof(Accumulator);
  static constexpr int kParts = kCount / kAtOnce;
  using Part = Vector<Accumulator, kAtOnce>;
  Part* const parts;

  __device__ Slot(Workspace workspace, i64 number, int thread)
      : parts(static_cast<Part*>(workspace.partial_sums) + number * kParts * kThreads + thread) {}

  __device__ void write(const Accumulator (&accum)[kCount]) const {
    #pragma unroll
    for (int p = 0; p < kParts; ++p) {
      Part part;
      #pragma unroll
      for (int i = 0; i < kAtOnce; ++i) part[i] = accum[p * kAtOnce + i];
      parts[p * kThreads] = part;
    }
  }

  __device__ void read(Accumulator (&accum)[kCount], bool add) const {
    #pragma unroll
    for (int p = 0; p < kParts; ++p) {
      const Part part = parts[p * kThreads];
      #pragma unroll
      for (int i = 0; i < kAtOnce; ++i) accum[p * kAtOnce + i] = add ? part[i] + accum[p * kAtOnce + i] : part[i];
    }
  }
};

// Every one of `kThreads` threads calls it, with all its accumulators. Returns whether they now hold the total.
// `sync` is a barrier for those threads, which returns whether any of them passed it true. With `kKeepOwn`, the
// last of two slices keeps its own accumulators and reads only the other's: two give the same sum in either order.
template <int kThreads, bool kKeepOwn = false, class Accumulator, int kCount, class Sync>
__device__ bool sum_slices(Accumulator (&accum)[kCount], const Problem& problem, const Work& work,
                           Workspace workspace, int thread, Sync sync) {
  if constexpr (SLICES == 1) return true;
  const i64 tile = work.tile_number(problem);
  const i64 first_slot = tile * (SERIAL ? 1 : SLICES);
  const auto slot = [&](int i) { return Slot<kThreads, Accumulator, kCount>(workspace, first_slot + i, thread); };
  int* const counter = workspace.counters + tile;

  if constexpr (SERIAL) {
    // The slices take turns at one running total. Only this part is serial: they all multiplied at the same time.
    // A slice waits for blocks of lower index, so like CUTLASS's this relies on the GPU starting those first.
    const int next = (work.slice + 1) % SLICES;
    if (thread == 0) Semaphore{counter}.wait(work.slice);
    sync(false);
    if (work.slice != 0) slot(0).read(accum, true);
    if (next != 0) slot(0).write(accum);
    sync(false);
    if (thread == 0) Semaphore{counter}.pass_to(next);
    return next == 0;
  } else {
    // Nobody waits. Each slice leaves its accumulators in a slot of its own, and whichever finishes last adds them all
    // up.
    slot(work.slice).write(accum);
    sync(false);
    if (!sync(thread == 0 && Semaphore{counter}.arrive_last_of(SLICES))) return false;
    if constexpr (kKeepOwn && SLICES == 2) {
      slot(1 - work.slice).read(accum, true);
    } else {
      slot(0).read(accum, false);
      for (int i = 1; i < SLICES; ++i) slot(i).read(accum, true);
    }
    return true;
  }
}

// For a kernel all of whose threads hold accumulators, in an array of any rank whose elements are `Accumulator`.
template <int kThreads, class Accumulator, class Array>
__device__ bool sum_slices(Array& accum, const Problem& problem, const Work& work, Workspace workspace) {
  auto& flat = reinterpret_cast<Accumulator(&)[sizeof(Array) / sizeof(Accumulator)]>(accum);
  return sum_slices<kThreads>(flat, problem, work, workspace, threadIdx.x,
                              [](bool vote) { return __syncthreads_or(vote); });
}
