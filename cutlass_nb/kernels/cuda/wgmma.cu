// fp16, bf16, fp8 and int8 on Hopper.
//
// wgmma reads its operands straight from shared memory, so no thread ever holds them. All that is left is to keep the
// tensor cores from waiting, and each of the options in capitals removes one cause of that:
//   TMA          one thread asks for a whole tile, in place of every thread copying its vectors
//   WIDTH        rows of 128 bytes, swizzled, in place of 16
//   STAGES       tiles are fetched ahead
//   SPECIALISED  a warpgroup of its own does the fetching, and the others only multiply
//   CLUSTER_M/N  neighbouring blocks fetch their common operand once, and multicast it
//   BOXES        D leaves through shared memory and TMA
//   STREAM_K     the tiles of the last waves are cut along K, so that all blocks finish together
//   TRANSPOSED   the kernel computes D's transpose, so that a tile's N, which has the finer steps, runs down D
// With fewer blocks than tiles, the fetching for one tile also overlaps the epilogue of the one before.
//
// TMA needs rows that start on 16-byte boundaries. The threads do not, so without TMA, A and B may be UNALIGNED.
//
// The fp8 tensor cores keep only about 14 bits of what they accumulate. With PROMOTES they start each stage afresh, and
// the threads add the result to true float32 accumulators. That is also the place to apply scales that vary along K.
#include "persistent.cuh"
#include "split_k.cuh"
#include "staged_epilogue.cuh"
#include "stream_k.cuh"
#include "unaligned.cuh"
#include "vector_cache.cuh"
#include "wgmma_tile.cuh"

using Accumulator = ACCUMULATOR;
constexpr int kConsumerThreads = TILE_M / WARP_M * kWarpgroupSize, kConsumerWarps = kConsumerThreads / kWarpSize;
constexpr int kThreads = kConsumerThreads + SPECIALISED * kWarpgroupSize;
constexpr int kCopiers = TMA ? 1 : SPECIALISED ? kWarpgroupSize : kThreads;
constexpr int kBlocks = CLUSTER_M * CLUSTER_N;
constexpr int kMmas = WARP_M / 64, kSteps = TILE_K * sizeof(Element) / kStepBytes;
// wgmma reads a stage for a whole warpgroup, so one of its warps can hand the stage back, unless each reads scales too.
// In a large cluster that saves much, since every block must hear of it.
constexpr int kWarpsPerRelease = kBlocks == 1 || BLOCK_SCALED ? 1 : 4;
constexpr bool kScalesA = SCALE_A == kPerBlock, kScalesB = SCALE_B == kPerBlock;  // in the main loop
static_assert(!BLOCK_SCALED || (PROMOTES && TMA && TILE_K == 128), "a stage must be one block of K");

// If A has fewer rows than an instruction, only ROWS_A are fetched. wgmma then reads on into B, for rows that D lacks.
using TileA = Tile<ROWS_A, A_IS_K_MAJOR, WIDTH_A, CLUSTER_N>;
using TileB = Tile<TILE_N, B_IS_K_MAJOR, WIDTH_B, CLUSTER_M>;

// A stage's block scales: one for each row of A and, since TMA moves at least 16 bytes, those of four stages of B.
struct alignas(128) BlockScales {
  float a[TILE_M], b[4];
};

constexpr int kScaleBytes = kScalesA * sizeof(BlockScales::a) + kScalesB * sizeof(BlockScales::b);

using Staged = StagedEpilogue<BOXES, HELD_BOXES>;

struct Shared {
  struct Stage {
    TileA a;
    TileB b;
  } stages[STAGES];
#if BOXES
  Staged::Boxes boxes[kConsumerWarps / Staged::kWarps];
#endif
#if BLOCK_SCALED
  BlockScales scales[STAGES];
#endif
#if UNALIGNED_A
  Overhang<TileA> overhangs_a[STAGES];
#endif
#if UNALIGNED_B
  Overhang<TileB> overhangs_b[STAGES];
#endif
  Ring<kBlocks> ring;
  VectorCache vectors;  // which has no memory behind it if there is no scale or bias

