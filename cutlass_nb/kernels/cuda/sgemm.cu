// float32 on the ordinary cores, as a ladder. Each RUNG keeps the ideas of those below it and adds one:
//
//   kNaive           a thread for each element of D, which reads its row and its column from global memory
//   kCoalesced       a warp's lanes lie along a row of D, so that they touch adjacent addresses
//   kShared          the block reads each tile of A and B once, into shared memory
//   kRegisters       a thread computes a tile of D, so that each value it loads is used many times
//   kVectorised      every access moves four values, and none has a bank conflict
//   kDoubleBuffered  a warp takes a compact tile, and loads for the next step while it multiplies for this one
#include "epilogue.cuh"
#include "split_k.cuh"
#include "tile_reader.cuh"

enum Rung { kNaive, kCoalesced, kShared, kRegisters, kVectorised, kDoubleBuffered };
constexpr Rung kRung = Rung(RUNG);

// A warp's lanes form a grid of LANES_M by kLanesN, and each computes kThreadM by kThreadN elements of D.
constexpr int kLanesN = kWarpSize / LANES_M, kThreadM = WARP_M / LANES_M, kThreadN = WARP_N / kLanesN;
constexpr int kWarpsN = TILE_N / WARP_N, kThreads = TILE_M / WARP_M * kWarpsN * kWarpSize;
constexpr int kAccess = kRung >= kVectorised ? 4 : 1;  // the values in one load or store
using Accumulators = float[kThreadM][kThreadN];

// A lane's place in that grid, as (row, column). The naive grid is a column of 32, and the coalesced one a row.
__device__ inline int2 lane_place() {
  const int lane = lane_id();
  if constexpr (kRung < kDoubleBuffered) return make_int2(lane / kLanesN, lane % kLanesN);

  // A 16-byte load from shared memory costs half if each lane has the address of lane ^ 1, or each that of lane ^ 2.
  // So let the first pair share a row, and with it their values of A, and the second pair a column.
  const int square = lane / 4, across = kLanesN / 2;
  return make_int2(square / across * 2 + lane / 2 % 2, square % across * 2 + lane % 2);
}

// The same value, by a route that the compiler cannot retrace. It would otherwise work it out again in the main loop.
__device__ inline u32 kept(u32 value) { return __shfl_sync(~0u, value, lane_id()); }

// The kCount rows or columns of the block's tile that a thread computes. Up to kRegisters they are adjacent. After
// that the lanes take turns, a vector each, so that the vectors which they load together lie in different banks.
template <int kCount, int kLanes> struct Share {
  static constexpr int kRun = kRung >= kVectorised ? kAccess : kCount;
  int first;

  __device__ Share(int warp_start, int lane) : first(warp_start + lane * kRun) {
    if (kRung >= kVectorised) first = kept(first);
  }
  __device__ static int from_first(int i) { return i / kRun * kLanes * kRun + i % kRun; }
  __device__ int operator[](int i) const { return first + from_first(i); }
};

// A or B in global memory. Its `index` is a row of A or a column of B.
template <bool kKMajor> struct Matrix {
  const float* values;
  Strides strides;
  int first, size;  // the index of the block's tile, and M or N

  __device__ float at(const Work& work, int index, int k) const {
    const i64 row = kKMajor ? first + index : work.first_k + k, place = kKMajor ? work.first_k + k : first + index;
    if (RAGGED && first + index >= size) return 0;
    return values[work.batch * strides.batch + row * strides.ld + place];
  }
};

// kSize by TILE_K of A or B in shared memory.
template <int kSize, bool kKMajor> struct alignas(kVectorBytes) SharedTile {
  // A thread wants several indices for one k. To make those a vector, a tile whose rows run along K is transposed on
  // its way in. Lanes then store to rows that are four apart, so every fourth row is pushed on to other banks.
  static constexpr bool kTransposed = kKMajor && kRung >= kVectorised;
  static constexpr int kSkew = kTransposed ? kWarpSize * kAccess / TILE_K : 0;
  float values[TILE_K * kSize + TILE_K / kAccess * kSkew];

  __device__ static int offset(u32 index, u32 k) {
    return kKMajor && !kTransposed ? index * TILE_K + k : k * kSize + k / kAccess * kSkew + index;
  }
};

