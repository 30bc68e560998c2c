// The arithmetic of every epilogue: activation(alpha * scale_a * scale_b * accumulator + beta * C + bias).
#pragma once
#include "gemm.cuh"

enum Activation { kIdentity, kRelu, kGelu, kGeluTanh, kSilu };

__device__ inline float exp2_fast(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Unlike fmaxf, this passes NaN on.
__device__ inline float relu(float x) {
  if constexpr (__CUDA_ARCH__ < 800) return x < 0 ? 0 : x;
  else asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
}

__device__ inline float activate(float x) {
  constexpr float kLog2E = 1.44269504f;
  if constexpr (ACTIVATION == kRelu) return relu(x);
  else if constexpr (ACTIVATION == kSilu) return __fdividef(x, 1 + exp2_fast(-kLog2E * x));
  else if constexpr (ACTIVATION == kGeluTanh && bits_of<ElementD> <= 16) {
    // The hardware's tanh is one special-function instruction where the sigmoid takes two, and D is too narrow to tell.
    float tanh = x * fmaf(x * x, 0.0356774081f, 0.797884561f);
    asm("tanh.approx.f32 %0, %0;" : "+f"(tanh));
    return fmaf(0.5f * x, tanh, 0.5f * x);
  } else if constexpr (ACTIVATION == kGeluTanh)  // (1 + tanh(u)) / 2 is the sigmoid of 2u
    return __fdividef(x, 1 + exp2_fast(x * fmaf(x * x, -kLog2E * 0.0713548163f, -kLog2E * 1.59576912f)));
  else if constexpr (ACTIVATION == kGelu) {
    // x * Phi(x) is relu(x) - |x| * Phi(-|x|). The logarithm of that tail is smooth enough for a short polynomial to
    // bring the result within 1e-6, in a third of the instructions that erff would take.
    const float t = fminf(fabsf(x), 16);
    const float high = fmaf(fmaf(-0.0004968032f, t, 0.0072576613f), t, -0.052283891f);
    const float log2_tail = fmaf(fmaf(fmaf(high, t, -0.45946765f), t, -1.1510402f), t, -1);
    return fmaf(-t, exp2_fast(log2_tail), relu(x));
  } else return x;
}

// Block scales are the main loop's business.
__device__ constexpr bool in_epilogue(Granularity g) { return g != kAbsent && g != kPerBlock; }

// A scale or a bias, as one tile of D sees it. Beyond the edges of D it is zero.
template <class T, Granularity kGranularity> struct Broadcast {
  static constexpr int kLength = kGranularity == kPerRow ? TILE_M : kGranularity == kPerColumn ? TILE_N : 1;
  const T* values;  // from the tile's corner on
  int count;

  __device__ Broadcast(const T* vector, Strides strides, const Problem& problem, int3 corner) {
    const int first = kGranularity == kPerRow ? corner.y : kGranularity == kPerColumn ? corner.x : 0;
    values = vector + corner.z * strides.batch + first;
    count = kGranularity == kPerRow ? problem.m - first : kGranularity == kPerColumn ? problem.n - first : 1;
  }

  __device__ SCALAR at(int row, int column) const {
    if constexpr (kGranularity == kPerTensor) return SCALAR(*values);
    const int i = kGranularity == kPerRow ? row : column;
    return i < count ? SCALAR(values[i]) : 0;
  }
};

// Turns the accumulators of one tile into values of D, not yet narrowed to its type.
struct Scaling {
  const Problem& problem;
  Broadcast<float, SCALE_A> scale_a;
  Broadcast<float, SCALE_B> scale_b;
  Broadcast<ElementBias, BIAS> bias;

  // `corner` is the tile's first column, its first row, and its matrix of the batch. An absent vector is null.
  __device__ Scaling(const Problem& problem, int3 corner, const float* scale_a, const float* scale_b,
                     const ElementBias* bias)
      : problem(problem), scale_a(scale_a, problem.scale_a, problem, corner),
        scale_b(scale_b, problem.scale_b, problem, corner), bias(bias, problem.bias, problem, corner) {}

  // With integers throughout, the result is exact, and saturates. `source` is the element of C.
  __device__ int operator()(int row, int column, int accum, bool reads_c, int source) const {
    i64 exact = i64(problem.alpha) * accum + (reads_c ? i64(problem.beta) * source : 0);
    if constexpr (in_epilogue(BIAS)) exact += bias.at(row, column);
    return max(min(exact, 0x7fffffffLL), ACTIVATION == kRelu ? 0LL : -0x80000000LL);
  }

  // Otherwise it is float32. No multiplication is fused with an addition, so that NumPy can give the same bits.
  __device__ float operator()(int row, int column, float accum, bool reads_c, float source) const {
    float factor = problem.alpha;
    if constexpr (in_epilogue(SCALE_A)) factor = __fmul_rn(factor, scale_a.at(row, column));
    if constexpr (in_epilogue(SCALE_B)) factor = __fmul_rn(factor, scale_b.at(row, column));
    float value = __fmul_rn(factor, accum);
    if (reads_c) value = __fadd_rn(value, __fmul_rn(problem.beta, source));
    if constexpr (in_epilogue(BIAS)) value = __fadd_rn(value, bias.at(row, column));
    return activate(value);
  }
};
