// An epilogue that leaves the writing to TMA. A warp puts its 16 rows of D in shared memory, a box at a time, and is
// free to start on the next tile while they go out in whole lines.
#pragma once
#include "epilogue.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

// Stores four 8x8 matrices of 16-bit items from fragments. Lanes 8i to 8i+7 give the addresses of matrix i's rows.
__device__ inline void stmatrix(u32 row_address, const u32 (&from)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :: "r"(row_address), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]) : "memory");
}

template <int kBoxes> struct StagedEpilogue {
  static constexpr int kWidth = BOX_WIDTH, kColumns = kWidth / sizeof(ElementD);
  using Boxes = u8[kBoxes][16 * kWidth];
  using Pair = Vector<ElementD, 2>;

  Boxes& boxes;  // this warp's, used in turn
  const TensorMap& map;
  u32 next = 0;

  // `sums` are the warp's fragment for the 16 rows of the tile from `row` on.
  template <class Sum> __device__ void store(const Epilogue& epilogue, const Work& work, int row, const Sum* sums) {
    // Of each 16x8, a thread holds a pair of columns in the upper half and one in the lower.
    const auto pair = [&](int column, int half) {
      return epilogue.values<2>(row + 8 * half + lane_id() / 4, column + lane_id() % 4 * 2, sums + column / 2 + 2 * half);
    };

    #pragma unroll
    for (int first = 0; first < TILE_N; first += kColumns, next = (next + 1) % kBoxes) {
      u8* const box = boxes[next];
      if (lane_id() == 0) wait_for_stores<kBoxes - 1>();
      __syncwarp();

      #pragma unroll
      for (int column = 0; column < kColumns; column += 16) {
        Pair pairs[4];
        #pragma unroll
        for (int i = 0; i < 4; ++i) pairs[i] = pair(first + column + i / 2 * 8, i % 2);
        if constexpr (sizeof(Pair) == 4) {
          const u32 place = lane_id() % 16 * kWidth + (column + lane_id() / 16 * 8) * sizeof(ElementD);
          stmatrix(shared_address(box) + swizzled<kWidth>(place), reinterpret_cast<const u32(&)[4]>(pairs));
        } else {
          #pragma unroll
          for (int i = 0; i < 4; ++i) {
            const u32 line = i % 2 * 8 + lane_id() / 4, element = column + i / 2 * 8 + lane_id() % 4 * 2;
            *reinterpret_cast<Pair*>(box + swizzled<kWidth>(line * kWidth + element * sizeof(ElementD))) = pairs[i];
          }
        }
      }

      publish_to_async();
      __syncwarp();
      if (lane_id() == 0) map.store(box, work.column + first, work.row + row, work.batch);
    }
  }

  // Shared memory must outlive the last store's reading of it.
  __device__ void finish() {
    if (lane_id() == 0) wait_for_stores<0>();
  }
};
