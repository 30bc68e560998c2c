// One-bit operands on the tensor cores: each accumulator counts the ones in a row of A AND, or XOR, a column of B.
//
// Only the instruction knows about bits. To the rest of the kernel an Element is a word of 32 of them, and K and TILE_K
// count words. The zeros that pad a row add nothing under either operation.
#include "epilogue.cuh"
#include "split_k.cuh"
#include "tensor_core.cuh"
#include "tile_reader.cuh"

constexpr int kWarpsM = TILE_M / WARP_M, kThreads = kWarpsM * (TILE_N / WARP_N) * kWarpSize;
constexpr int kMmasM = WARP_M / 8, kMmasN = WARP_N / 8;
constexpr int kVectors = TILE_K * sizeof(Element) / kVectorBytes;  // in a row of a tile: one for each instruction
static_assert(A_IS_K_MAJOR && B_IS_K_MAJOR, "nothing transposes bits");
static_assert(kVectors <= 8, "the swizzle permutes at most eight vectors");

// An 8x8 tile of int32 += the ones in each of 8 rows of 128 bits, combined with each of 8 columns.
template <bool kXor> __device__ void mma_m8n8k128(int (&d)[2], u32 a, u32 b) {
#define MMA(operation)                                                                                   \
  asm("mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32" operation ".popc {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(d[0]), "+r"(d[1]) : "r"(a), "r"(b))
  if constexpr (kXor) MMA(".xor");
  else if constexpr (__CUDA_ARCH__ >= 800) MMA(".and");
  else {
    // Turing has only XOR. For two bits, a + b + (a XOR NOT b) is 3 if both are set, and 1 if not.
    int twice[2] = {-128, -128};
    mma_m8n8k128<true>(twice, a, 0), mma_m8n8k128<true>(twice, 0, b), mma_m8n8k128<true>(twice, a, ~b);
    d[0] += twice[0] >> 1, d[1] += twice[1] >> 1;
  }
#undef MMA
}

// A or B, from global memory to a warp's registers.
template <int kSize, int kWarpSpan> struct Operand {
  using Reader = TileReader<kSize, true, kThreads>;
  using Access = typename Reader::Access;
  Reader reader;
  u32 warp_start;
  Access held[Reader::kPasses];
  u32 fragments[kWarpSpan / 8];

  // The XOR spreads the same vector of any eight rows over all the banks.
  __device__ static u32 place(u32 row, u32 vector) {
    return row * kVectors + (vector ^ row * kVectors / 8 % kVectors);
  }

  __device__ void fetch() { reader.fetch(held); }

  __device__ void store(Access* tile) const {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass)
      if (Reader::has_share(pass)) tile[place(Reader::row(pass), Reader::start() / 4)] = held[pass];
  }

  __device__ void load(const Access* tile, int vector) {
    #pragma unroll
    for (int i = 0; i < kWarpSpan / 32; ++i)
      ldmatrix<4>(fragments + 4 * i, shared_address(tile + place(warp_start + 32 * i + lane_id(), vector)));
  }
};

extern "C" __global__ __launch_bounds__(kThreads) void b1_gemm(
    const Element* a_matrix, const Element* b_matrix, const ElementC* c, ElementD* d, const float* scale_a,
    const float* scale_b, const ElementBias* bias, const Problem problem, void* partial_sums, int* counters) {
  extern __shared__ __align__(128) Vector<Element> stages[][(TILE_M + TILE_N) * kVectors];
  const Work work = Work::of_block(problem);
  if (work.is_idle(problem)) return;

  const u32 warp = threadIdx.x / kWarpSize, warp_row = warp % kWarpsM * WARP_M, warp_column = warp / kWarpsM * WARP_N;
  Operand<TILE_M, WARP_M> a{{a_matrix, problem.a, work, work.row, problem.m}, warp_row};
  Operand<TILE_N, WARP_N> b{{b_matrix, problem.b, work, work.column, problem.n}, warp_column};
  int accum[kMmasM][kMmasN][2] = {};

  follow_previous_kernel();
  a.fetch(), b.fetch();
  #pragma unroll 1
  for (int k = 0, stage = 0; k < work.k; k += TILE_K, stage ^= 1) {
    // With two stages one barrier is enough: a slow warp may still be reading the other.
    Vector<Element> *const a_tile = stages[stage], *const b_tile = a_tile + TILE_M * kVectors;
    a.store(a_tile), b.store(b_tile);
    __syncthreads();

    // The next tile travels to registers while the tensor cores work on this one.
    if (k + TILE_K < work.k) a.fetch(), b.fetch();
    #pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) {
      a.load(a_tile, vector), b.load(b_tile, vector);
      #pragma unroll
      for (int m = 0; m < kMmasM; ++m)
        #pragma unroll
        for (int n = 0; n < kMmasN; ++n) mma_m8n8k128<IS_XOR>(accum[m][n], a.fragments[m], b.fragments[n]);
    }
  }
  if (!sum_slices<kThreads, int>(accum, problem, work, {partial_sums, counters})) return;

  // Of each 8x8 result, a thread holds two adjacent columns.
  const Epilogue epilogue(problem, work, c, d, {problem, work.corner(), scale_a, scale_b, bias});
  #pragma unroll
  for (int m = 0; m < kMmasM; ++m)
    #pragma unroll
    for (int n = 0; n < kMmasN; ++n)
      epilogue.store<2>(warp_row + 8 * m + lane_id() / 4, warp_column + 8 * n + lane_id() % 4 * 2, accum[m][n]);
}
