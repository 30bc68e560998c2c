// The epilogue for an interleaved D: it applies `Scaling`, clamps to D's type, and stores straight from registers.
//
// A tensor core leaves each thread two adjacent columns out of every eight. B's columns were reordered beforehand so
// that the pairs that a thread holds within one interleaved group are really one run of adjacent columns of D. That
// is what lets this epilogue store whole vectors without passing through shared memory.
#pragma once
#include "interleaved.cuh"
#include "scaling.cuh"

constexpr int kRun = kInterleave / 4;  // four threads share a row of a group
constexpr int kTilesPerGroup = kInterleave / 8;

// A thread's adjacent elements of C or D, as they lie in memory.
template <class T, int kBits = bits_of<T>, int kBytes = kRun * kBits / 8>
struct alignas(kBytes < kVectorBytes ? kBytes : kVectorBytes) Run {
  static constexpr int kPerWord = 32 / kBits;
  static constexpr bool kFloat = kBits == 16 || is_same<T, float>;
  u32 words[kRun / kPerWord];

  __device__ auto operator[](int i) const {
    if constexpr (kFloat) return float(reinterpret_cast<const T*>(words)[i]);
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
    for (int i = 0; i < kRun; ++i)
      if constexpr (kFloat) reinterpret_cast<T*>(words)[i] = T(values[i]);
      else rounded[i] = __float2int_rn(values[i]);
    if constexpr (!kFloat) fill(rounded);
  }
};

using RunOfC = Run<ElementC>;
using RunOfD = Run<ElementD>;

// Finishes a thread's runs in one row of a warp's tile, which starts `place` (column, row) into the block's tile at
// `corner`. `accumulator(t, i)` is the i-th of its two accumulators in the row's t-th tile of eight columns. Only loads
// and stores are guarded against the edge of D: with no branches, the arithmetic of the runs overlaps.
template <int kColumns, class Accumulator>
__device__ void store_row(const Scaling& scaling, const u8* c, u8* d, int3 corner, uint2 place,
                          Accumulator accumulator) {
  const Problem& problem = scaling.problem;
  const u32 row = corner.y + place.y, first_column = corner.x + place.x;
  const i64 run = i64(row) * 4 + lane_id() % 4;
  const int first_group = first_column / kInterleave;
  const int groups_inside = row < problem.m ? padded_n(problem) / kInterleave - first_group : 0;
  const bool reads_c = !BETA_IS_ZERO && problem.beta != 0;
  c += first_group * problem.c.ld + run * sizeof(RunOfC);
  d += first_group * problem.d.ld + run * sizeof(RunOfD);

  #pragma unroll
  for (int g = 0; g < kColumns / kInterleave; ++g, c += problem.c.ld, d += problem.d.ld) {
    const RunOfC source = reads_c && g < groups_inside ? *reinterpret_cast<const RunOfC*>(c) : RunOfC{};
    SCALAR results[kRun];
    #pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const SCALAR accum = accumulator(g * kTilesPerGroup + i / 2, i % 2);
      results[i] = scaling(place.y, place.x + g * kInterleave + lane_id() % 4 * kRun + i, accum, reads_c,
                           SCALAR(source[i]));
    }
    RunOfD output;
    output.fill(results);
    if (g < groups_inside) *reinterpret_cast<RunOfD*>(d) = output;
  }
}
