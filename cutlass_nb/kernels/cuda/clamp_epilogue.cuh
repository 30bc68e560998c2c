// D = clamp(alpha * accumulators + beta * C), written straight from registers to an interleaved D.
//
// A tensor core leaves each thread two adjacent columns out of every eight. B's columns were reordered beforehand so
// that the pairs that a thread holds within one interleaved group are really one run of adjacent columns of D. That
// is what lets this epilogue store whole vectors without passing through shared memory.
#pragma once
#include "interleaved.cuh"
#include "scaling.cuh"

constexpr int kRun = kInterleave / 4;  // four threads share a row of a group
constexpr int kTilesPerGroup = kInterleave / 8;

// A run of signed integers `kBits` wide, or of floats, as it lies in memory.
template <int kBits, bool kFloat, int kBytes = kRun * kBits / 8>
struct alignas(kBytes < kVectorBytes ? kBytes : kVectorBytes) Run {
  static constexpr int kPerWord = 32 / kBits;
  u32 words[kRun / kPerWord];

  __device__ auto operator[](int i) const {
    if constexpr (kFloat) return __uint_as_float(words[i]);
    else return int(words[i / kPerWord] << (32 - kBits * (i % kPerWord + 1))) >> (32 - kBits);
  }

  // Narrows integers, with saturation. Each cvt.pack shifts two more into the bottom of a word.
  __device__ void fill(const int (&values)[kRun]) {
    #pragma unroll
    for (int w = 0; w < kRun / kPerWord; ++w) {
      const int* value = values + w * kPerWord;
      words[w] = kBits == 32 ? value[0] : 0;
      #pragma unroll
      for (int i = kPerWord - 2; i >= 0; i -= 2)
        asm volatile("cvt.pack.sat.s%3.s32.b32 %0, %1, %2, %0;"
                     : "+r"(words[w])
                     : "r"(value[i + 1]), "r"(value[i]), "n"(kBits));
    }
  }

  __device__ void fill(const float (&values)[kRun]) {
    int rounded[kRun];  // to nearest, ties to even
    #pragma unroll
    for (int i = 0; i < kRun; ++i) rounded[i] = kFloat ? __float_as_int(values[i]) : __float2int_rn(values[i]);
    fill(rounded);
  }
};

using RunOfC = Run<bits_of<ELEMENT_C>, is_same<ELEMENT_C, float>>;
using RunOfD = Run<bits_of<ELEMENT_D>, is_same<ELEMENT_D, float>>;

// Finishes a thread's runs in one row of a warp's tile. `accumulator(t, i)` is the i-th of its two accumulators in the
// row's t-th tile of eight columns. Only loads and stores are guarded against the edge of D: with no branches, the
// arithmetic of the runs overlaps.
template <int kColumns, class Accumulator>
__device__ void store_row(const Problem& problem, const u8* c, u8* d, u32 row, u32 first_column,
                          Accumulator accumulator) {
  const i64 run = i64(row) * 4 + lane_id() % 4;
  const int first_group = first_column / kInterleave;
  const int groups_inside = row < problem.m ? problem.n / kInterleave - first_group : 0;
  const bool reads_c = !BETA_IS_ZERO && problem.beta != 0;
  c += first_group * problem.stride_c + run * sizeof(RunOfC);
  d += first_group * problem.stride_d + run * sizeof(RunOfD);

  #pragma unroll
  for (int g = 0; g < kColumns / kInterleave; ++g, c += problem.stride_c, d += problem.stride_d) {
    const RunOfC source = reads_c && g < groups_inside ? *reinterpret_cast<const RunOfC*>(c) : RunOfC{};
    SCALAR results[kRun];
    #pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const SCALAR sum = accumulator(g * kTilesPerGroup + i / 2, i % 2);
      results[i] = reads_c ? combine(problem.alpha, sum, problem.beta, SCALAR(source[i])) : combine(problem.alpha, sum);
    }
    RunOfD output;
    output.fill(results);
    if (g < groups_inside) *reinterpret_cast<RunOfD*>(d) = output;
  }
}
