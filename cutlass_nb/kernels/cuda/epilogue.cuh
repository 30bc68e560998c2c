// The epilogue for a row-major D: it loads C, applies `Scaling`, narrows and stores, a few adjacent columns at a time.
#pragma once
#include "scaling.cuh"

// Rounds to nearest, ties to even. Integers and fp8 saturate.
template <class To, class From> __device__ To narrow(From value) {
  if constexpr (is_same<To, int> && is_same<From, float>) return __float2int_rn(value);
  else if constexpr (is_same<To, i8>) return max(-128, min(narrow<int>(value), 127));
  else return To(value);
}

// The same for several. One instruction makes two bytes, several times as fast as two roundings would.
template <class To, int kCount, class From> __device__ Vector<To, kCount> narrow(const From (&values)[kCount]) {
  Vector<To, kCount> result;
  #pragma unroll
  for (int i = 0; i < kCount; ++i)
    if constexpr (!is_same<To, i8> || kCount == 1) {
      result[i] = narrow<To>(values[i]);
    } else if (i % 2 == 0) {
      u32 two;
      asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;"
          : "=r"(two) : "r"(narrow<int>(values[i + 1])), "r"(narrow<int>(values[i])));
      reinterpret_cast<unsigned short&>(result[i]) = two;
    }
  return result;
}

struct Epilogue {
  const Problem& problem;
  Scaling scaling;
  const ElementC* c;
  ElementD* d;
  int rows, columns;  // from the tile's corner to the edges of D

  __device__ Epilogue(const Problem& problem, const Work& work, const ElementC* c, ElementD* d, Scaling scaling)
      : problem(problem), scaling(scaling),
        c(c + work.batch * problem.c.batch + work.row * problem.c.ld + work.column),
        d(d + work.batch * problem.d.batch + work.row * problem.d.ld + work.column),
        rows(problem.m - work.row), columns(problem.n - work.column) {}

  __device__ bool is_inside(int row, int column) const { return !RAGGED || (row < rows && column < columns); }

  // The values of D at (row, column + i) of the tile, given their accumulators. They must fit in a vector of C.
  template <int kCount, class Accumulator>
  __device__ Vector<ElementD, kCount> values(int row, int column, const Accumulator* accum) const {
    Vector<ElementC, kCount> source = {};
    if (!BETA_IS_ZERO && is_inside(row, column))
      source = *reinterpret_cast<const Vector<ElementC, kCount>*>(c + row * problem.c.ld + column);
    SCALAR scaled[kCount];
    #pragma unroll
    for (int i = 0; i < kCount; ++i)
      scaled[i] = scaling(row, column + i, SCALAR(accum[i]), !BETA_IS_ZERO, SCALAR(source[i]));
    return narrow<ElementD, kCount>(scaled);
  }

  template <int kCount> __device__ void write(int row, int column, Vector<ElementD, kCount> finished) const {
    if (is_inside(row, column))
      *reinterpret_cast<Vector<ElementD, kCount>*>(d + row * problem.d.ld + column) = finished;
  }

  // Finishes `kCount` adjacent elements of the tile, from a column that is a multiple of `kCount`, a power of two.
  template <int kCount, class Accumulator> __device__ void store(int row, int column, const Accumulator* accum) const {
    constexpr int kWidest = sizeof(ElementC) > sizeof(ElementD) ? sizeof(ElementC) : sizeof(ElementD);
    constexpr int kAtOnce = kCount * kWidest < kVectorBytes ? kCount : kVectorBytes / kWidest;
    #pragma unroll
    for (int i = 0; i < kCount; i += kAtOnce) write(row, column + i, values<kAtOnce>(row, column + i, accum + i));
  }
};