  // Without TMA, the producer starts a stage's copies with this.
  __device__ void copy(u32 stage, const Element* a, const Element* b, const Problem& problem, const Work& work) {
#if UNALIGNED_A
    overhangs_a[stage].copy<kCopiers>(stages[stage].a, a, problem.a, work, work.row, problem.m);
#elif !TMA
    stages[stage].a.copy<kCopiers>(a, problem.a, work, work.row, problem.m);
#endif
#if UNALIGNED_B
    overhangs_b[stage].copy<kCopiers>(stages[stage].b, b, problem.b, work, work.column, problem.n);
#elif !TMA
    stages[stage].b.copy<kCopiers>(b, problem.b, work, work.column, problem.n);
#endif
  }

  // Once those have landed, every consumer thread calls this, to make the stage ready for wgmma. A's rows are dealt out
  // from the first thread on and B's from the last, so that a thread takes both only if it must.
  __device__ void finish_copy(u32 stage, const Problem& problem, const Work& work) {
    [[maybe_unused]] const u32 thread = threadIdx.x - SPECIALISED * kWarpgroupSize;
#if UNALIGNED_A
    overhangs_a[stage].realign<kConsumerThreads>(stages[stage].a, problem.a, work, thread);
#endif
#if UNALIGNED_B
    overhangs_b[stage].realign<kConsumerThreads>(stages[stage].b, problem.b, work, kConsumerThreads - 1 - thread);
#endif
    publish_to_async();
    if (UNALIGNED_A || UNALIGNED_B) asm volatile("bar.sync 7, %0;" :: "n"(kConsumerThreads) : "memory");
  }
};

struct Producer {
  Shared& shared;
  const Problem& problem;
  const Element *a, *b;
  const OperandMaps &maps_a, &maps_b;
  const TensorMap &map_scale_a, &map_scale_b;
  const Eviction eviction_a, eviction_b;
  const int warp = warp_id();
  Cursor at;

  // Calls `fills` in the threads that do the filling. TMA needs only one.
  template <class Fills> __device__ void run(Fills fills) const {
    if constexpr (!TMA) fills();
    else if (warp == 0 && elect_one()) fills();
  }

  // Fills the next stage with the tiles that are `k` into this slice of K.
  __device__ void fill(Work work, int k) {
    Mbarrier& full = shared.ring.full[at.stage];
    work.first_k += k, work.k -= k;
    shared.ring.wait_until_empty(at);
#if TMA
    // A cluster's blocks are numbered down its columns. Those in a row share A, and those in a column share B.
    const u32 m = blockIdx.x % CLUSTER_M, n = blockIdx.x % kBlocks / CLUSTER_M;
    constexpr u32 kColumn = (1 << CLUSTER_M) - 1, kRow = ((1 << kBlocks) - 1) / kColumn;
    const int batch_a = problem.a.batch ? work.batch : 0, batch_b = problem.b.batch ? work.batch : 0;
    Shared::Stage& stage = shared.stages[at.stage];
    full.arrive_expecting(TileA::kBytes + TileB::kBytes + kScaleBytes);
    stage.a.load(maps_a, full, work.row, problem.m, work.first_k, batch_a, n, kRow << m, eviction_a);
    stage.b.load(maps_b, full, work.column, problem.n, work.first_k, batch_b, m, kColumn << n * CLUSTER_M, eviction_b);
#if BLOCK_SCALED
    BlockScales& scales = shared.scales[at.stage];
    const u32 block = work.first_k / u32(TILE_K), column = work.column / 128u;
    if (kScalesA) map_scale_a.load(scales.a, full, work.row, block, problem.scale_a.batch ? work.batch : 0);
    if (kScalesB) map_scale_b.load(scales.b, full, block / 4 * 4, column, problem.scale_b.batch ? work.batch : 0);
#endif
#else
    shared.copy(at.stage, a, b, problem, work);
    full.arrive_after_copies();
#endif
    at.advance();
  }
};

struct Consumer {
  Shared& shared;
  const u32 warp, first_row = warp / 4 * WARP_M;  // of this warpgroup, in the tile
  Cursor at;
  Accumulator accum[kMmas][TILE_N / 2] = {};
  // This thread's first row. The shuffle makes the compiler keep it, and not work it out again for every stage.
  const u32 own_row = __shfl_sync(~0u, first_row + threadIdx.x % kWarpgroupSize / kWarpSize * 16 + lane_id() / 4,
                                  lane_id());
  Accumulator products[TILE_N / 2] = {};  // of one stage, if it PROMOTES