// A 16-byte load that does nothing unless it is wanted. An `if` would put a branch in the main loop, and ptxas
// orders the multiply-adds worse around one. It also asks the L2 cache for the whole cache line, which later tiles
// need.
__device__ inline void load_if(bool wanted, float* to, const void* from) {
  asm volatile("{ .reg .pred p; setp.ne.s32 p, %5, 0; @p ld.global.L2::128B.v4.f32 {%0, %1, %2, %3}, [%4]; }"
               : "+f"(to[0]), "+f"(to[1]), "+f"(to[2]), "+f"(to[3]) : "l"(from), "r"(int(wanted)) : "memory");
}

// A or B, from global memory through shared memory to a thread's registers.
template <int kSize, bool kKMajor, int kCount, int kLanes> struct Operand {
  using Reader = TileReader<kSize, kKMajor, kThreads, kAccess>;
  using Access = typename Reader::Access;
  using Tile = SharedTile<kSize, kKMajor>;
  using Fragment = float[kCount];

  Reader reader;
  Share<kCount, kLanes> share;
  Access held[Reader::kPasses];
  u32 destination = kept(offset(Reader::row(0), Reader::start()));  // of the first of those, in a tile

  __device__ Operand(const Matrix<kKMajor>& matrix, const Work& work, Share<kCount, kLanes> share)
      : reader(matrix.values, matrix.strides, work, matrix.first, matrix.size), share(share) {}

  __device__ static int offset(u32 row, u32 i) { return kKMajor ? Tile::offset(row, i) : Tile::offset(i, row); }

  // This thread's part of the next tile, from global memory.
  __device__ void fetch() { reader.fetch(held); }

  // The same for a loop that runs ahead, so that there may be no next tile.
  __device__ void prefetch() {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass) {
      if (RAGGED) held[pass] = {};
      const bool exists = RAGGED ? reader.is_inside(pass) : reader.k_left > 0;
      load_if(Reader::has_share(pass) && exists, held[pass].values, reader.address(pass));
    }
    reader.advance();
  }

  // That part, into shared memory.
  __device__ void deposit(Tile& tile) const {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass) {
      if (!Reader::has_share(pass)) continue;
      float* const target = tile.values + destination + offset(pass * Reader::kDown, 0);
      if constexpr (Tile::kTransposed) {
        #pragma unroll
        for (int i = 0; i < kAccess; ++i) target[offset(0, i)] = held[pass][i];
      } else {
        *reinterpret_cast<Access*>(target) = held[pass];
      }
    }
  }

  // The values that this thread multiplies for one k, out of shared memory.
  __device__ void load(Fragment& fragment, const Tile& tile, int k) const {
    const float* const mine = tile.values + Tile::offset(share.first, 0);
    #pragma unroll
    for (int i = 0; i < kCount; i += kAccess) {
      const float* const source = mine + Tile::offset(share.from_first(i), k);
      const Access access = *reinterpret_cast<const Access*>(source);
      #pragma unroll
      for (int j = 0; j < kAccess; ++j) fragment[i + j] = access[j];
    }
  }
};

using OperandA = Operand<TILE_M, A_IS_K_MAJOR, kThreadM, LANES_M>;
using OperandB = Operand<TILE_N, B_IS_K_MAJOR, kThreadN, kLanesN>;

struct Stage {
  OperandA::Tile a;
  OperandB::Tile b;
};
static_assert(kRung < kShared || sizeof(Stage) * (kRung == kDoubleBuffered ? 2 : 1) == SHARED_BYTES);

// Every value of A times every value of B. In a serpentine order, each instruction reuses an operand of the last.
__device__ inline void add_outer_product(Accumulators& accum, const OperandA::Fragment& a,
                                         const OperandB::Fragment& b) {
  #pragma unroll
  for (int n = 0; n < kThreadN; ++n)
    #pragma unroll
    for (int i = 0; i < kThreadM; ++i) {
      const int m = n % 2 ? kThreadM - 1 - i : i;
      accum[m][n] = fmaf(a[m], b[n], accum[m][n]);
    }
}

