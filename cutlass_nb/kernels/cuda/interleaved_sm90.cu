// The interleaved int8 GEMM on Hopper, over the very same bytes.
//
// A chunk of an interleaved operand is lines of 32 bytes, which is just what one wgmma reads under its 32-byte swizzle.
// TMA is slow on rows so short, so it is told that four lines make one row of 128 bytes. It then applies its 128-byte
// swizzle, which XORs address bits 7, 8 and 9 into bits 4, 5 and 6. The first XOR is the 32-byte swizzle; the other two
// only move whole lines about, and the epilogue allows for that.
//
// One thread starts the copies while two warpgroups multiply. Blocks are persistent: each works through many tiles,
// and the copies for the next run during this one's epilogue.
#include "clamp_epilogue.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

constexpr int kConsumers = 2, kTileM = 64 * kConsumers;
constexpr int kStageChunks = 4;
constexpr int kLinesPerRow = 128 / kChunkBytes;

struct Shared {
  struct Stage {
    u8 a[kStageChunks][kTileM][kChunkBytes];
    u8 b[kStageChunks][TILE_N][kChunkBytes];
  } stages[STAGES];
  Mbarrier full[STAGES], empty[STAGES];
};

// Calls `visit(row, column)` for each of this block's tiles. A cluster takes tiles one above the other. Clusters are
// dealt back and forth across bands of rows, so that those running at one time cover a square of D and share operands
// in the L2 cache.
template <class Visit> __device__ void for_each_tile(const Problem& problem, Visit visit) {
  const u32 down = ceil_div(problem.m, CLUSTER * kTileM), across = ceil_div(problem.n, TILE_N);
  const u32 band_tiles = across << problem.log_tile;
  for (u32 tile = blockIdx.x / CLUSTER; tile < down * across; tile += gridDim.x / CLUSTER) {
    const u32 band = tile / band_tiles, within = tile % band_tiles;
    const u32 top = band << problem.log_tile, height = min(1 << problem.log_tile, down - top);
    const u32 m = top + within % height, n = band % 2 ? across - 1 - within / height : within / height;
    visit((m * CLUSTER + blockIdx.x % CLUSTER) * kTileM, n * TILE_N);
  }
}

// Each block of a cluster fetches its own A, and a share of B for all of them. Beyond the matrices, TMA gives zeros.
__device__ void produce(Shared& shared, const Problem& problem, const TensorMap& a, const TensorMap& b) {
  const u32 share = blockIdx.x % CLUSTER * (TILE_N / CLUSTER);
  const int steps = ceil_div(problem.chunks, kStageChunks);
  Cursor<STAGES> at;
  bool backward = true;
  for_each_tile(problem, [&](u32 row, u32 column) {
    // Integers may be summed in any order, so each tile starts at the end of K that is still in the L2 cache.
    backward = !backward;
    #pragma unroll 1
    for (int step = 0; step < steps; ++step, at.advance()) {
      const int first = (backward ? steps - 1 - step : step) * kStageChunks;
      Shared::Stage& stage = shared.stages[at.stage];
      Mbarrier& full = shared.full[at.stage];
      shared.empty[at.stage].wait(at.parity ^ 1);  // on the first lap, this passes at once
      full.arrive_expecting(sizeof stage);
      a.load(stage.a, full, 0, row / kLinesPerRow, first);
      #pragma unroll
      for (int i = 0; i < kStageChunks; ++i)
        b.load<CLUSTER>(stage.b[i][share], full, 0, (column + share) / kLinesPerRow, first + i);
    }
  });
}

// Line 8t + i of shared memory holds line 8t + (i ^ t % 4) of the operand. A thread has columns 2q and 2q + 1 of each
// eight, so the low bit of that XOR swaps its pair, and the high bit gives it the pair of its neighbour.
__device__ void store_tile(const Problem& problem, const u8* c, u8* d, u32 row, u32 column,
                           int (&accumulators)[TILE_N / 2]) {
  #pragma unroll
  for (int i = 0; i < TILE_N / 2; ++i)
    if (i / 4 % 4 >= 2) accumulators[i] = __shfl_xor_sync(~0u, accumulators[i], 1);

  // A warp holds 16 rows, as two rows of 8x8 tiles.
  #pragma unroll
  for (int half = 0; half < 2; ++half) {
    const u32 eighth = threadIdx.x % kWarpgroupSize / kWarpSize * 2 + half;
    store_row<TILE_N>(problem, c, d, row + 8 * eighth + (lane_id() / 4 ^ eighth % 4), column,
                      [&](int t, int i) { return accumulators[4 * t + 2 * half + (i ^ t % 2)]; });
  }
}

__device__ void consume(Shared& shared, const Problem& problem, const u8* c, u8* d, int first_row) {
  const Descriptor<kChunkBytes> a(shared.stages[0].a[0][first_row]), b(shared.stages[0].b);
  int accumulators[TILE_N / 2] = {};
  Cursor<STAGES> at;

  // Every block of the cluster writes to a stage, so each must hear that it is free.
  const auto release_previous_stage = [&] {
    if (lane_id() < CLUSTER) shared.empty[at.previous_stage()].arrive_in<CLUSTER>(lane_id());
  };

  for_each_tile(problem, [&](u32 row, u32 column) {
    // One stage's batch of wgmma is always in flight; the stage before it can be handed back.
    #pragma unroll 1
    for (int first = 0; first < problem.chunks; first += kStageChunks, at.advance()) {
      const u32 stage = at.stage * sizeof(Shared::Stage);
      shared.full[at.stage].wait(at.parity);
      wgmma_begin();
      #pragma unroll
      for (int i = 0; i < kStageChunks; ++i)
        wgmma(accumulators, a.plus(stage + i * kTileM * kChunkBytes), b.plus(stage + i * TILE_N * kChunkBytes),
              first + i > 0);
      wgmma_commit();
      wgmma_wait<1>();
      if (first > 0) release_previous_stage();
    }
    wgmma_wait<0>();
    if (problem.chunks > 0) release_previous_stage();
    pin(accumulators);
    store_tile(problem, c, d, row + first_row, column, accumulators);
  });
}

extern "C" __global__ __launch_bounds__((1 + kConsumers) * kWarpgroupSize, 1) __cluster_dims__(CLUSTER, 1, 1)
void interleaved_sm90_gemm(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, const u8* c, u8* d,
                           const __grid_constant__ Problem problem) {
  extern __shared__ __align__(1024) Shared storage[];
  Shared& shared = storage[0];

  if (threadIdx.x < STAGES) {
    shared.full[threadIdx.x].init(1);
    shared.empty[threadIdx.x].init(CLUSTER * kConsumers * kWarpgroupSize / kWarpSize);  // every consumer warp
  }
  cluster_sync();
  follow_previous_kernel();

  // The shuffle tells the compiler that a whole warp agrees, so that descriptors can live in uniform registers.
  const int warpgroup = __shfl_sync(~0u, threadIdx.x / kWarpgroupSize, 0);
  if (warpgroup == 0) {
    shrink_registers<40>();
    if (threadIdx.x == 0) produce(shared, problem, a, b);
  } else {
    grow_registers<232>();
    consume(shared, problem, c, d, (warpgroup - 1) * 64);
  }

  // No block may leave while another might still arrive at its barriers.
  cluster_sync();
}