  // This warpgroup's operands in the current stage.
  TileA::Where a{shared.stages[0].a.panels[0][0] + TileA::offset(first_row, 0)};
  TileB::Where b{&shared.stages[0].b};

  __device__ void advance() {
    const int bytes = (at.stage == STAGES - 1 ? 1 - STAGES : 1) * int(sizeof(Shared::Stage));
    a.move(bytes), b.move(bytes);
    at.advance();
  }

  __device__ void release(u32 stage) const {
    if (warp % kWarpsPerRelease == 0) shared.ring.release(stage);
  }

  // Starts the wgmma for this warpgroup's i-th 64 rows and the current stage's `step`-th 32 bytes of K.
  template <int kColumn = 0, int kCount>
  __device__ void start(Accumulator (&d)[kCount], int i, int step, bool accumulate) const {
    // A block of 512 threads starts with 128 registers each, and the assembler fits every instruction into those.
    if constexpr (kThreads == 512 && kCount > 96) {
      start<0>(reinterpret_cast<Accumulator(&)[64]>(d), i, step, accumulate);
      start<128>(reinterpret_cast<Accumulator(&)[kCount - 64]>(d[64]), i, step, accumulate);
    } else {
      wgmma<Element, ElementB, A_IS_K_MAJOR, B_IS_K_MAJOR>(d, a.plus(TileA::offset(64 * i, step)),
                                                           b.plus(TileB::offset(kColumn, step)), accumulate);
    }
  }

  // Starts a batch of wgmma on the current stage: its steps from `kFirst` up to `kEnd`.
  template <int kFirst, int kEnd> __device__ void multiply(bool accumulate) {
    wgmma_begin();
    #pragma unroll
    for (int step = kFirst; step < kEnd; ++step)
      #pragma unroll
      for (int i = 0; i < kMmas; ++i) start(accum[i], i, step, accumulate || step > 0);
    wgmma_commit();
  }

  // Multiplies the current stage, which is K's `block`-th, hands it back, and adds its scaled products to the
  // accumulators. While one consumer does the adding, another keeps the tensor cores busy, but not for long. So the
  // move to the next stage, and with `looks_ahead` the wait for it, happen while this one's last batch is running.
  __device__ void multiply_and_promote(u32 block, bool looks_ahead) {
    const u32 stage = at.stage;
    #pragma unroll
    for (int i = 0; i < kMmas; ++i) {
      wgmma_begin();
      #pragma unroll
      for (int step = 0; step < kSteps; ++step) start(products, i, step, step > 0);
      wgmma_commit();

      float scales[2] = {1, 1};  // for this thread's two rows
#if BLOCK_SCALED
      __syncwarp();  // only to keep the assembler from moving these loads up among the wgmma, which they would delay
      const u32 row = own_row + 64 * i;
      for (int half = 0; half < 2; ++half) {
        if constexpr (kScalesA) scales[half] *= shared.scales[at.stage].a[row + 8 * half];
        if constexpr (kScalesB) scales[half] *= shared.scales[at.stage].b[block % 4];
      }
      __syncwarp();  // every lane has read its scales before one of them releases the stage
#endif
      if (i == kMmas - 1) advance();
      if (i == kMmas - 1 && looks_ahead) shared.ring.wait_until_full(at);
      wgmma_wait<0>();
      if (i == kMmas - 1) release(stage);
      pin(products);
      #pragma unroll
      for (int j = 0; j < TILE_N / 2; ++j) accum[i][j] += scales[j / 2 % 2] * products[j];
      pin(accum[i]);
    }
  }

