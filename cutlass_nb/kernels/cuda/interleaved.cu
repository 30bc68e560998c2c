// The interleaved int8 and int4 tensor-core GEMM, after the design of CUTLASS 2.x for Turing.
//
// A block computes one tile of D. Tiles of A and B go from global memory through registers into one of two stages of
// shared memory, from there by ldmatrix into fragments, and into the tensor cores. The names in capitals are defined
// by DefaultGemm, which has checked that they fit together.
#include "clamp_epilogue.cuh"
#include "semaphore.cuh"
#include "tensor_core.cuh"

constexpr int kWarpsM = TILE_M / WARP_M, kWarpsN = TILE_N / WARP_N, kPartitionsK = TILE_K / WARP_K;
constexpr int kThreads = kWarpsM * kWarpsN * kPartitionsK * kWarpSize;
constexpr int kPartitionThreads = kThreads / kPartitionsK;

constexpr int kStages = 2;
constexpr int kTileChunks = TILE_K / kInterleave;
constexpr int kSteps = 2 * WARP_K / kInterleave;  // an instruction takes half a chunk
constexpr int kMmasM = WARP_M / 8, kMmasN = WARP_N / 8;

using Accumulators = int[kMmasM][kMmasN][2];

// TensorOpMultiplicandCrosswise, in bytes. A chunk of four rows spans the 32 banks once, and the XOR moves the
// next four rows' vectors to other banks, so that the eight rows of an ldmatrix never collide.
constexpr int kBanksBytes = 128, kRowBytes = kStages * kTileChunks * kChunkBytes;

__device__ u32 crosswise(u32 row, u32 half) {
  const u32 group = row / 4, slot = row % 4 * 2 + half;
  return group * 4 * kRowBytes + (slot ^ group % 4) * kVectorBytes;
}

// The pattern repeats for each chunk and every 16 rows, so a thread computes it once and then adds constants.
__device__ constexpr u32 advance(u32 rows, u32 chunks) { return rows * kRowBytes + chunks * kBanksBytes; }

// One thread's share of a tile of A or B, on its way from global to shared memory. Consecutive threads take consecutive
// vectors, two to a row, so a warp reads 512 adjacent bytes.
template <int kRows> struct TileCopy {
  static constexpr int kPassRows = kThreads / 2, kPasses = ceil_div(kRows, kPassRows);

  const u8* source;  // this thread's first vector of the next chunk
  i64 stride;
  int rows_left;
  uint4 held[kTileChunks][kPasses] = {};

  __device__ TileCopy(const u8* matrix, i64 stride, int rows, int first_row, int first_chunk)
      : source(matrix + first_chunk * stride + i64(first_row) * kChunkBytes + threadIdx.x * kVectorBytes),
        stride(stride), rows_left(min(rows - first_row, kRows) - threadIdx.x / 2) {}

  // Beyond the matrix, a register keeps its old value. Such rows reach no part of D, and `clear` deals with K.
  __device__ void load(int chunks_left) {
    #pragma unroll
    for (int chunk = 0; chunk < kTileChunks; ++chunk, source += stride)
      #pragma unroll
      for (int pass = 0; pass < kPasses; ++pass)
        if (chunk < chunks_left && pass * kPassRows < rows_left)
          held[chunk][pass] = reinterpret_cast<const uint4*>(source)[pass * kThreads];
  }

  // Zeros in either operand are enough to cancel a chunk that lies past the end of K. The first never does.
  __device__ void clear(int chunks_left) {
    #pragma unroll
    for (int chunk = 1; chunk < kTileChunks; ++chunk)
      #pragma unroll
      for (int pass = 0; pass < kPasses; ++pass)
        if (chunk >= chunks_left) held[chunk][pass] = {};
  }

  __device__ void store(u8* stage) const {
    u8* const first = stage + crosswise(threadIdx.x / 2, threadIdx.x % 2);
    #pragma unroll
    for (int chunk = 0; chunk < kTileChunks; ++chunk)
      #pragma unroll
      for (int pass = 0; pass < kPasses; ++pass)
        if (kRows % kPassRows == 0 || pass * kPassRows + threadIdx.x / 2 < kRows)
          *reinterpret_cast<uint4*>(first + advance(pass * kPassRows, chunk)) = held[chunk][pass];
  }
};

