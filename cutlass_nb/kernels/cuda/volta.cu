// fp16 on the first tensor cores, Volta's, with float32 accumulators.
//
// Volta has neither cp.async nor ldmatrix. Tiles go from global to shared memory through registers, and each lane loads
// its own fragments with plain 16-byte loads. CUTLASS's three Volta layouts make those loads, and the stores before
// them, free of bank conflicts. From Ampere on there is no such tensor core, and ptxas turns m8n8k4 into FFMAs.
#include "epilogue.cuh"
#include "split_k.cuh"
#include "tile_reader.cuh"

constexpr int kWarpsM = TILE_M / WARP_M, kThreads = kWarpsM * (TILE_N / WARP_N) * kWarpSize;
constexpr int kMmasM = WARP_M / 16, kMmasN = WARP_N / 16;
static_assert(TILE_K == 32, "Crosswise is made for sixteen lanes that store four rows of 32 elements");
static_assert(TILE_M >= 64 && TILE_N >= 64, "the Congruous layouts permute 64 elements at a time");

// Four elements: a lane's share of A or of B in one instruction.
using Fragment = uint2;

// Four separate products of 8x4 by 4x8. Each is made by a quad pair: lanes 4q to 4q+3, and those 16 above them.
// A lane holds all four k of one row of an operand that is K-major, and one k of four rows of one that is not.
__device__ void mma_m8n8k4(float (&d)[8], Fragment a, Fragment b) {
#define MMA(orders)                                                                                                 \
  asm("mma.sync.aligned.m8n8k4" orders ".f32.f16.f16.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, {%10, %11},"   \
      " {%0, %1, %2, %3, %4, %5, %6, %7};"                                                                          \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])              \
      : "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y))
  if constexpr (A_IS_K_MAJOR && B_IS_K_MAJOR) MMA(".row.col");
  else if constexpr (A_IS_K_MAJOR) MMA(".row.row");
  else if constexpr (B_IS_K_MAJOR) MMA(".col.col");
  else MMA(".col.row");
#undef MMA
}

// The layouts give the place, in elements, of a vector of a tile that is `kSize` along M or N. This is
// VoltaTensorOpMultiplicandCongruous for A and BCongruous for B: eight vectors of four k are dealt to four rows.
template <bool kIsA, int kSize> __device__ u32 congruous(u32 span, u32 k) {
  const u32 vector = span / 8 % 8, row = kIsA ? vector / 2 : vector % 4, side = kIsA ? vector % 2 : vector / 4;
  return (k / 4 * 4 + row) * kSize + span / 64 * 64 + (side * 4 + (k % 4 ^ row)) * 8;
}

// VoltaTensorOpMultiplicandCrosswise: a row holds the same four k of every row of A, or column of B.
template <int kSize> __device__ u32 crosswise(u32 span, u32 k) {
  const u32 shuffled = span % 4 * 4 + (span / 4 % 4 ^ span / 16 % 2 * 2 ^ k / 8 % 4);
  return (k / 4 * kSize + span / 16 * 16 + shuffled) * 4;
}

