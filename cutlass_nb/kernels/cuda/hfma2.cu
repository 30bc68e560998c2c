// fp16 without tensor cores, with fp16 sums.
//
// A register holds two halves, and one HFMA2 instruction does a multiply-add in each. The forms differ in what they
// pair up, which is all in `multiply`. The rest is the usual pipeline: tiles go from global memory through registers
// into one of two shared buffers, while the threads multiply the other.
#include "epilogue.cuh"
#include "split_k.cuh"
#include "tile_reader.cuh"

enum Form { kScalar, kOuter, kInner, kDoubled, kDiagonal };
constexpr Form kForm = FORM;

constexpr int kWarpsM = TILE_M / WARP_M, kThreads = kWarpsM * (TILE_N / WARP_N) * kWarpSize;
constexpr int kLanesM = 4, kLanesN = 8, kThreadM = WARP_M / kLanesM, kThreadN = WARP_N / kLanesN;
constexpr int kStepK = kForm == kInner ? 2 : 1, kSteps = TILE_K / kStepK;
static_assert(kSteps % 2 == 0, "the two sets of fragments must end a tile as they began it");
static_assert(kForm != kInner || (A_IS_K_MAJOR && B_IS_K_MAJOR), "the inner product pairs neighbours along K");

// A or B, from global memory to a thread's registers. For each step along K, shared memory has a line with a `Cell` for
// each row of A or column of B. A cell is one element, or two neighbours along K (kInner), or one twice (kDoubled).
template <class Cell, int kSize, bool kKMajor, int kLanes, int kCount> struct Operand {
  static constexpr bool kTwice = kForm == kDoubled && is_same<Cell, half2>;
  static constexpr int kAccess = kTwice && !kKMajor ? 4 : 8, kCells = kAccess / kStepK;
  static constexpr int kWidest = kVectorBytes / sizeof(Cell), kRun = kCount < kWidest ? kCount : kWidest;
  using Reader = TileReader<kSize, kKMajor, kThreads, kAccess>;

  // A vector along K is scattered over several lines. A gap after those lines sends the next vector to other banks.
  static constexpr int kGap = kKMajor ? ceil_div(kWarpSize / Reader::kAcross, kWidest) * kWidest : 0;
  __device__ static constexpr u32 place(u32 step, u32 index) { return step * kSize + step / kCells * kGap + index; }
  struct alignas(kVectorBytes) Tile { Cell cells[place(kSteps, 0)]; };

  Reader reader;
  u32 first;                                                  // of this thread's rows or columns
  Vector<u32, kAccess / 2> held[Reader::kPasses];             // on their way to shared memory
  half2 fragments[2][kCount * sizeof(Cell) / sizeof(half2)];  // for this step, and for the next

  // A thread's rows or columns come in runs of one vector, with the other lanes' runs between them.
  __device__ Operand(const Reader& reader, u32 warp_start, u32 lane) : reader(reader), first(warp_start + lane * kRun) {}
  __device__ u32 index(int i) const { return first + i / kRun * kRun * kLanes + i % kRun; }

  __device__ void fetch() {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass) {
      if (RAGGED) held[pass] = {};
      if (Reader::has_share(pass) && (RAGGED ? reader.is_inside(pass) : reader.k_left > 0))
        held[pass] = *reinterpret_cast<const Vector<u32, kAccess / 2>*>(reader.address(pass));
    }
    reader.advance();
  }

  __device__ void store(Tile& tile) const {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass) {
      if (!Reader::has_share(pass)) continue;
      Vector<Cell, kCells> cells;
      if constexpr (kTwice) {
        #pragma unroll
        for (int i = 0; i < kCells; ++i) cells[i] = __half2half2(reinterpret_cast<const half*>(&held[pass])[i]);
      } else {
        cells = reinterpret_cast<const Vector<Cell, kCells>&>(held[pass]);
      }
      if constexpr (kKMajor) {
        Cell* const column = tile.cells + place(Reader::start() / kStepK, Reader::line(0)) + pass * Reader::kDown;
        #pragma unroll
        for (int i = 0; i < kCells; ++i) column[i * kSize] = cells[i];
      } else {
        Cell* const start = tile.cells + place(Reader::line(0), Reader::start()) + pass * Reader::kDown * kSize;
        *reinterpret_cast<uint4*>(start) = reinterpret_cast<const uint4&>(cells);
      }
    }
  }

  __device__ void load(const Tile& tile, int step) {
    using Run = Vector<u32, kRun * sizeof(Cell) / sizeof(u32)>;
    const Run* runs = reinterpret_cast<const Run*>(tile.cells + first + place(step, 0));
    #pragma unroll
    for (int i = 0; i < kCount / kRun; ++i) reinterpret_cast<Run*>(fragments[step % 2])[i] = runs[i * kLanes];
  }
};

