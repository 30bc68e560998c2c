// Keeps a tile's scales and bias in shared memory, for kernels whose epilogue the tensor cores have to wait for.
//
// Read from global memory, each value would cost such an epilogue a bounds check and a trip to the L2 cache. So the
// consumers fetch the values into registers before the main loop, and pass them round once it is over.
#pragma once
#include "scaling.cuh"

constexpr bool kCachesVectors = in_epilogue(SCALE_A) || in_epilogue(SCALE_B) || in_epilogue(BIAS);

// The shared memory. Python adds up its size too.
struct VectorCache {
  alignas(kVectorBytes) float scale_a[decltype(Scaling::scale_a)::kLength];
  alignas(kVectorBytes) float scale_b[decltype(Scaling::scale_b)::kLength];
  alignas(kVectorBytes) ElementBias bias[decltype(Scaling::bias)::kLength];
};

// The share of one vector that one of `kThreads` threads carries.
template <class T, Granularity kGranularity, int kThreads> struct Carried {
  using Source = Broadcast<T, kGranularity>;
  static constexpr int kPasses = ceil_div(Source::kLength, kThreads);
  T values[kPasses] = {};

  __device__ Carried(const Source& source, int thread) {
    #pragma unroll
    for (int pass = 0, i = thread; pass < kPasses; ++pass, i += kThreads)
      if (in_epilogue(kGranularity) && i < Source::kLength && i < source.count) values[pass] = source.values[i];
  }

  // Stores the share, and makes `source` read from there.
  __device__ void deposit(T* cache, Source& source, int thread) const {
    #pragma unroll
    for (int pass = 0, i = thread; pass < kPasses; ++pass, i += kThreads)
      if (in_epilogue(kGranularity) && i < Source::kLength) cache[i] = values[pass];
    source.values = cache, source.count = 0x7fffffff;
  }
};

// Made before the main loop by each of `kThreads` consumer threads, which are numbered from 0.
template <int kThreads> struct ScalingInFlight {
  Scaling scaling;
  int thread;
  Carried<float, SCALE_A, kThreads> scale_a{scaling.scale_a, thread};
  Carried<float, SCALE_B, kThreads> scale_b{scaling.scale_b, thread};
  Carried<ElementBias, BIAS, kThreads> bias{scaling.bias, thread};

  // All of them call this after the main loop. It returns a Scaling that reads from the cache.
  __device__ Scaling land(VectorCache& cache) {
    if constexpr (kCachesVectors) {
      sync();  // the last tile's values have been read
      scale_a.deposit(cache.scale_a, scaling.scale_a, thread);
      scale_b.deposit(cache.scale_b, scaling.scale_b, thread);
      bias.deposit(cache.bias, scaling.bias, thread);
      sync();
    }
    return scaling;
  }

  __device__ static void sync() { asm volatile("bar.sync 2, %0;" :: "n"(kThreads) : "memory"); }
};
