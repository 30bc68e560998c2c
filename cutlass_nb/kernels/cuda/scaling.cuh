// alpha * accumulator + beta * source, as every kernel computes it.
#pragma once
#include "common.cuh"

// Integer scales give the exact result, saturated.
__device__ inline int combine(int alpha, int accum, int beta = 0, int source = 0) {
  const i64 exact = i64(alpha) * accum + i64(beta) * source;
  return max(min(exact, 0x7fffffffLL), -0x80000000LL);
}

// Other scales work in float32. Nothing is fused, so that NumPy can give the same bits.
__device__ inline float combine(float alpha, float accum) { return __fmul_rn(alpha, accum); }
__device__ inline float combine(float alpha, float accum, float beta, float source) {
  return __fadd_rn(combine(alpha, accum), __fmul_rn(beta, source));
}
