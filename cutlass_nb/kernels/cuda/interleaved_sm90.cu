// The interleaved int8 and int4 GEMM on Hopper, over the very same bytes.
//
// A chunk of an interleaved operand is rows of 32 bytes, which is just what one wgmma reads under its 32-byte swizzle.
// TMA is slow on rows so short, so it is told that four of them make one of 128 bytes. It then applies its 128-byte
// swizzle, which XORs address bits 7, 8 and 9 into bits 4, 5 and 6. The first XOR is the 32-byte swizzle; the other two
// only move whole rows about, and the epilogue allows for that.
//
// Hopper has no int4 tensor cores, so for int4 the producer's threads do the copying, and widen each element to a byte.
#include "clamp_epilogue.cuh"
#include "persistent.cuh"
#include "tma.cuh"
#include "vector_cache.cuh"
#include "wgmma.cuh"

constexpr int kConsumers = 2, kTileM = 64 * kConsumers;
constexpr bool kWidens = kOperandBits == 4;
constexpr int kStageChunks = 4, kChunksPerStep = kStageChunks * kOperandBits / 8;  // in shared and in global memory
constexpr int kRowsMerged = 128 / kChunkBytes;

struct Shared {
  struct Stage {
    u8 a[kStageChunks][kTileM][kChunkBytes];
    u8 b[kStageChunks][TILE_N][kChunkBytes];
  } stages[STAGES];
  Ring<CLUSTER> ring;
  VectorCache vectors;
};

// Calls `visit(row, column, piece)` for each of this block's tiles. A cluster takes tiles one above the other.
template <class Visit> __device__ void for_each_corner(const Problem& problem, Visit visit) {
  const TileOrder<CLUSTER, 1> order(ceil_div(problem.m, kTileM), ceil_div(problem.n, TILE_N), 1, problem.log_tile);
  for_each_piece<CLUSTER, false>(order.size(), ceil_div(chunks_of(problem), kChunksPerStep), [&](const Piece& piece) {
    const uint3 tile = order[piece.tile];
    visit(tile.x * kTileM, tile.y * TILE_N, piece);
  });
}

// Each block of a cluster fetches its own A, and a share of B for all of them. Beyond the matrices, TMA gives zeros.
__device__ void produce(Shared& shared, const Problem& problem, const TensorMap& a, const TensorMap& b) {
  const u32 share = blockIdx.x % CLUSTER * (TILE_N / CLUSTER);
  Cursor at;
  for_each_corner(problem, [&](u32 row, u32 column, const Piece& piece) {
    #pragma unroll 1
    for (u32 step = 0; step < piece.end; ++step, at.advance()) {
      const int first = piece.step(step, piece.end) * kStageChunks;
      Shared::Stage& stage = shared.stages[at.stage];
      Mbarrier& full = shared.ring.full[at.stage];
      shared.ring.wait_until_empty(at);
      full.arrive_expecting(sizeof stage);
      a.load(stage.a, full, 0, row / kRowsMerged, first);
      #pragma unroll
      for (int i = 0; i < kStageChunks; ++i)
        b.load<(CLUSTER > 1)>(stage.b[i][share], full, 0, (column + share) / kRowsMerged, first + i,
                              (1 << CLUSTER) - 1);
    }
  });
}

// A producer thread's share of one step of an int4 operand. A chunk's low halves of bytes become one chunk of int8, and
// its high halves another. That shuffles K, but in the same way for A and B.
template <int kRows> struct Widener {
  static constexpr int kPassRows = kWarpgroupSize / 2, kPasses = kRows / kPassRows;
  uint4 held[kChunksPerStep][kPasses];

  __device__ void load(const u8* chunk, i64 stride, int chunks_left, int rows_left) {
    #pragma unroll
    for (int i = 0; i < kChunksPerStep; ++i)
      #pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        const bool inside = i < chunks_left && pass * kPassRows + int(threadIdx.x / 2) < rows_left;
        const uint4* source = reinterpret_cast<const uint4*>(chunk + i * stride) + pass * kWarpgroupSize + threadIdx.x;
        held[i][pass] = inside ? *source : uint4{};
      }
  }

  // Copies each sign bit into the four bits above it: 8 * 30 is 0xf0.
  __device__ static u32 widen(u32 word) { return (word & 0x08080808) * 30 + (word & 0x0f0f0f0f); }

  // Each vector goes where TMA would have put it.
  __device__ void store(u8 (&chunks)[kStageChunks][kRows][kChunkBytes]) const {
    #pragma unroll
    for (int i = 0; i < kStageChunks; ++i)
      #pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        const auto [x, y, z, w] = held[i / 2][pass];
        const int shift = i % 2 * 4;
        *reinterpret_cast<uint4*>(chunks[i][pass * kPassRows] + swizzled<128>(threadIdx.x * kVectorBytes)) =
            {widen(x >> shift), widen(y >> shift), widen(z >> shift), widen(w >> shift)};
      }
  }
};

