// The epilogue of CUTLASS 1.x's IGEMM. The threads trade their accumulators through shared memory, a few rows at a
// time, so that each warp ends up with whole rows of the tile, and reads C and writes D in long runs of adjacent
// addresses. cutlass_nb.tiling.IgemmEpilogueTraits gives the same addresses in Python.
#pragma once
#include "epilogue.cuh"

// The block's threads form a grid, in which a warp is 4 by 8. A thread holds squares of kRun by kRun accumulators: one
// at its place in the grid, and the others whole grids further on.
constexpr int kRun = 4, kLanesM = 4, kLanesN = 8;
constexpr int kWarpsN = TILE_N / WARP_N, kWarps = TILE_M / WARP_M * kWarpsN, kThreads = kWarps * kWarpSize;
constexpr int kGridM = TILE_M / WARP_M * kLanesM, kGridN = kWarpsN * kLanesN;
constexpr int kThreadM = TILE_M / kGridM, kThreadN = TILE_N / kGridN;
using Accumulators = int[kThreadM][kThreadN];

// Lanes 0 and 1 share a column and lanes 0 and 2 a row, which halves the cost of their loads from shared memory.
__device__ inline u32 grid_row() {
  return threadIdx.x / kWarpSize / kWarpsN * kLanesM + threadIdx.x / 16 % 2 * 2 + threadIdx.x % 2;
}
__device__ inline u32 grid_column() { return threadIdx.x / kWarpSize % kWarpsN * kLanesN + threadIdx.x / 2 % kLanesN; }

// The tile's row or column of a thread's i-th sum, given its place along a side of the grid that is kGrid long.
template <int kGrid> __device__ u32 in_tile(u32 place, u32 i) { return (i / kRun * kGrid + place) * kRun + i % kRun; }

// One row of accumulators from each row of the grid. Eight lanes store together, four to an even row and four to an odd
// one, so the odd rows lie apart, pushed on by SKEW words to the other half of the banks.
struct alignas(kVectorBytes) Exchange {
  int halves[2][kGridM / 2 * TILE_N + SKEW];

  template <int kCount> __device__ Vector<int, kCount>& at(u32 row, u32 column) {
    return reinterpret_cast<Vector<int, kCount>&>(halves[row % 2][row / 2 * TILE_N + column]);
  }
};

// A lane finishes ACCESS adjacent elements at once: four if they pack into one register as int8, and else one.
__device__ inline void retile_and_store(const Accumulators& accum, Exchange& exchange, const Epilogue& epilogue) {
  constexpr int kRowsPerWarp = kGridM / kWarps;
  static_assert(kRowsPerWarp >= 1 && TILE_N % (kWarpSize * ACCESS) == 0, "every warp must get whole rows");

  #pragma unroll
  for (int iteration = 0; iteration < kThreadM; ++iteration) {
    // Once the last iteration's rows have been read, every thread puts down the next row of its accumulators.
    __syncthreads();
    #pragma unroll
    for (int n = 0; n < kThreadN; n += kRun) {
      const int* run = accum[iteration] + n;
      exchange.at<kRun>(grid_row(), in_tile<kGridN>(grid_column(), n)) = {run[0], run[1], run[2], run[3]};
    }
    __syncthreads();

    // Every warp picks up whole rows. For each access it loads C, scales, converts, and stores D.
    #pragma unroll
    for (int i = 0; i < kRowsPerWarp; ++i)
      #pragma unroll
      for (int first = 0; first < TILE_N; first += kWarpSize * ACCESS) {
        const u32 row = threadIdx.x / kWarpSize * kRowsPerWarp + i, column = first + lane_id() * ACCESS;
        const Vector<int, ACCESS> adjacent = exchange.at<ACCESS>(row, column);
        epilogue.store<ACCESS>(in_tile<kGridM>(row, iteration), column, adjacent.values);
      }
  }
}