// A warp's operand for two steps along K, the halves of a chunk: a register for each eight of its rows.
template <int kMmas> struct Fragments {
  static constexpr int kAtOnce = kMmas % 4 == 0 ? 4 : kMmas % 2 == 0 ? 2 : 1;
  u32 addresses[2];  // of the row that this lane gives to the first ldmatrix
  u32 registers[2][kMmas];

  __device__ Fragments(const u8* shared, u32 first_row, u32 first_chunk) {
    const u32 row = first_row + lane_id() % (8 * kAtOnce);
    for (int half = 0; half < 2; ++half)
      addresses[half] = shared_address(shared) + crosswise(row, half) + advance(0, first_chunk);
    pin(addresses);
  }

  // Eight rows on, the XOR differs in its second bit.
  __device__ void load(u32 stage, int step) {
    #pragma unroll
    for (int i = 0; i < kMmas; i += kAtOnce) {
      const u32 address = addresses[step % 2] ^ i % 2 * 2 * kVectorBytes;
      ldmatrix<kAtOnce>(registers[step % 2] + i, address + stage + advance(8 * i, step / 2));
    }
  }
};

__device__ void add(int (&pair)[2], int2 other) {
  pair[0] = add_partial_sums<SATURATE>(pair[0], other.x);
  pair[1] = add_partial_sums<SATURATE>(pair[1], other.y);
}

// Sliced-K: warps that took different parts of a tile's K hand their accumulators to the first, eight rows at a time.
__device__ void sum_partitions(Accumulators& accumulators, int2* shared) {
  #pragma unroll
  for (int m = 0; m < kMmasM; ++m) {
    __syncthreads();
    #pragma unroll
    for (int n = 0; n < kMmasN; ++n)
      shared[n * kThreads + threadIdx.x] = {accumulators[m][n][0], accumulators[m][n][1]};
    __syncthreads();
    if (threadIdx.x >= kPartitionThreads) continue;
    #pragma unroll
    for (int n = 0; n < kMmasN; ++n)
      for (int p = 1; p < kPartitionsK; ++p)
        add(accumulators[m][n], shared[n * kThreads + p * kPartitionThreads + threadIdx.x]);
  }
}

