// An epilogue that leaves the writing to TMA. A warp puts its 16 rows of D in shared memory, a box at a time, and is
// free to start on the next tile while they go out in whole rows.
//
// All blocks finish their tiles together, and that is more than the L2 cache can take at once. So a warp that has run
// out of boxes does not wait: it holds the last of its results in registers, and sends them during the next tile.
#pragma once
#include "epilogue.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

// Stores four 8x8 matrices of 16-bit items from fragments. Lanes 8i to 8i+7 give the addresses of matrix i's rows.
__device__ inline void stmatrix(u32 row_address, const u32* from) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :: "r"(row_address), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]) : "memory");
}

// Each warp has `kBoxes` boxes of shared memory, and registers for the results of `kMostHeld` more.
template <int kBoxes, int kMostHeld> struct StagedEpilogue {
  static constexpr int kWidth = BOX_WIDTH, kColumns = kWidth / sizeof(ElementD), kParts = TILE_N / kColumns;
  static constexpr int kHeld = sizeof(ElementD) == 1 ? 0 : kParts - kBoxes < kMostHeld ? kParts - kBoxes : kMostHeld;
  using Boxes = u8[kBoxes][16 * kWidth];

  // A thread's share of a box. Of each 16x8, it has a pair of columns in the upper half and one in the lower.
  using Pair = Vector<ElementD, 2>;
  static constexpr int kPairs = kColumns / 4, kPairWords = ceil_div(sizeof(Pair), 4);
  using Share = u32[kPairs * kPairWords];

  Boxes& boxes;  // this warp's, used in turn
  const TensorMap& map;
  const Eviction eviction;
  u32 next = 0;
  Share held[kHeld ? kHeld : 1];
  int3 corner;  // of the warp's rows in D: column, row, batch
  bool holding = false;

  // `accumulators` are the warp's fragment for the 16 rows of the tile from `row` on.
  template <class Accumulator>
  __device__ void store(const Epilogue& epilogue, const Work& work, int row, const Accumulator* accum) {
    flush();
    corner = {work.column, work.row + row, work.batch};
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
    u8* const box = boxes[next];
    next = (next + 1) % kBoxes;
    if (lane_id() == 0) wait_for_stores<kBoxes - 1>();
    __syncwarp();

    // The swizzle is an XOR, so a thread works it out for its first place only.
    constexpr bool kByMatrix = sizeof(Pair) == 4;
    const u32 first = swizzled<kWidth>(kByMatrix ? lane_id() % 16 * kWidth + lane_id() / 16 * kVectorBytes
                                                 : lane_id() / 4 * kWidth + lane_id() % 4 * u32(sizeof(Pair)));
    #pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const u32 across = i / 2 * 4 * sizeof(Pair);
      u8* const place = box + (first ^ across / 16 * 16) + across % 16 + i % 2 * 8 * kWidth;
      if constexpr (sizeof(Pair) == 2) *reinterpret_cast<unsigned short*>(place) = share[i];
      else if constexpr (sizeof(Pair) == 8) *reinterpret_cast<uint2*>(place) = {share[2 * i], share[2 * i + 1]};
      else if (i % 4 == 0) stmatrix(shared_address(place), share + i);
    }

    publish_to_async();
    __syncwarp();
    if (lane_id() == 0) map.store(box, corner.x + part * kColumns, corner.y, corner.z, eviction);
  }

  // Shared memory must outlive the last store's reading of it.
  __device__ void finish() {
    flush();
    if (lane_id() == 0) wait_for_stores<0>();
  }
};
