// int8 on the ordinary cores, with int32 accumulators.
//
// dp4a multiplies the four bytes of one register by the four of another, and adds all four products to a sum. So both
// operands must have K as their adjacent axis, and they keep it all the way: nothing is transposed.
#include "igemm_epilogue.cuh"
#include "split_k.cuh"
#include "tile_reader.cuh"

// A step along K is one load from each row: kWords registers, of four values each.
constexpr int kStep = kVectorBytes, kWords = kStep / sizeof(int);
using Words = Vector<int, kWords>;

// The byte of a tile in shared memory at which a row of A or B starts. Lanes load from rows that are kRun apart, and
// those would lie in the same banks if each run of rows were not followed by a gap.
__device__ constexpr u32 row_start(u32 row) { return row * TILE_K + row / kRun * kVectorBytes; }

// A or B, from global memory through shared memory to a thread's registers.
template <int kSize, int kGrid> struct Operand {
  using Reader = TileReader<kSize, true, kThreads>;
  using Tile = i8[row_start(kSize)];
  static_assert(Reader::kDown % kRun == 0, "a pass must fill whole runs");

  Reader reader;
  Words held[Reader::kPasses];
  u32 first[2];  // the bytes of a tile at which this thread's stores and its loads begin

  // `place` is this thread's along its side of the grid.
  __device__ Operand(const Reader& reader, u32 place)
      : reader(reader), first{row_start(Reader::row(0)) + Reader::start(), row_start(place * kRun)} {
    pin(first);
  }

  __device__ void fetch() { reader.fetch(held); }

  __device__ void deposit(Tile& tile) const {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass)
      if (Reader::has_share(pass))
        *reinterpret_cast<Words*>(tile + first[0] + row_start(pass * Reader::kDown)) = held[pass];
  }

  // The values from `k` on, of this thread's i-th row.
  __device__ Words load(const Tile& tile, int i, int k) const {
    return *reinterpret_cast<const Words*>(tile + first[1] + k + row_start(in_tile<kGrid>(0, i)));
  }
};

using OperandA = Operand<TILE_M, kGridM>;
using OperandB = Operand<TILE_N, kGridN>;

struct Stage {
  OperandA::Tile a;
  OperandB::Tile b;
};

// The epilogue reuses the main loop's memory.
union Shared {
  Stage stages[3];
  Exchange exchange;
};
static_assert(sizeof(Shared) == SHARED_BYTES);

// One step of one row of A, times the same step of each of a thread's columns of B.
__device__ inline void add_products(int (&accum)[kThreadN], const Words& row, const Words (&columns)[kThreadN]) {
  #pragma unroll
  for (int word = 0; word < kWords; ++word)
    #pragma unroll
    for (int n = 0; n < kThreadN; ++n) accum[n] = __dp4a(row[word], columns[n][word], accum[n]);
}

extern "C" __global__ __launch_bounds__(kThreads, 1) void igemm_gemm(
    const i8* a_matrix, const i8* b_matrix, const ElementC* c, ElementD* d, const float* scale_a,
    const float* scale_b, const ElementBias* bias, const Problem problem, void* partial_sums, int* counters) {
  extern __shared__ Shared shared[];
  const Work work = Work::of_block(problem);
  if (work.is_idle(problem)) return;

  OperandA a({a_matrix, problem.a, work, work.row, problem.m}, grid_row());
  OperandB b({b_matrix, problem.b, work, work.column, problem.n}, grid_column());
  Accumulators accum = {};

  // Fill the first stage, start on the second, and load what the first step begins with.
  Stage *stage = shared->stages, *next = stage + 1, *spare = stage + 2;
  follow_previous_kernel();
  a.fetch(), b.fetch();
  a.deposit(stage->a), b.deposit(stage->b);
  if (work.k > TILE_K) a.fetch(), b.fetch();
  __syncthreads();
  Words next_row = a.load(stage->a, 0, 0), columns[kThreadN];
  #pragma unroll
  for (int n = 0; n < kThreadN; ++n) columns[n] = b.load(stage->b, n, 0);

  #pragma unroll 1
  for (int left = work.k; left > 0; left -= TILE_K) {
    #pragma unroll
    for (int k = 0; k < TILE_K; k += kStep) {
      // Loads run a step ahead, so the last step needs the next tile. That goes into the stage that was read two tiles
      // ago, since a slow warp may still be reading the last one.
      const int next_k = (k + kStep) % TILE_K;
      if (next_k == 0) {
        a.deposit(next->a), b.deposit(next->b);
        if (left > 2 * TILE_K) a.fetch(), b.fetch();
        __syncthreads();
      }
      const Stage* const ahead = next_k == 0 ? next : stage;

      // A thread holds a piece of each of its columns of B, and passes its rows of A by them.
      Words next_columns[kThreadN];
      #pragma unroll
      for (int m = 0; m < kThreadM; ++m) {
        const Words row = next_row;
        next_row = m + 1 < kThreadM ? a.load(stage->a, m + 1, k) : a.load(ahead->a, 0, next_k);
        #pragma unroll
        for (int n = m; n < kThreadN; n += kThreadM) next_columns[n] = b.load(ahead->b, n, next_k);
        add_products(accum[m], row, columns);
      }
      #pragma unroll
      for (int n = 0; n < kThreadN; ++n) columns[n] = next_columns[n];
    }
    Stage* const read = stage;
    stage = next, next = spare, spare = read;
  }

  if (sum_slices<kThreads, int>(accum, problem, work, {partial_sums, counters}))
    retile_and_store(accum, shared->exchange,
                     Epilogue(problem, work, c, d, {problem, work.corner(), scale_a, scale_b, bias}));
}
