// fp16 without tensor cores, with fp16 accumulators.
//
// A register holds two halves, and one HFMA2 instruction does a multiply-add in each. The forms differ in what they
// pair up, which is in `multiply` and `total`. The rest is the usual pipeline: tiles go from global memory through
// registers into one of two shared stages, while the threads multiply the other.
#include "epilogue.cuh"
#include "split_k.cuh"
#include "tile_reader.cuh"

enum Form { kOuter, kInner, kScalar, kDiagonal };
constexpr Form kForm = FORM;
static_assert(kForm != kInner || (A_IS_K_MAJOR && B_IS_K_MAJOR), "the inner product pairs neighbours along K");

// A step along K takes one `Cell` from each of a thread's rows of A and columns of B.
using Cell = conditional<kForm == kInner, half2, half>;
using Accumulator = conditional<kForm == kScalar, half, half2>;

constexpr int kWarpsM = TILE_M / WARP_M, kThreads = kWarpsM * (TILE_N / WARP_N) * kWarpSize;
constexpr int kLanesM = 4, kLanesN = 8, kThreadM = WARP_M / kLanesM, kThreadN = WARP_N / kLanesN;
constexpr int kRegistersN = kForm == kOuter || kForm == kDiagonal ? kThreadN / 2 : kThreadN;
constexpr int kStepK = sizeof(Cell) / sizeof(half), kSteps = TILE_K / kStepK, kCells = kVectorBytes / sizeof(Cell);
static_assert(kSteps % 2 == 0, "the two sets of fragments must end a tile as they began it");

__device__ inline half element(const half2* pairs, int i) { return i % 2 ? pairs[i / 2].y : pairs[i / 2].x; }

// One PRMT. With __lowhigh2highlow, the assembler would repeat it for each use.
__device__ inline half2 swapped(half2 pair) {
  const u32 bits = __byte_perm(reinterpret_cast<u32&>(pair), 0, 0x1032);
  return reinterpret_cast<const half2&>(bits);
}

// The thread-level MMA: one step along K. A serpentine order lets each instruction reuse a register of the last.
template <class Accumulator>
__device__ void multiply(Accumulator (&accum)[kThreadM][kRegistersN], const half2* a, const half2* b) {
  #pragma unroll
  for (int m = 0; m < kThreadM; ++m)
    #pragma unroll
    for (int i = 0; i < kRegistersN; ++i) {
      const int n = m % 2 ? kRegistersN - 1 - i : i;
      Accumulator& accumulator = accum[m][n];
      if constexpr (kForm == kOuter) accumulator = __hfma2(__half2half2(element(a, m)), b[n], accumulator);
      if constexpr (kForm == kInner) accumulator = __hfma2(a[m], b[n], accumulator);
      if constexpr (kForm == kScalar) accumulator = __hfma(element(a, m), element(b, n), accumulator);
      if constexpr (kForm == kDiagonal) accumulator = __hfma2(m % 2 ? swapped(a[m / 2]) : a[m / 2], b[n], accumulator);
    }
}

// Element (m, n) of a thread's product, once all of K is done.
template <class Accumulator> __device__ half total(const Accumulator (&accum)[kThreadM][kRegistersN], int m, int n) {
  if constexpr (kForm == kOuter) return element(accum[m], n);
  else if constexpr (kForm == kInner) return __hadd(accum[m][n].x, accum[m][n].y);  // the even k and the odd k
  else if constexpr (kForm == kScalar) return accum[m][n];
  else return element(accum[m ^ n % 2], n);  // odd columns were summed in the neighbouring row's registers
}

