// int8 on the ordinary cores, with int32 sums.
//
// dp4a multiplies the four bytes of one register by the four of another, and adds all four products to a sum. So both
// operands must have K as their adjacent axis, and they keep it all the way: nothing is transposed.
#include "igemm_epilogue.cuh"
#include "split_k.cuh"
#include "tile_reader.cuh"

constexpr int kWords = 4;  // in one load from shared memory, each with four values along K
using Words = Vector<int, kWords>;

// The byte of a tile in shared memory at which a line of A or B starts. Lanes load from lines that are kRun apart, and
// those would lie in the same banks if each run of lines were not followed by a gap.
__device__ constexpr u32 line_start(u32 line) { return line * TILE_K + line / kRun * kVectorBytes; }

// Even registers lie in one bank and odd ones in another, and an instruction whose three operands share a bank is slow.
// The words that dp4a pairs have the same place in their vectors, so one operand's are swapped with their neighbours.
template <bool kSwapped> __device__ Words arranged(Words words) {
  return kSwapped ? Words{words[1], words[0], words[3], words[2]} : words;
}

// A or B, from global memory through shared memory to a thread's registers.
template <int kSize, int kGrid, bool kSwapped> struct Operand {
  using Reader = TileReader<kSize, true, kThreads>;
  using Tile = i8[line_start(kSize)];
  static_assert(Reader::kDown % kRun == 0, "a pass must fill whole runs");

  Reader reader;
  Words held[Reader::kPasses];
  u32 first[2];  // the bytes of a tile at which this thread's stores and its loads begin

  // `place` is this thread's along its side of the grid.
  __device__ Operand(const Reader& reader, u32 place)
      : reader(reader), first{line_start(Reader::line(0)) + Reader::start(), line_start(place * kRun)} {
    pin(first);
  }

  __device__ void fetch() { reader.fetch(held); }

  __device__ void deposit(Tile& tile) const {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass)
      if (Reader::has_share(pass))
        *reinterpret_cast<Words*>(tile + first[0] + line_start(pass * Reader::kDown)) = arranged<kSwapped>(held[pass]);
  }

  // The values from `k` on, of this thread's i-th line.
  __device__ Words load(const Tile& tile, int i, int k) const {
    const i8* const line = tile + first[1] + line_start(in_tile<kGrid>(0, i));
    return arranged<kSwapped>(*reinterpret_cast<const Words*>(line + k));
  }
};

using OperandA = Operand<TILE_M, kGridM, true>;
using OperandB = Operand<TILE_N, kGridN, false>;

struct Stage {
  OperandA::Tile a;
  OperandB::Tile b;
};

// The epilogue reuses the main loop's memory.
union Shared {
  Stage stages[2];
  Exchange exchange;
};
static_assert(sizeof(Shared) == SHARED_BYTES);

extern "C" __global__ __launch_bounds__(kThreads, BLOCKS_PER_SM) void igemm_gemm(
    const i8* a_matrix, const i8* b_matrix, const ElementC* c, ElementD* d, const Problem problem,
    void* partial_sums, int* counters) {
  extern __shared__ Shared shared[];
  const Work work = Work::of_block(problem);
  if (work.is_idle(problem)) return;

  OperandA a({a_matrix, problem.a, work, work.row, problem.m}, grid_row());
  OperandB b({b_matrix, problem.b, work, work.column, problem.n}, grid_column());
  Sums sums = {};

  follow_previous_kernel();
  a.fetch(), b.fetch();

  #pragma unroll 1
  for (int left = work.k, turn = 0; left > 0; left -= TILE_K, turn ^= 1) {
    // This tile goes into the stage that nobody is reading, and the next sets out from global memory.
    Stage& stage = shared->stages[turn];
    a.deposit(stage.a), b.deposit(stage.b);
    if (left > TILE_K) a.fetch(), b.fetch();
    __syncthreads();

    // A thread holds a piece of each of its columns of B, and passes its rows of A by them.
    #pragma unroll 1
    for (int k = 0; k < TILE_K; k += sizeof(Words)) {
      Words columns[kThreadN];
      #pragma unroll
      for (int n = 0; n < kThreadN; ++n) columns[n] = b.load(stage.b, n, k);
      #pragma unroll
      for (int m = 0; m < kThreadM; ++m) {
        const Words row = a.load(stage.a, m, k);
        #pragma unroll
        for (int word = 0; word < kWords; ++word)
          #pragma unroll
          for (int n = 0; n < kThreadN; ++n) sums[m][n] = __dp4a(row[word], columns[n][word], sums[m][n]);
      }
    }
  }

  if (sum_slices<kThreads, int>(sums, problem, work, {partial_sums, counters}))
    retile_and_store(sums, shared->exchange, Epilogue(problem, work, c, d));
}
