// The interleaved int8 GEMM on Hopper, over the very same bytes.
//
// A chunk of an interleaved operand is lines of 32 bytes, which is just what one wgmma reads under its 32-byte
// swizzle. TMA is slow on lines so short, so one warpgroup copies chunks with cp.async while two others multiply.
// Blocks are persistent: each works through many tiles, and the copies for the next run during this one's epilogue.
#include "clamp_epilogue.cuh"
#include "pipeline.cuh"
#include "wgmma.cuh"

constexpr int kConsumers = 2, kTileM = 64 * kConsumers;
constexpr int kStageChunks = 4;

struct Shared {
  struct Stage {
    u8 a[kStageChunks][kTileM][kChunkBytes];
    u8 b[kStageChunks][TILE_N][kChunkBytes];
  } stages[STAGES];
  Mbarrier full[STAGES], empty[STAGES];
};

// Calls `visit(row, column)` for each of this block's tiles. Tiles are dealt across bands of rows, so that the blocks
// running at one time cover a patch of D that is nearly square, and share their operands in the L2 cache.
template <class Visit> __device__ void for_each_tile(const Problem& problem, Visit visit) {
  const u32 down = ceil_div(problem.m, kTileM), across = ceil_div(problem.n, TILE_N);
  const u32 band_tiles = across << problem.log_tile;
  for (u32 tile = blockIdx.x; tile < down * across; tile += gridDim.x) {
    const u32 top = tile / band_tiles << problem.log_tile, within = tile % band_tiles;
    const u32 height = min(1 << problem.log_tile, down - top);
    visit((top + within % height) * kTileM, within / height * TILE_N);
  }
}

// The producer copies one chunk of a tile, each thread a vector out of every 64 lines. Whatever lies beyond the matrix
// becomes zero.
template <int kLines> __device__ void copy_chunk(u32 to, const u8* from, int lines_left) {
  #pragma unroll
  for (int first = 0; first < kLines; first += kWarpgroupSize / 2)
    copy_async(to + first * kChunkBytes, from + first * kChunkBytes, first < lines_left);
}

__device__ void produce(Shared& shared, const Problem& problem, const u8* a, const u8* b) {
  // The 32-byte swizzle: lines 4 to 7 of every eight have their halves exchanged.
  const int line = threadIdx.x / 2;
  const u32 swizzled = (threadIdx.x ^ line / 4 % 2) * kVectorBytes;

  Cursor<STAGES> at;
  for_each_tile(problem, [&](int row, int column) {
    const u8* from_a = a + i64(row) * kChunkBytes + threadIdx.x * kVectorBytes;
    const u8* from_b = b + i64(column) * kChunkBytes + threadIdx.x * kVectorBytes;

    for (int first = 0; first < problem.chunks; first += kStageChunks, at.advance()) {
      shared.empty[at.stage].wait(at.parity ^ 1);  // on the first lap, this passes at once
      const u32 to_a = shared_address(shared.stages[at.stage].a) + swizzled, to_b = to_a + sizeof(Shared::Stage::a);
      #pragma unroll
      for (int i = 0; i < kStageChunks; ++i, from_a += problem.stride_a, from_b += problem.stride_b) {
        const bool inside = first + i < problem.chunks;
        copy_chunk<kTileM>(to_a + i * kTileM * kChunkBytes, from_a, inside ? problem.m - row - line : 0);
        copy_chunk<TILE_N>(to_b + i * TILE_N * kChunkBytes, from_b, inside ? problem.n - column - line : 0);
      }
      shared.full[at.stage].arrive_after_copies();
    }
  });
}

__device__ void consume(Shared& shared, const Problem& problem, const u8* c, u8* d, int first_row) {
  const int thread = threadIdx.x % kWarpgroupSize;
  const Descriptor<kChunkBytes> a(shared.stages[0].a[0][first_row]), b(shared.stages[0].b);
  int accumulators[TILE_N / 2] = {};
  Cursor<STAGES> at;
  for_each_tile(problem, [&](int row, int column) {
    // One stage's batch of wgmma is always in flight; the stage before it can be handed back.
    #pragma unroll 1
    for (int first = 0; first < problem.chunks; first += kStageChunks, at.advance()) {
      const u32 stage = at.stage * sizeof(Shared::Stage);
      shared.full[at.stage].wait(at.parity);
      fence_async_proxy();
      wgmma_begin();
      #pragma unroll
      for (int i = 0; i < kStageChunks; ++i)
        wgmma(accumulators, a.plus(stage + i * kTileM * kChunkBytes), b.plus(stage + i * TILE_N * kChunkBytes), first + i > 0);
      wgmma_commit();
      wgmma_wait<1>();
      if (first > 0 && lane_id() == 0) shared.empty[at.previous_stage()].arrive();
    }
    wgmma_wait<0>();
    if (problem.chunks > 0 && lane_id() == 0) shared.empty[at.previous_stage()].arrive();
    pin(accumulators);

    // A warp holds 16 rows, as two rows of 8x8 tiles.
    #pragma unroll
    for (int half = 0; half < 2; ++half)
      store_row<TILE_N>(problem, c, d, row + first_row + thread / kWarpSize * 16 + half * 8 + lane_id() / 4, column,
                        [&](int n) { return accumulators + 4 * n + 2 * half; });
  });
}

extern "C" __global__ __launch_bounds__((1 + kConsumers) * kWarpgroupSize, 1) void interleaved_sm90_gemm(
    const u8* a, const u8* b, const u8* c, u8* d, const __grid_constant__ Problem problem) {
  extern __shared__ __align__(1024) Shared storage[];
  Shared& shared = storage[0];

  if (threadIdx.x < STAGES) {
    shared.full[threadIdx.x].init(kWarpgroupSize);                            // every thread of the producer
    shared.empty[threadIdx.x].init(kConsumers * kWarpgroupSize / kWarpSize);  // every warp of the consumers
  }
  __syncthreads();

  // The shuffle tells the compiler that a whole warp agrees, so that descriptors can live in uniform registers.
  const int warpgroup = __shfl_sync(~0u, threadIdx.x / kWarpgroupSize, 0);
  if (warpgroup == 0) {
    shrink_registers<40>();
    produce(shared, problem, a, b);
  } else {
    grow_registers<232>();
    consume(shared, problem, c, d, (warpgroup - 1) * 64);
  }
}
