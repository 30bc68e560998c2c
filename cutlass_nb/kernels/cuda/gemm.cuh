// What every GEMM kernel is given, and how a block finds its part of the work.
//
// The names in capitals are defined by the kernel's configuration in Python. Every row of a matrix (column, if it is
// column-major) starts on a 16-byte boundary and is padded with zeros to the next, so a vector is never cut by an edge.
// C and D are row-major: for a column-major D, the kernel is asked for its transpose. interleaved.cuh has exceptions.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "common.cuh"

using Element = ELEMENT;
using ElementB = ELEMENT_B;  // which differs from A's only if both are fp8
using ElementC = ELEMENT_C;
using ElementD = ELEMENT_D;
using ElementBias = ELEMENT_BIAS;

struct Strides {
  i64 ld, batch;  // the leading dimension and the batch stride, in elements
};

struct Problem {
  Strides a, b, c, d, scale_a, scale_b, bias;
  int m, n, k;
  int log_tile;
  SCALAR alpha, beta;  // int for exact scaling, else float
};

// What one value of a scale or of the bias covers. A block is 128 along K, by one row of A or 128 columns of B.
enum Granularity { kAbsent, kPerTensor, kPerRow, kPerColumn, kPerBlock };

// Where blocks that share a tile of D meet. See split_k.cuh and stream_k.cuh.
struct Workspace {
  void* partial_sums;
  int* counters;
};

// As many adjacent values as one instruction moves.
template <class T, int kCount = kVectorBytes / sizeof(T)> struct alignas(kCount * sizeof(T)) Vector {
  T values[kCount];
  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }
};

// A block's work: one slice of K, for one tile of D, in one matrix of the batch.
struct Work {
  int row, column;  // of the tile's corner
  int batch, slice;
  int first_k, k;   // where the slice starts, and its length, which may be zero

  __device__ Work(const Problem& problem, int tile_m, int tile_n, int batch, int slice)
      : row(tile_m * TILE_M), column(tile_n * TILE_N), batch(batch), slice(slice) {
    const int whole = ceil_div(ceil_div(problem.k, TILE_K), SLICES) * TILE_K;
    first_k = SLICES == 1 ? 0 : min(i64(slice) * whole, i64(problem.k));
    k = SLICES == 1 ? problem.k : min(whole, problem.k - first_k);
  }

  // This block's, by the threadblock swizzle.
  __device__ static Work of_block(const Problem& problem) {
    const int2 tile = swizzled_tile<HORIZONTAL>(problem.log_tile);
    return Work(problem, tile.x, tile.y, blockIdx.z / SLICES, blockIdx.z % SLICES);
  }

  __device__ int3 corner() const { return {column, row, batch}; }

  // The swizzle rounds the grid up, so some blocks have no tile.
  __device__ bool is_idle(const Problem& problem) const { return column >= problem.n; }

  __device__ i64 tile_number(const Problem& problem) const {
    return (i64(batch) * ceil_div(problem.m, TILE_M) + row / TILE_M) * ceil_div(problem.n, TILE_N) + column / TILE_N;
  }
};