// Serial split-K: blocks that took different slices of K add their accumulators in turn, in int32. The last one has the
// total, and leaves the semaphore at zero for the next launch.
__device__ void sum_slices(Accumulators& accumulators, int2* partial_sums, Semaphore semaphore) {
  const int slice = blockIdx.z, next = (slice + 1) % gridDim.z;
  if (threadIdx.x == 0) semaphore.wait(slice);
  __syncthreads();
  if (threadIdx.x < kPartitionThreads) {
    #pragma unroll
    for (int i = 0; i < kMmasM * kMmasN; ++i) {
      int (&pair)[2] = accumulators[i / kMmasN][i % kMmasN];
      int2& partial = partial_sums[i * kPartitionThreads + threadIdx.x];
      if (slice != 0) add(pair, partial);
      if (next != 0) partial = {pair[0], pair[1]};
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) semaphore.pass_to(next);
}

extern "C" __global__ __launch_bounds__(kThreads) void interleaved_gemm(
    const u8* a, const u8* b, const u8* c, u8* d, const Problem problem, int2* partial_sums, int* semaphores,
    const float* scale_a, const float* scale_b, const ElementBias* bias) {
  extern __shared__ __align__(128) u8 shared[];
  u8* const shared_a = shared;
  u8* const shared_b = shared + TILE_M * kRowBytes;

  // Find this block's tile of D. The swizzle rounds the grid up, so there may be none.
  const auto [tile_m, tile_n] = swizzled_tile<HORIZONTAL>(problem.log_tile);
  const int row = tile_m * TILE_M, column = tile_n * TILE_N;
  if (column >= problem.n) return;

  // Find its slice of K, and this warp's part of the tile.
  const int chunks = chunks_of(problem);
  const int slice_chunks = SERIAL ? ceil_div(chunks, gridDim.z * kTileChunks) * kTileChunks : chunks;
  const int first_chunk = blockIdx.z * slice_chunks;
  int chunks_left = min(slice_chunks, chunks - first_chunk);
  const u32 warp = threadIdx.x / kWarpSize;
  const u32 warp_row = warp % kWarpsM * WARP_M, warp_column = warp / kWarpsM % kWarpsN * WARP_N;
  const u32 partition = warp / (kWarpsM * kWarpsN) % kPartitionsK;

  TileCopy<TILE_M> next_a(a, problem.a.ld, problem.m, row, first_chunk);
  TileCopy<TILE_N> next_b(b, problem.b.ld, padded_n(problem), column, first_chunk);
  Fragments<kMmasM> fragments_a(shared_a, warp_row, partition * kSteps / 2);
  Fragments<kMmasN> fragments_b(shared_b, warp_column, partition * kSteps / 2);
  Accumulators accumulators = {};

  // Fill the first stage. The two lie side by side along K, and `stage` is the offset of the current one.
  u32 stage = 0;
  follow_previous_kernel();
  next_a.load(chunks_left);
  next_b.load(chunks_left);
  next_a.store(shared_a);
  next_b.store(shared_b);
  __syncthreads();
  fragments_a.load(stage, 0);
  fragments_b.load(stage, 0);

  const auto multiply_tile = [&](int next_chunks) {
    // Fetch the next tile into registers while the tensor cores work on this one.
    next_b.clear(next_chunks);
    next_a.load(next_chunks);
    next_b.load(next_chunks);

    #pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      // Fragments are loaded a step ahead, so by the last step this stage has been read and the other must be ready.
      if (step == kSteps - 1) {
        stage = advance(0, kTileChunks) - stage;
        next_a.store(shared_a + stage);
        next_b.store(shared_b + stage);
        __syncthreads();
      }
      fragments_a.load(stage, (step + 1) % kSteps);
      fragments_b.load(stage, (step + 1) % kSteps);

      // A serpentine order lets each instruction reuse a register of the last.
      #pragma unroll
      for (int n = 0; n < kMmasN; ++n)
        #pragma unroll
        for (int i = 0; i < kMmasM; ++i) {
          const int m = n % 2 ? kMmasM - 1 - i : i;
          mma_m8n8<kOperandBits, SATURATE>(accumulators[m][n], fragments_a.registers[step % 2][m],
                                           fragments_b.registers[step % 2][n]);
        }
    }
  };

  // While the next tile is whole, the checks against the end of K compile away.
  #pragma unroll 1
  for (; chunks_left >= 2 * kTileChunks; chunks_left -= kTileChunks) multiply_tile(kTileChunks);
  #pragma unroll 1
  for (; chunks_left > 0; chunks_left -= kTileChunks) multiply_tile(chunks_left - kTileChunks);

  // Gather the partial sums in the first partition of the last slice.
  if constexpr (kPartitionsK > 1) sum_partitions(accumulators, reinterpret_cast<int2*>(shared));
  if constexpr (SERIAL) {
    const i64 tile = i64(tile_m) * ceil_div(problem.n, TILE_N) + tile_n;
    sum_slices(accumulators, partial_sums + tile * (TILE_M * TILE_N / 2), Semaphore{semaphores + tile});
  }
  if (partition != 0 || blockIdx.z != gridDim.z - 1) return;

  const int3 corner{column, row, 0};
  const Scaling scaling(problem, corner, scale_a, scale_b, bias);
  #pragma unroll
  for (int m = 0; m < kMmasM; ++m)
    store_row<WARP_N>(scaling, c, d, corner, {warp_column, warp_row + 8 * m + lane_id() / 4},
                      [&](int n, int i) { return accumulators[m][n][i]; });
}