  // Calls `meanwhile` once the tensor cores have been busy for a few stages, if there are so many.
  template <class Meanwhile>
  __device__ void multiply_tile(const Work& work, const Piece& piece, Producer& producer, Meanwhile meanwhile) {
    if (PROMOTES || (SLICES > 1 && work.k == 0)) memset(accum, 0, sizeof accum);
    constexpr bool kLooksAhead = PROMOTES && SPECIALISED;
    if (kLooksAhead && work.k > 0) shared.ring.wait_until_full(at);
    const u32 first_block = u32(work.first_k) / TILE_K, blocks = ceil_div(u32(work.k), TILE_K);
    u32 block = first_block + (SPECIALISED ? piece.step(0, blocks) : 0);  // of K, which the current stage holds
    #pragma unroll 1
    for (int k = 0, fetched = 0; k < work.k; k += TILE_K) {
      if constexpr (!SPECIALISED) {
        // With nobody else to do it, a consumer stops to fill the stages that are free.
        producer.run([&] {
          #pragma unroll 1
          for (; fetched < work.k && fetched - k < STAGES * TILE_K; fetched += TILE_K) producer.fill(work, fetched);
        });
        __syncwarp();
      }
      if (!kLooksAhead) shared.ring.wait_until_full(at);
      if constexpr (!TMA) shared.finish_copy(at.stage, producer.problem, work);
      if constexpr (PROMOTES) {
        multiply_and_promote(block, kLooksAhead && k + TILE_K < work.k);
        // This follows `piece.step`, which would itself take long enough to hold up the next wgmma.
        block += SPECIALISED && piece.backward ? -1 : 1;
        if (STREAM_K && block == first_block + blocks) block = first_block;
      } else if constexpr (SPECIALISED) {
        // The stage before is handed back once the tensor cores have enough of this one in hand. With a second
        // consumer to keep them busy, one step is enough.
        constexpr int kLead = kConsumerThreads > kWarpgroupSize ? 1 : kSteps;
        multiply<0, kLead>(k > 0);
        wgmma_wait<1>();
        if (k > 0) release(at.previous_stage());
        if constexpr (kLead < kSteps) multiply<kLead, kSteps>(true);
      } else {
        multiply<0, kSteps>(k > 0);
        wgmma_wait<0>();
        release(at.stage);
      }
      if constexpr (!PROMOTES) advance();
      if (SPECIALISED && k == 8 * TILE_K) meanwhile();
    }
    if constexpr (PROMOTES) return;
    wgmma_wait<0>();
    if (SPECIALISED && work.k > 0) release(at.previous_stage());
    #pragma unroll
    for (int i = 0; i < kMmas; ++i) pin(accum[i]);
  }
};

__device__ TileOrder<CLUSTER_M, CLUSTER_N, BANDS_OF_ROWS> tile_order(const Problem& problem, int batches) {
  return {u32(ceil_div(problem.m, TILE_M)), u32(ceil_div(problem.n, TILE_N)), u32(batches * SLICES), problem.log_tile};
}

// Asks the L2 cache for this block's first stage. That is safe while the kernel before is still running, even if it
// writes to A or B, because its writes go to the same cache. Asking for more stages only delays the real loads.
__device__ void prefetch(Shared::Stage& stage, const Problem& problem, int batches, const OperandMaps& a,
                         const OperandMaps& b) {
  const auto [m, n, layer] = tile_order(problem, batches)[blockIdx.x / kBlocks];
  const Work work(problem, m, n, layer / SLICES, layer % SLICES);
  if (work.k == 0) return;  // an empty slice starts at the end of K, and TMA refuses a box that starts unaligned
  stage.a.prefetch(a, work.row, problem.m, work.first_k, problem.a.batch ? work.batch : 0, n % CLUSTER_N);
  stage.b.prefetch(b, work.column, problem.n, work.first_k, problem.b.batch ? work.batch : 0, m % CLUSTER_M);
}

// Calls `visit(work, piece)` for each of this block's tiles, or slices or pieces of one.
template <class Visit> __device__ void for_each_work(const Problem& problem, int batches, Visit visit) {
  const auto order = tile_order(problem, batches);
  for_each_piece<kBlocks, STREAM_K>(order.size(), ceil_div(problem.k, TILE_K), [&](const Piece& piece) {
    const auto [m, n, layer] = order[piece.tile];
    Work work(problem, m, n, layer / SLICES, layer % SLICES);
    if (STREAM_K) work.first_k = piece.begin * TILE_K, work.k = min(piece.end * TILE_K, problem.k) - work.first_k;
    visit(work, piece);
  });
}

// A barrier for the consumers alone, which tells them whether any voted true.
__device__ bool sync_consumers(bool vote) {
  u32 any;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, 1, %2, p; selp.u32 %0, 1, 0, p; }"
               : "=r"(any) : "r"(u32(vote)), "n"(kConsumerThreads) : "memory");
  return __any_sync(~0u, any);  // as in `warp_id`
}