// A or B, from global memory to a warp's registers.
template <bool kIsA, int kSize, int kWarpSpan, bool kKMajor> struct Operand {
  using Reader = TileReader<kSize, kKMajor, kThreads>;
  Reader reader;
  u32 quad_start;
  typename Reader::Access held[Reader::kPasses];
  Fragment fragments[kWarpSpan / 16];

  // Of every 32 rows or columns, a quad takes eight adjacent ones: four for one instruction and four for the next.
  // The quad pairs stand two by two, so two of them read the same A and two the same B.
  __device__ Operand(const Reader& reader, u32 warp_start)
      : reader(reader), quad_start(warp_start + lane_id() / 16 * 16 + lane_id() / (kIsA ? 4 : 8) % 2 * 8) {}

  __device__ void fetch() { reader.fetch(held); }

  __device__ void store(Element* tile) const {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass) {
      if (!Reader::has_share(pass)) continue;
      const u32 row = Reader::row(pass), start = Reader::start();
      const uint4 vector = reinterpret_cast<const uint4&>(held[pass]);
      if constexpr (kKMajor) {
        *reinterpret_cast<uint2*>(tile + crosswise<kSize>(row, start)) = make_uint2(vector.x, vector.y);
        *reinterpret_cast<uint2*>(tile + crosswise<kSize>(row, start + 4)) = make_uint2(vector.z, vector.w);
      } else {
        *reinterpret_cast<uint4*>(tile + congruous<kIsA, kSize>(start, row)) = vector;
      }
    }
  }

  // Each load brings two fragments. In Crosswise they are rows four apart, which its XOR swaps in every other eight k.
  __device__ void load(const Element* tile, int k) {
    const bool swapped = kKMajor && k / 8 % 2;
    #pragma unroll
    for (int i = 0; i < kWarpSpan / 32; ++i) {
      const u32 span = quad_start + 32 * i, member = lane_id() % 4;
      const u32 place = kKMajor ? crosswise<kSize>(span + member + 4 * swapped, k)
                                : congruous<kIsA, kSize>(span, k + member);
      const uint4 vector = *reinterpret_cast<const uint4*>(tile + place);
      fragments[2 * i + swapped] = make_uint2(vector.x, vector.y);
      fragments[2 * i + !swapped] = make_uint2(vector.z, vector.w);
    }
  }
};

extern "C" __global__ __launch_bounds__(kThreads) void volta_gemm(
    const Element* a_matrix, const Element* b_matrix, const ElementC* c, ElementD* d, const float* scale_a,
    const float* scale_b, const ElementBias* bias, const Problem problem, void* partial_sums, int* counters) {
  extern __shared__ __align__(128) Element stages[][(TILE_M + TILE_N) * TILE_K];
  const Work work = Work::of_block(problem);
  if (work.is_idle(problem)) return;

  const u32 warp = threadIdx.x / kWarpSize, warp_row = warp % kWarpsM * WARP_M, warp_column = warp / kWarpsM * WARP_N;
  Operand<true, TILE_M, WARP_M, A_IS_K_MAJOR> a({a_matrix, problem.a, work, work.row, problem.m}, warp_row);
  Operand<false, TILE_N, WARP_N, B_IS_K_MAJOR> b({b_matrix, problem.b, work, work.column, problem.n}, warp_column);
  float accum[kMmasM][kMmasN][8] = {};

  follow_previous_kernel();
  a.fetch(), b.fetch();
  #pragma unroll 1
  for (int k = 0, stage = 0; k < work.k; k += TILE_K, stage ^= 1) {
    // With two stages one barrier is enough: a slow warp may still be reading the other.
    Element *const a_tile = stages[stage], *const b_tile = a_tile + TILE_M * TILE_K;
    a.store(a_tile), b.store(b_tile);
    __syncthreads();

    // The next tile travels to registers while the tensor cores work on this one.
    if (k + TILE_K < work.k) a.fetch(), b.fetch();
    #pragma unroll
    for (int step = 0; step < TILE_K; step += 4) {
      a.load(a_tile, step), b.load(b_tile, step);
      #pragma unroll
      for (int m = 0; m < kMmasM; ++m)
        #pragma unroll
        for (int n = 0; n < kMmasN; ++n) mma_m8n8k4(accum[m][n], a.fragments[m], b.fragments[n]);
    }
  }
  if (!sum_slices<kThreads, float>(accum, problem, work, {partial_sums, counters})) return;

  // A lane's eight accumulators are four pairs of adjacent columns: in two of its own quad's rows, for both quads'
  // columns.
  const Epilogue epilogue(problem, work, c, d, {problem, work.corner(), scale_a, scale_b, bias});
  const u32 row = a.quad_start + (lane_id() & 1), column = (b.quad_start & ~16) + (lane_id() & 2);
  #pragma unroll
  for (int m = 0; m < kMmasM; ++m)
    #pragma unroll
    for (int n = 0; n < kMmasN; ++n)
      #pragma unroll
      for (int pair = 0; pair < 4; ++pair)
        epilogue.store<2>(row + m / 2 * 32 + m % 2 * 4 + pair % 2 * 2, column + n / 2 * 32 + n % 2 * 4 + pair / 2 * 16,
                          accum[m][n] + 2 * pair);
}