// A or B, from global memory to a thread's registers. Whatever its order there, shared memory has a row of cells for
// each step. Of each row, this thread takes `kCount` cells, in runs with those of `kLanes` - 1 other lanes between.
template <int kSize, bool kKMajor, int kLanes, int kCount> struct Operand {
  using Reader = TileReader<kSize, kKMajor, kThreads>;
  static constexpr int kRun = kCount < kCells ? kCount : kCells;

  // A vector along K is scattered over several rows. A gap after those rows sends the next vector to other banks.
  static constexpr int kGap = kKMajor ? kWarpSize / Reader::kAcross : 0;
  static_assert(kGap % kCells == 0, "rows must start on whole vectors");
  __device__ static constexpr u32 place(u32 step, u32 index) { return step * kSize + step / kCells * kGap + index; }
  struct alignas(kVectorBytes) Tile { Cell cells[place(kSteps, 0)]; };

  Reader reader;
  u32 first;                                // of this thread's rows or columns
  uint4 held[Reader::kPasses];              // on their way to shared memory
  half2 fragments[2][kCount * kStepK / 2];  // for this step, and for the next

  __device__ Operand(const Reader& reader, u32 warp_start, u32 lane)
      : reader(reader), first(warp_start + lane * kRun) {}

  __device__ u32 index(int i) const { return first + i / kRun * kRun * kLanes + i % kRun; }

  // Past the last tile, it reads nothing.
  __device__ void fetch() {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass) {
      if (RAGGED) held[pass] = {};
      if (Reader::has_share(pass) && (RAGGED ? reader.is_inside(pass) : reader.k_left > 0))
        held[pass] = *reinterpret_cast<const uint4*>(reader.address(pass));
    }
    reader.advance();
  }

  __device__ void store(Tile& tile) const {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass) {
      if (!Reader::has_share(pass)) continue;
      if constexpr (kKMajor) {
        Cell* const to = tile.cells + place(Reader::start() / kStepK, Reader::row(0)) + pass * Reader::kDown;
        #pragma unroll
        for (int i = 0; i < kCells; ++i) to[i * kSize] = reinterpret_cast<const Cell*>(&held[pass])[i];
      } else {
        Cell* const to = tile.cells + place(Reader::row(0), Reader::start()) + pass * Reader::kDown * kSize;
        *reinterpret_cast<uint4*>(to) = held[pass];
      }
    }
  }

  __device__ void load(const Tile& tile, int step) {
    using Run = Vector<u32, kRun * kStepK / 2>;
    const Run* const runs = reinterpret_cast<const Run*>(tile.cells + first + place(step, 0));
    #pragma unroll
    for (int i = 0; i < kCount / kRun; ++i) reinterpret_cast<Run*>(fragments[step % 2])[i] = runs[i * kLanes];
  }
};

using OperandA = Operand<TILE_M, A_IS_K_MAJOR, kLanesM, kThreadM>;
using OperandB = Operand<TILE_N, B_IS_K_MAJOR, kLanesN, kThreadN>;

struct Stage {
  OperandA::Tile a;
  OperandB::Tile b;
};

extern "C" __global__ __launch_bounds__(kThreads) void hfma2_gemm(
    const half* a_matrix, const half* b_matrix, const ElementC* c, ElementD* d, const float* scale_a,
    const float* scale_b, const ElementBias* bias, const Problem problem, void* partial_sums, int* counters) {
  extern __shared__ Stage stages[];
  const Work work = Work::of_block(problem);
  if (work.is_idle(problem)) return;

  // Lanes 0 and 1 read the same of A, and lanes 0 and 2 the same of B, which halves the cost of wide shared loads.
  const u32 warp = threadIdx.x / kWarpSize, lane = lane_id();
  const u32 lane_m = lane / 16 * 2 + lane / 2 % 2, lane_n = lane / 4 % 4 * 2 + lane % 2;
  OperandA a({a_matrix, problem.a, work, work.row, problem.m}, warp % kWarpsM * WARP_M, lane_m);
  OperandB b({b_matrix, problem.b, work, work.column, problem.n}, warp / kWarpsM * WARP_N, lane_n);
  Accumulator accum[kThreadM][kRegistersN] = {};

  // Puts the fetched tile in the other stage, and fetches the one after, which then has a whole tile's time to arrive.
  int stage = 1;
  const auto next_tile = [&] {
    stage ^= 1;
    a.store(stages[stage].a), b.store(stages[stage].b);
    a.fetch(), b.fetch();
    __syncthreads();
  };
  const auto load = [&](int step) { a.load(stages[stage].a, step), b.load(stages[stage].b, step); };

  follow_previous_kernel();
  a.fetch(), b.fetch();
  next_tile();
  load(0);

  // Fragments are loaded a step ahead, so the last step already needs the next tile.
  #pragma unroll 1
  for (int k_left = work.k; k_left > 0; k_left -= TILE_K) {
    #pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (step == kSteps - 1) next_tile();
      load((step + 1) % kSteps);
      __syncwarp();  // only to keep the assembler from moving those loads down to their uses
      multiply(accum, a.fragments[step % 2], b.fragments[step % 2]);
    }
  }
  if (!sum_slices<kThreads, Accumulator>(accum, problem, work, {partial_sums, counters})) return;

  // Each run of columns is stored as a vector.
  const Epilogue epilogue(problem, work, c, d, {problem, work.corner(), scale_a, scale_b, bias});
  #pragma unroll
  for (int m = 0; m < kThreadM; ++m)
    #pragma unroll
    for (int n = 0; n < kThreadN; n += OperandB::kRun) {
      half run[OperandB::kRun];
      #pragma unroll
      for (int i = 0; i < OperandB::kRun; ++i) run[i] = total(accum, m, n + i);
      epilogue.store<OperandB::kRun>(a.index(m), b.index(n), run);
    }
}
