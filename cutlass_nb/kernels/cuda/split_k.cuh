// Split-K: SLICES blocks each take a slice of K for one tile of D, and one of them ends up with the whole sum.
//
// Partial sums keep the accumulators' type and the order of the threads' registers, so this works for any kernel. They
// are added in the order of the slices, so the result is the same on every run. The counters are left at zero.
#pragma once
#include "gemm.cuh"
#include "semaphore.cuh"

// Every one of `kThreads` threads calls it, with all its accumulators. Returns whether they now hold the total.
// `sync` is a barrier for those threads, which returns whether any of them passed it true.
template <int kThreads, class Sum, int kCount, class Sync>
__device__ bool sum_slices(Sum (&sums)[kCount], const Problem& problem, const Work& work, Workspace workspace,
                           int thread, Sync sync) {
  if constexpr (SLICES == 1) return true;
  constexpr int kAtOnce = kCount * sizeof(Sum) % kVectorBytes ? 1 : kVectorBytes / sizeof(Sum);
  using Part = Vector<Sum, kAtOnce>;
  constexpr int kParts = kCount / kAtOnce;
  const i64 tile = work.tile_number(problem);
  constexpr int kSlots = SERIAL ? 1 : SLICES;
  Part* const slots = static_cast<Part*>(workspace.partial_sums) + tile * kSlots * kParts * kThreads + thread;
  int* const counter = workspace.counters + tile;

  const auto write = [&](int slot) {
    #pragma unroll
    for (int p = 0; p < kParts; ++p) {
      Part part;
      #pragma unroll
      for (int i = 0; i < kAtOnce; ++i) part[i] = sums[p * kAtOnce + i];
      slots[(slot * kParts + p) * kThreads] = part;
    }
  };
  const auto read = [&](int slot, bool add) {
    #pragma unroll
    for (int p = 0; p < kParts; ++p) {
      const Part part = slots[(slot * kParts + p) * kThreads];
      #pragma unroll
      for (int i = 0; i < kAtOnce; ++i) sums[p * kAtOnce + i] = add ? part[i] + sums[p * kAtOnce + i] : part[i];
    }
  };

  if constexpr (SERIAL) {
    // The slices take turns at one running total. Only this part is serial: they all multiplied at the same time.
    const int next = (work.slice + 1) % SLICES;
    if (thread == 0) Semaphore{counter}.wait(work.slice);
    sync(false);
    if (work.slice != 0) read(0, true);
    if (next != 0) write(0);
    sync(false);
    if (thread == 0) Semaphore{counter}.pass_to(next);
    return next == 0;
  } else {
    // Nobody waits. Each slice leaves its sums in a slot of its own, and whichever finishes last adds them all up.
    write(work.slice);
    sync(false);
    if (!sync(thread == 0 && Semaphore{counter}.arrive_last_of(SLICES))) return false;
    read(0, false);
    for (int slot = 1; slot < SLICES; ++slot) read(slot, true);
    return true;
  }
}

// For a kernel all of whose threads hold accumulators, in an array of any rank whose elements are `Sum`.
template <int kThreads, class Sum, class Array>
__device__ bool sum_slices(Array& sums, const Problem& problem, const Work& work, Workspace workspace) {
  return sum_slices<kThreads>(reinterpret_cast<Sum(&)[sizeof(Array) / sizeof(Sum)]>(sums), problem, work, workspace,
                              threadIdx.x, [](bool vote) { return __syncthreads_or(vote); });
}
