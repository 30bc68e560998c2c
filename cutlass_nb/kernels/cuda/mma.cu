// fp16 and bf16 on Ampere's tensor cores, with float32 accumulators.
//
// cp.async copies tiles from global to shared memory without passing through registers, so several can be on their way
// at once: STAGES - 1 of them, while the warps multiply one. ldmatrix then turns shared memory into the fragments that
// mma.sync takes, transposing on the way if K is not the adjacent axis.
#include "epilogue.cuh"
#include "split_k.cuh"
#include "tensor_core.cuh"
#include "tile_reader.cuh"

constexpr int kWarpsM = TILE_M / WARP_M, kThreads = kWarpsM * (TILE_N / WARP_N) * kWarpSize;
constexpr int kMmasM = WARP_M / 16, kMmasN = WARP_N / 8, kSteps = TILE_K / 16;
static_assert(kSteps % 2 == 0, "the two sets of fragments must end a tile as they began it");

// A tile in shared memory, as rows of 16-byte vectors. ldmatrix reads the same vector of eight rows at once, and they
// would all lie in the same banks unless the rows are SWIZZLED or PADDED.
template <int kLength> struct SharedTile {
  static constexpr u32 kVectors = kLength * sizeof(Element) / kVectorBytes;
  static constexpr u32 kPitch = (kVectors + PADDED) * kVectorBytes;
  static constexpr u32 kPhases = !SWIZZLED ? 1 : kVectors < 8 ? kVectors : 8;

  __device__ static u32 place(u32 row, u32 vector) {
    return row * kPitch + (vector ^ row * kPhases / 8 % kPhases) * kVectorBytes;
  }

  // From one place to another, a multiple of eight rows and some vectors on, with no need to work out the XOR again.
  __device__ static u32 moved(u32 place, u32 rows, u32 vectors) {
    return (place ^ vectors % kPhases * kVectorBytes) + rows * kPitch + vectors / kPhases * kPhases * kVectorBytes;
  }
};

// A or B, from global memory to a warp's registers. Of A, an instruction takes 16x16; of B, a pair of them do.
template <bool kIsA, int kSize, int kWarpSpan, bool kKMajor> struct Operand {
  using Reader = TileReader<kSize, kKMajor, kThreads>;
  using Tile = SharedTile<Reader::kLength>;
  static constexpr u32 kBytes = Reader::kRows * Tile::kPitch;

  Reader reader;
  u32 lane_place;                       // of the row that this lane gives to the warp's first ldmatrix
  u32 fragments[2][kWarpSpan / 16][4];  // for this step along K, and for the next

  // Each eight lanes address one 8x8 quarter, in the order in which mma.sync wants its registers.
  __device__ Operand(const Reader& reader, u32 warp_start) : reader(reader) {
    const u32 quarter = lane_id() / 8, row = lane_id() % 8;
    const u32 span = warp_start + 8 * (kIsA ? quarter % 2 : quarter / 2), k = 8 * (kIsA ? quarter / 2 : quarter % 2);
    lane_place = kKMajor ? Tile::place(span + row, k / 8) : Tile::place(k + row, span / 8);
  }

  // Starts copying the next tile. Eight rows on, the swizzle is the same again.
  __device__ void copy(u32 tile) {
    #pragma unroll
    for (int pass = 0; pass < Reader::kPasses; ++pass) {
      const u32 rows = pass * Reader::kDown, near = Tile::place(Reader::row(0) + rows % 8, Reader::start() / 8);
      reader.copy_async(pass, tile + near + rows / 8 * 8 * Tile::kPitch);
    }
    // The last stages are filled but never multiplied. Fetching the last tile again is cheaper than checking each copy.
    if (RAGGED || reader.k_left > TILE_K) reader.advance();
  }

  __device__ void load(u32 tile, int step) {
    #pragma unroll
    for (int i = 0; i < kWarpSpan / 16; ++i) {
      const u32 place = kKMajor ? Tile::moved(lane_place, 16 * i, 2 * step) : Tile::moved(lane_place, 16 * step, 2 * i);
      ldmatrix<4, !kKMajor>(fragments[step % 2][i], tile + place);
    }
  }
};

using OperandA = Operand<true, TILE_M, WARP_M, A_IS_K_MAJOR>;
using OperandB = Operand<false, TILE_N, WARP_N, B_IS_K_MAJOR>;
constexpr u32 kStageBytes = OperandA::kBytes + OperandB::kBytes;

