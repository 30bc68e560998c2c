// An epilogue that leaves the writing to TMA. A warp puts its 16 rows of D in shared memory, a box at a time, and is
// free to start on the next tile while they go out in whole rows.
//
// All blocks finish their tiles together, and that is more than the L2 cache can take at once. So a warp that has run
// out of boxes does not wait: it holds the last of its results in registers, and sends them during the next tile.
//
// If TRANSPOSED, a row of the tile is a column of D. A warp's 16 would make rows of only 32 bytes there, so the four
// warps of a warpgroup fill each box together.
//
// TMA cannot write rows that are not whole, aligned vectors. With UNALIGNED_D the threads copy the boxes out instead.
#pragma once
#include "epilogue.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

// Stores four 8x8 matrices of 16-bit items from fragments. Lanes 8i to 8i+7 give the addresses of matrix i's rows.
template <bool kTransposed> __device__ void stmatrix(u32 row_address, const u32* from) {
#define STORE(transposed)                                                                   \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" transposed ".shared.b16 [%0], {%1, %2, %3, %4};" \
               :: "r"(row_address), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]) : "memory")
  if constexpr (kTransposed) STORE(".trans");
  else STORE("");
#undef STORE
}

// Each warp has `kBoxes` boxes of shared memory, and registers for the results of `kMostHeld` more.
template <int kBoxes, int kMostHeld> struct StagedEpilogue {
  static constexpr int kWidth = BOX_WIDTH, kColumns = kWidth / sizeof(ElementD), kParts = TILE_N / kColumns;
  static constexpr int kHeld = sizeof(ElementD) == 1 ? 0 : kParts - kBoxes < kMostHeld ? kParts - kBoxes : kMostHeld;
  static constexpr u32 kWarps = TRANSPOSED ? 4 : 1, kRows = 16 * kWarps;  // that share a box
  using Boxes = u8[kBoxes][kRows * kWidth];
  static_assert(!TRANSPOSED || sizeof(ElementD) == 2, "stmatrix transposes only 16-bit items");

  // A thread's share of a box. Of each 16x8, it has a pair of columns in the upper half and one in the lower.
  using Pair = Vector<ElementD, 2>;
  static constexpr int kPairs = kColumns / 4, kPairWords = ceil_div(sizeof(Pair), 4);
  using Share = u32[kPairs * kPairWords];

  Boxes& boxes;  // this warp's, used in turn
  const TensorMap& map;
  const Eviction eviction;
  const Problem& problem;
  ElementD* const d;
  u32 next = 0;
  Share held[kHeld ? kHeld : 1];
  int3 corner;  // of the box's rows: column, row, batch
  bool holding = false;

  // `accumulators` are the warp's fragment for the 16 rows of the tile from `row` on.
  template <class Accumulator>
  __device__ void store(const Epilogue& epilogue, const Work& work, int row, const Accumulator* accum) {
    const int first_row = row / kRows * kRows;
    if (first_row >= epilogue.rows) return;
    flush();
    corner = {work.column, work.row + first_row, work.batch};
    #pragma unroll
    for (int part = 0; part < kParts; ++part) {
      Share& share = held[part < kParts - kHeld ? 0 : part - (kParts - kHeld)];
      #pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        const int column = part * kColumns + i / 2 * 8;
        const Pair pair = epilogue.values<2>(row + i % 2 * 8 + lane_id() / 4, column + lane_id() % 4 * 2,
                                             accum + column / 2 + i % 2 * 2);
        if constexpr (sizeof pair == 2) share[i] = reinterpret_cast<const unsigned short&>(pair);
        else memcpy(share + i * kPairWords, &pair, sizeof pair);
      }
      if (part < kParts - kHeld) send(share, part);
    }
    holding = kHeld > 0;
  }

  __device__ void flush() {
    #pragma unroll
    for (int i = 0; i < kHeld; ++i)
      if (holding) send(held[i], kParts - kHeld + i);
    holding = false;
  }

  __device__ void send(const Share& share, int part) {
    u8* const box = boxes[UNALIGNED_D ? part % kBoxes : next];
    next = (next + 1) % kBoxes;
    if (!UNALIGNED_D && is_leader()) wait_for_stores<kBoxes - 1>();
    sync();
    if constexpr (TRANSPOSED) fill_transposed(box, share);
    else fill(box, share);
    if constexpr (!UNALIGNED_D) publish_to_async();
    sync();
    const int row = corner.y, column = corner.x + part * kColumns, earlier = part % kBoxes;
    if constexpr (UNALIGNED_D) {
      if (earlier == kBoxes - 1 || part == kParts - 1) copy_out(earlier + 1, column - earlier * kColumns);
    } else if (is_leader()) {
      map.store(box, TRANSPOSED ? row : column, TRANSPOSED ? column : row, corner.z, eviction);
    }
  }

  // Copies out the first `count` boxes, which start at that column. The L2 cache is slow to take part of a sector, so
  // each row of D goes out in one run of stores that start on sector boundaries. A lane holds every 32nd element, and
  // the last lanes keep theirs back for the next store if they lie past such a boundary.
  __device__ void copy_out(int count, int column) const {
    using Bits = conditional<sizeof(ElementD) == 4, u32, conditional<sizeof(ElementD) == 2, unsigned short, u8>>;
    constexpr int kPitch = TRANSPOSED ? 128 : kWidth, kSector = 32 / sizeof(Bits);
    const int rows = min(int(kRows), problem.m - corner.y), columns = min(count * kColumns, problem.n - column);
    if (columns <= 0) return;
    const int most = TRANSPOSED ? kRows : count * kColumns, first_row = threadIdx.x / kWarpSize % kWarps;
    const int x = TRANSPOSED ? corner.y : column, y = (TRANSPOSED ? column : corner.y) + first_row;
    ElementD* to = d + corner.z * problem.d.batch + y * problem.d.ld + x + lane_id();
    #pragma unroll
    for (int i = 0; i < (TRANSPOSED ? count * kColumns : kRows); i += kWarps, advance(to, kWarps * problem.d.ld)) {
      const int row = first_row + i;
      const u32 length = row >= (TRANSPOSED ? columns : rows) ? 0 : TRANSPOSED ? rows : columns;
      const int lag = (lane_id() + (u32(u64(to)) / sizeof(Bits) - lane_id()) % kSector) & kWarpSize;
      Bits* start = reinterpret_cast<Bits*>(to);
      advance(start, -lag);
      Bits value = 0;
      #pragma unroll
      for (int j = 0; j < most + kSector - 1; j += kWarpSize) {
        const Bits before = value;
        const u32 byte = min(j + lane_id(), u32(most - 1)) * sizeof(Bits);
        const u32 place = byte / kPitch * sizeof boxes[0] + swizzled<kPitch>(row * kPitch + byte % kPitch);
        if (j < most) value = *reinterpret_cast<const Bits*>(boxes[0] + place);
        if (j + lane_id() - lag < length) __stwb(start + j, lag ? before : value);
      }
    }
  }

  // The swizzle is an XOR, so a thread works it out for its first place only.
  __device__ static void fill(u8* box, const Share& share) {
    constexpr bool kByMatrix = sizeof(Pair) == 4;
    const u32 first = swizzled<kWidth>(kByMatrix ? lane_id() % 16 * kWidth + lane_id() / 16 * kVectorBytes
                                                 : lane_id() / 4 * kWidth + lane_id() % 4 * u32(sizeof(Pair)));
    #pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const u32 across = i / 2 * 4 * sizeof(Pair);
      u8* const place = box + (first ^ across / 16 * 16) + across % 16 + i % 2 * 8 * kWidth;
      if constexpr (sizeof(Pair) == 2) *reinterpret_cast<unsigned short*>(place) = share[i];
      else if constexpr (sizeof(Pair) == 8) *reinterpret_cast<uint2*>(place) = {share[2 * i], share[2 * i + 1]};
      else if (i % 4 == 0) stmatrix<false>(shared_address(place), share + i);
    }
  }

  // Here the box has a row of 128 bytes for each of the tile's columns, and a warp fills two vectors of each row.
  __device__ static void fill_transposed(u8* box, const Share& share) {
    const u32 row = lane_id() / 16 * 8 + lane_id() % 8, vector = threadIdx.x / kWarpSize % 4 * 2 + lane_id() / 8 % 2;
    const u32 first = shared_address(box) + swizzled<128>(row * 128 + vector * kVectorBytes);
    #pragma unroll
    for (int i = 0; i < kPairs; i += 4) stmatrix<true>(first + i / 4 * 16 * 128, share + i);
  }

  // Of the threads that share a box, one talks to TMA. Barriers 0 to 2 have other uses.
  __device__ static bool is_leader() { return (!TRANSPOSED || warp_id() % kWarps == 0) && elect_one(); }
  __device__ static void sync() {
    if constexpr (TRANSPOSED) asm volatile("bar.sync %0, 128;" :: "r"(3 + threadIdx.x / kWarpgroupSize) : "memory");
    else __syncwarp();
  }

  // Shared memory must outlive the last store's reading of it.
  __device__ void finish() {
    flush();
    if (is_leader()) wait_for_stores<0>();
  }
};
