// The interleaved operands, as both kernels that read them see them.
//
// K is cut into chunks of 32 bytes: 32 int8 or 64 int4. A is stored as [chunk][M][32 bytes] and B as
// [chunk][N][32 bytes], so in bytes the two look alike. The kernels treat a column of B as a row, like one of A.
#pragma once
#include "common.cuh"

constexpr int kChunkBytes = 32, kOperandBits = bits_of<ELEMENT>;
constexpr int kInterleave = kChunkBytes * 8 / kOperandBits;

struct Problem {
  i64 stride_a, stride_b, stride_c, stride_d;  // bytes from one interleaved group to the next
  int m;
  int n;       // rounded up to whole groups; the padding holds zeros
  int chunks;  // of K, likewise
  int log_tile;
  SCALAR alpha, beta;  // int for exact scaling, else float
};
