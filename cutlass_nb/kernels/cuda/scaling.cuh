// alpha * sum + beta * source, as every kernel computes it.
#pragma once
#include "common.cuh"

// Integer scales give the exact result, saturated.
__device__ inline int combine(int alpha, int sum, int beta = 0, int source = 0) {
  const i64 exact = i64(alpha) * sum + i64(beta) * source;
  return max(min(exact, 0x7fffffffLL), -0x80000000LL);
}

// Other scales work in float32. Nothing is fused, so that NumPy can give the same bits.
__device__ inline float combine(float alpha, float sum) { return __fmul_rn(alpha, sum); }
__device__ inline float combine(float alpha, float sum, float beta, float source) {
  return __fadd_rn(combine(alpha, sum), __fmul_rn(beta, source));
}
