// The interleaved operands, as both kernels that read them see them.
//
// K is cut into chunks of 32 bytes: 32 int8 or 64 int4. A is stored as [chunk][M][32 bytes] and B as
// [chunk][N][32 bytes], so in bytes the two look alike. The kernels treat a column of B as a row, like one of A.
// C and D are stored like A. For all four, `Strides::ld` is the bytes from one interleaved group to the next.
#pragma once
#include "gemm.cuh"

constexpr int kChunkBytes = 32, kOperandBits = bits_of<Element>;
constexpr int kInterleave = kChunkBytes * 8 / kOperandBits;

// K in whole chunks, and N rounded up to whole groups. The padding holds zeros.
__device__ inline int chunks_of(const Problem& problem) { return ceil_div(u32(problem.k), kInterleave); }
__device__ inline int padded_n(const Problem& problem) { return ceil_div(u32(problem.n), kInterleave) * kInterleave; }