template <bool kPair> struct Halves { using Type = half; };
template <> struct Halves<true> { using Type = half2; };
using OperandA = Operand<Halves<kForm == kInner || kForm == kDoubled>::Type, TILE_M, A_IS_K_MAJOR, kLanesM, kThreadM>;
using OperandB = Operand<Halves<kForm == kInner>::Type, TILE_N, B_IS_K_MAJOR, kLanesN, kThreadN>;
using Sum = Halves<kForm != kScalar>::Type;
constexpr int kSumsN = kForm == kScalar || kForm == kInner ? kThreadN : kThreadN / 2;

__device__ inline half element(const half2* pairs, int i) { return i % 2 ? pairs[i / 2].y : pairs[i / 2].x; }

__device__ inline half2 swapped(half2 pair) {
  const u32 bits = __byte_perm(reinterpret_cast<u32&>(pair), 0, 0x1032);
  return reinterpret_cast<const half2&>(bits);
}

// The thread-level MMA: one step along K, for all of a thread's sums.
template <class Sum> __device__ void multiply(Sum (&sums)[kThreadM][kSumsN], const half2* a, const half2* b) {
  #pragma unroll
  for (int m = 0; m < kThreadM; ++m) {
    const half2 left = kForm == kDiagonal ? (m % 2 ? swapped(a[m / 2]) : a[m / 2]) : kForm == kOuter ? __half2half2(element(a, m)) : a[m];
    #pragma unroll
    for (int i = 0; i < kSumsN; ++i) {
      const int n = m % 2 ? kSumsN - 1 - i : i;  // a serpentine order lets each instruction reuse a register of the last
      Sum& sum = sums[m][n];
      if constexpr (kForm == kScalar) sum = __hfma(element(a, m), element(b, n), sum);
      else sum = __hfma2(left, b[n], sum);
    }
  }
}

// Element (m, n) of a thread's product. The inner product's halves hold the even and the odd k, and are added only now.
template <class Sum> __device__ half total(const Sum (&sums)[kThreadM][kSumsN], int m, int n) {
  if constexpr (kForm == kScalar) return sums[m][n];
  else if constexpr (kForm == kInner) return __hadd(sums[m][n].x, sums[m][n].y);
  else if constexpr (kForm == kDiagonal) return element(sums[m ^ n % 2], n);
  else return element(sums[m], n);
}

struct Stage {
  OperandA::Tile a;
  OperandB::Tile b;
};

extern "C" __global__ __launch_bounds__(kThreads) void hfma2_gemm(
    const half* a_matrix, const half* b_matrix, const ElementC* c, ElementD* d, const Problem problem,
    void* partial_sums, int* counters) {
  extern __shared__ Stage stages[];
  const Work work = Work::of_block(problem);
  if (work.is_idle(problem)) return;

  // Lanes 0 and 1 read the same of A, and lanes 0 and 2 the same of B, which halves the cost of wide shared loads.
  const u32 warp = threadIdx.x / kWarpSize, lane = lane_id();
  const u32 lane_m = lane / 16 * 2 + lane / 2 % 2, lane_n = lane / 4 % 4 * 2 + lane % 2;
  OperandA a({a_matrix, problem.a, work, work.row, problem.m}, warp % kWarpsM * WARP_M, lane_m);
  OperandB b({b_matrix, problem.b, work, work.column, problem.n}, warp / kWarpsM * WARP_N, lane_n);
  Sum sums[kThreadM][kSumsN] = {};

  // The first tile.
  follow_previous_kernel();
  int stage = 0;
  a.fetch(), b.fetch();
  a.store(stages[0].a), b.store(stages[0].b);
  a.fetch(), b.fetch();
  __syncthreads();
  a.load(stages[0].a, 0), b.load(stages[0].b, 0);

  #pragma unroll 1
  for (int k = 0; k < work.k; k += TILE_K) {
    #pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      // Fragments are loaded a step ahead, so the last step already needs the next tile.
      if (step == kSteps - 1) {
        stage ^= 1;
        a.store(stages[stage].a), b.store(stages[stage].b);
        a.fetch(), b.fetch();
        __syncthreads();
      }
      a.load(stages[stage].a, (step + 1) % kSteps), b.load(stages[stage].b, (step + 1) % kSteps);
      multiply(sums, a.fragments[step % 2], b.fragments[step % 2]);
    }
  }
  if (!sum_slices<kThreads, Sum>(sums, problem, work, {partial_sums, counters})) return;

  // Each run of columns is stored as a vector.
  const Epilogue epilogue(problem, work, c, d);
  #pragma unroll
  for (int m = 0; m < kThreadM; ++m)
    #pragma unroll
    for (int n = 0; n < kThreadN; n += OperandB::kRun) {
      half run[OperandB::kRun];
      #pragma unroll
      for (int i = 0; i < OperandB::kRun; ++i) run[i] = total(sums, m, n + i);
      epilogue.store<OperandB::kRun>(a.index(m), b.index(n), run);
    }
}