// Of each 16x8 result, a thread holds two adjacent columns of two rows. Stored from there, they would fill only half of
// each sector, so they go through shared memory to become whole vectors. The padding keeps the rows in different banks.
using Rows = ElementD[16][WARP_N + 8];

__device__ void finish_rows(const Epilogue& epilogue, Rows& rows, int row, int column,
                            const float (&accum)[kMmasN][4]) {
  #pragma unroll
  for (int i = 0; i < 2 * kMmasN; ++i) {
    const int down = i % 2 * 8 + lane_id() / 4, across = i / 2 * 8 + lane_id() % 4 * 2;
    reinterpret_cast<Vector<ElementD, 2>&>(rows[down][across]) =
        epilogue.values<2>(row + down, column + across, accum[i / 2] + i % 2 * 2);
  }
  __syncwarp();
  constexpr u32 kLength = kVectorBytes / sizeof(ElementD), kVectors = WARP_N / kLength;
  #pragma unroll
  for (u32 first = 0; first < 16 * kVectors; first += kWarpSize) {
    const u32 down = (first + lane_id()) / kVectors, across = (first + lane_id()) % kVectors * kLength;
    epilogue.write(row + down, column + across, reinterpret_cast<const Vector<ElementD>&>(rows[down][across]));
  }
  __syncwarp();
}

extern "C" __global__ __launch_bounds__(kThreads) void mma_gemm(
    const Element* a_matrix, const Element* b_matrix, const ElementC* c, ElementD* d, const float* scale_a,
    const float* scale_b, const ElementBias* bias, const Problem problem, void* partial_sums, int* counters) {
  extern __shared__ __align__(128) u8 shared[];
  const Work work = Work::of_block(problem);
  if (work.is_idle(problem)) return;

  const u32 warp = threadIdx.x / kWarpSize, warp_row = warp % kWarpsM * WARP_M, warp_column = warp / kWarpsM * WARP_N;
  OperandA a({a_matrix, problem.a, work, work.row, problem.m}, warp_row);
  OperandB b({b_matrix, problem.b, work, work.column, problem.n}, warp_column);
  float accum[kMmasM][kMmasN][4] = {};

  const u32 first_stage = shared_address(shared), last_stage = first_stage + (STAGES - 1) * kStageBytes;
  const auto copy = [&](u32 stage) {
    a.copy(stage);
    b.copy(stage + OperandA::kBytes);
    commit_copies();
  };
  const auto load = [&](u32 stage, int step) {
    a.load(stage, step);
    b.load(stage + OperandA::kBytes, step);
  };

  // Start filling all stages but the last, and wait for the first.
  follow_previous_kernel();
  #pragma unroll
  for (int stage = 0; stage < STAGES - 1; ++stage) copy(first_stage + stage * kStageBytes);
  wait_for_copies<STAGES - 2>();
  __syncthreads();
  u32 reading = first_stage, filling = last_stage;
  load(reading, 0);

  #pragma unroll 1
  for (int k = 0; k < work.k; k += TILE_K) {
    #pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      // Fragments are loaded a step ahead, so by the last step this stage has been read and the next must have arrived.
      if (step == kSteps - 1) {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        filling = reading;
        reading = reading == last_stage ? first_stage : reading + kStageBytes;
      }
      load(reading, (step + 1) % kSteps);

      // The stage that was read last time is free to be filled again.
      if (step == 0) copy(filling);

      // A serpentine order lets each instruction reuse registers of the last.
      #pragma unroll
      for (int n = 0; n < kMmasN; ++n)
        #pragma unroll
        for (int i = 0; i < kMmasM; ++i) {
          const int m = n % 2 ? kMmasM - 1 - i : i;
          mma_m16n8k16<is_same<Element, half>>(accum[m][n], a.fragments[step % 2][m],
                                               b.fragments[step % 2][n / 2] + n % 2 * 2);
        }
    }
  }
  wait_for_copies<0>();
  if (!sum_slices<kThreads, float>(accum, problem, work, {partial_sums, counters})) return;

  // The stages are free now, so each warp takes a piece of them to finish its rows in, sixteen at a time.
  __syncthreads();
  const Epilogue epilogue(problem, work, c, d, {problem, work.corner(), scale_a, scale_b, bias});
  #pragma unroll
  for (int m = 0; m < kMmasM; ++m)
    finish_rows(epilogue, reinterpret_cast<Rows*>(shared)[warp], warp_row + 16 * m, warp_column, accum[m]);
}