// kShared, kRegisters and kVectorised: copy a tile of each operand, wait for everyone, and multiply.
__device__ inline void multiply_tiles(Accumulators& accum, OperandA a, OperandB b, Stage& stage, int length) {
  #pragma unroll 1
  for (int done = 0; done < length; done += TILE_K) {
    a.fetch(), b.fetch();
    a.deposit(stage.a), b.deposit(stage.b);
    __syncthreads();

    #pragma unroll
    for (int k = 0; k < TILE_K; ++k) {
      float a_fragment[kThreadM], b_fragment[kThreadN];
      a.load(a_fragment, stage.a, k), b.load(b_fragment, stage.b, k);
      add_outer_product(accum, a_fragment, b_fragment);
    }
    __syncthreads();
  }
}

// kDoubleBuffered: two stages of shared memory and two sets of fragments, so that nothing is used just after its load.
__device__ inline void multiply_double_buffered(Accumulators& accum, OperandA a, OperandB b, Stage* stages,
                                                int length) {
  static_assert(TILE_K % 2 == 0, "the two sets of fragments must end a tile as they began it");
  float a_fragments[2][kThreadM], b_fragments[2][kThreadN];
  Stage *stage = stages, *other = stages + 1;

  a.fetch(), b.fetch();
  a.deposit(stage->a), b.deposit(stage->b);
  a.prefetch(), b.prefetch();
  __syncthreads();
  a.load(a_fragments[0], stage->a, 0), b.load(b_fragments[0], stage->b, 0);

  #pragma unroll 1
  for (int left = length; left > 0; left -= TILE_K) {
    #pragma unroll
    for (int k = 0; k < TILE_K; ++k) {
      // The next tile goes into the stage that nobody is reading, so one barrier is enough. The one after that then
      // has a whole tile's multiplication in which to arrive.
      if (k == TILE_K - 1) {
        a.deposit(other->a), b.deposit(other->b);
        a.prefetch(), b.prefetch();
        __syncthreads();
        Stage* const filled = other;
        other = stage, stage = filled;
      }
      const int next = (k + 1) % TILE_K;
      a.load(a_fragments[next % 2], stage->a, next), b.load(b_fragments[next % 2], stage->b, next);
      add_outer_product(accum, a_fragments[k % 2], b_fragments[k % 2]);
    }
  }
}

extern "C" __global__ __launch_bounds__(kThreads) void sgemm_gemm(
    const float* a_values, const float* b_values, const ElementC* c, ElementD* d, const float* scale_a,
    const float* scale_b, const ElementBias* bias, const Problem problem, void* partial_sums, int* counters) {
  extern __shared__ Stage stages[];
  const Work work = Work::of_block(problem);
  if (work.is_idle(problem)) return;

  const int warp = threadIdx.x / kWarpSize;
  const Share<kThreadM, LANES_M> rows(warp / kWarpsN * WARP_M, lane_place().x);
  const Share<kThreadN, kLanesN> columns(warp % kWarpsN * WARP_N, lane_place().y);
  const Matrix<A_IS_K_MAJOR> a{a_values, problem.a, work.row, problem.m};
  const Matrix<B_IS_K_MAJOR> b{b_values, problem.b, work.column, problem.n};
  Accumulators accum = {};

  follow_previous_kernel();
  if constexpr (kRung < kShared) {
    // kNaive and kCoalesced: one dot product, straight from global memory.
    for (int k = 0; k < work.k; ++k) {
      const float a_value = a.at(work, rows[0], k);
      const float b_value = b.at(work, columns[0], k);
      accum[0][0] = fmaf(a_value, b_value, accum[0][0]);
    }
  } else if constexpr (kRung < kDoubleBuffered) {
    multiply_tiles(accum, {a, work, rows}, {b, work, columns}, stages[0], work.k);
  } else {
    multiply_double_buffered(accum, {a, work, rows}, {b, work, columns}, stages, work.k);
  }
  if (!sum_slices<kThreads, float>(accum, problem, work, {partial_sums, counters})) return;

  const Epilogue epilogue(problem, work, c, d, {problem, work.corner(), scale_a, scale_b, bias});
  #pragma unroll
  for (int m = 0; m < kThreadM; ++m)
    #pragma unroll
    for (int n = 0; n < kThreadN; n += kAccess)
      epilogue.store<kAccess>(rows[m], columns[n], accum[m] + n);
}