extern "C" __global__ __launch_bounds__(kThreads, 1)
#if CLUSTER_M * CLUSTER_N > 1
__cluster_dims__(kBlocks, 1, 1)
#endif
void wgmma_gemm(const Element* a, const ElementB* b, const ElementC* c, ElementD* d, const float* scale_a,
                const float* scale_b, const ElementBias* bias, const __grid_constant__ Problem problem,
                void* partial_sums, int* counters, int batches, bool evicts_a, bool evicts_b, bool evicts_d,
                const __grid_constant__ OperandMaps maps_a, const __grid_constant__ OperandMaps maps_b,
                const __grid_constant__ TensorMap map_d, const __grid_constant__ TensorMap map_scale_a,
                const __grid_constant__ TensorMap map_scale_b) {
  extern __shared__ __align__(1024) Shared storage[];
  Shared& shared = storage[0];
  if (TMA && threadIdx.x == kWarpSize && problem.k > 0) maps_a.whole.prefetch(), maps_b.whole.prefetch();
  shared.ring.init(kCopiers, kConsumerWarps / kWarpsPerRelease);
  if (TMA && PERSISTENT && threadIdx.x == kWarpSize) prefetch(shared.stages[0], problem, batches, maps_a, maps_b);
  __syncwarp();
  follow_previous_kernel();

  Producer producer{shared, problem, a, reinterpret_cast<const Element*>(b), maps_a, maps_b, map_scale_a, map_scale_b,
                    evicts_a ? kEvictFirst : kEvictNormal, evicts_b ? kEvictFirst : kEvictNormal};
  constexpr bool kTradesRegisters = SPECIALISED && TMA && kThreads > 256;

  // Consumer warps are counted from 0.
  if (const int warp = warp_id() - SPECIALISED * 4; warp < 0) {
    if constexpr (kTradesRegisters) shrink_registers<40>();
    producer.run([&] {
      for_each_work(problem, batches, [&](const Work& work, const Piece& piece) {
        #pragma unroll 1
        for (u32 i = 0, k_tiles = ceil_div(work.k, TILE_K); i < k_tiles; ++i)
          producer.fill(work, piece.step(i, k_tiles) * TILE_K);
      });
    });
  } else {
    if constexpr (kTradesRegisters) grow_registers<CONSUMER_REGISTERS>();
    const u32 thread = threadIdx.x - SPECIALISED * kWarpgroupSize, k_tiles = ceil_div(problem.k, TILE_K);
    const Workspace workspace{partial_sums, counters};
    Consumer consumer{shared, u32(warp)};
#if BOXES
    Staged staged{shared.boxes[warp / Staged::kWarps], map_d, evicts_d ? kEvictFirst : kEvictNormal, problem, d};
    const auto meanwhile = [&] { staged.flush(); };
#else
    const auto meanwhile = [] {};
#endif
    for_each_work(problem, batches, [&](const Work& work, const Piece& piece) {
      ScalingInFlight<kConsumerThreads> fetched{{problem, work.corner(), scale_a, scale_b, bias}, int(thread)};
      consumer.multiply_tile(work, piece, producer, meanwhile);
      const Scaling scaling = fetched.land(shared.vectors);
      if (work.row >= problem.m || work.column >= problem.n) return;  // it only helped its cluster to fetch
      auto& accum = reinterpret_cast<Accumulator(&)[kMmas * TILE_N / 2]>(consumer.accum);
      if (!sum_slices<kConsumerThreads, true>(accum, problem, work, workspace, thread, sync_consumers)) return;
      if (STREAM_K && !join_pieces<kBlocks, kConsumerWarps>(accum, piece, k_tiles, workspace, warp)) return;

      // Of each instruction's 64 rows, a warp holds 16.
      const Epilogue epilogue(problem, work, c, d, scaling);
      #pragma unroll
      for (int i = 0; i < kMmas; ++i) {
        const int row = consumer.first_row + 64 * i + warp % 4 * 16;
#if BOXES
        staged.store(epilogue, work, row, consumer.accum[i]);
#else
        #pragma unroll
        for (int j = 0; j < TILE_N / 4; ++j)
          epilogue.store<2>(row + j % 2 * 8 + lane_id() / 4, j / 2 * 8 + lane_id() % 4 * 2, consumer.accum[i] + 2 * j);
#endif
      }
    });
#if BOXES
    staged.finish();
#endif
  }
  shared.ring.leave();
}