__device__ void produce(Shared& shared, const Problem& problem, const u8* a, const u8* b) {
  Widener<kTileM> next_a;
  Widener<TILE_N> next_b;
  Cursor at;
  for_each_corner(problem, [&](u32 row, u32 column, const Piece&) {
    #pragma unroll 1
    for (int first = 0; first < chunks_of(problem); first += kChunksPerStep, at.advance()) {
      const int chunks_left = chunks_of(problem) - first;
      next_a.load(a + first * problem.a.ld + i64(row) * kChunkBytes, problem.a.ld, chunks_left,
                  problem.m - row);
      next_b.load(b + first * problem.b.ld + i64(column) * kChunkBytes, problem.b.ld, chunks_left,
                  padded_n(problem) - column);
      shared.ring.wait_until_empty(at);
      next_a.store(shared.stages[at.stage].a);
      next_b.store(shared.stages[at.stage].b);
      publish_to_async();
      shared.ring.full[at.stage].arrive();
    }
  });
}

// Row 8t + i of shared memory holds row 8t + (i ^ t % 4) of the operand. A thread has columns 2q and 2q + 1 of each
// eight, so the low bit of that XOR swaps its pair, and the high bit gives it the pair of its neighbour.
__device__ void store_tile(const Scaling& scaling, const u8* c, u8* d, int3 corner, u32 first_row,
                           int (&accumulators)[TILE_N / 2]) {
  #pragma unroll
  for (int i = 0; i < TILE_N / 2; ++i)
    if (i / 4 % 4 >= 2) accumulators[i] = __shfl_xor_sync(~0u, accumulators[i], 1);

  // A warp holds 16 rows, as two rows of 8x8 tiles.
  #pragma unroll
  for (int half = 0; half < 2; ++half) {
    const u32 eighth = threadIdx.x % kWarpgroupSize / kWarpSize * 2 + half;
    store_row<TILE_N>(scaling, c, d, corner, {0, first_row + 8 * eighth + (lane_id() / 4 ^ eighth % 4)},
                      [&](int t, int i) { return accumulators[4 * t + 2 * half + (i ^ t % 2)]; });
  }
}

__device__ void consume(Shared& shared, const Problem& problem, const u8* c, u8* d, const float* scale_a,
                        const float* scale_b, const ElementBias* bias, int first_row) {
  const Descriptor<kChunkBytes> a(shared.stages[0].a[0][first_row]), b(shared.stages[0].b);
  int accumulators[TILE_N / 2] = {};
  Cursor at;
  for_each_corner(problem, [&](u32 row, u32 column, const Piece&) {
    const int3 corner = make_int3(column, row, 0);
    ScalingInFlight<kConsumers * kWarpgroupSize> fetched{{problem, corner, scale_a, scale_b, bias},
                                                         int(threadIdx.x) - kWarpgroupSize};

    // One stage's batch of wgmma is always in flight; the stage before it can be handed back.
    #pragma unroll 1
    for (int first = 0; first < chunks_of(problem); first += kChunksPerStep, at.advance()) {
      const u32 stage = at.stage * sizeof(Shared::Stage);
      shared.ring.wait_until_full(at);
      wgmma_begin();
      #pragma unroll
      for (int i = 0; i < kStageChunks; ++i)
        wgmma(accumulators, a.plus(stage + i * kTileM * kChunkBytes), b.plus(stage + i * TILE_N * kChunkBytes),
              first + i > 0);
      wgmma_commit();
      wgmma_wait<1>();
      if (first > 0) shared.ring.release(at.previous_stage());
    }
    wgmma_wait<0>();
    if (chunks_of(problem) > 0) shared.ring.release(at.previous_stage());
    pin(accumulators);
    store_tile(fetched.land(shared.vectors), c, d, corner, first_row, accumulators);
  });
}

// How the kernel is given A and B: by tensor maps, or for int4 by pointers.
using Source = conditional<kWidens, const u8*, TensorMap>;

extern "C" __global__ __launch_bounds__((1 + kConsumers) * kWarpgroupSize, 1) __cluster_dims__(CLUSTER, 1, 1)
void interleaved_sm90_gemm(const __grid_constant__ Source a, const __grid_constant__ Source b, const u8* c, u8* d,
                           const float* scale_a, const float* scale_b, const ElementBias* bias,
                           const __grid_constant__ Problem problem) {
  extern __shared__ __align__(1024) Shared storage[];
  Shared& shared = storage[0];
  constexpr int kProducers = kWidens ? kWarpgroupSize : 1;
  shared.ring.init(kProducers, kConsumers * kWarpgroupSize / kWarpSize);
  follow_previous_kernel();

  if (const int warpgroup = warp_id() / 4; warpgroup == 0) {
    shrink_registers<kWidens ? 104 : 40>();
    if (threadIdx.x < kProducers) produce(shared, problem, a, b);
  } else {
    grow_registers<kWidens ? 200 : 232>();
    consume(shared, problem, c, d, scale_a, scale_b, bias, (warpgroup - 1) * 64);
  }
  shared.ring.leave();
}
