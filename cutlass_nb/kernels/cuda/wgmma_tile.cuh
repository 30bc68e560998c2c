// A stage's tile of A or B: where wgmma finds it in shared memory, and how TMA or the threads bring it there.
#pragma once
#include "tile_reader.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

constexpr int kStepBytes = 32;  // of K, in one wgmma

// A tensor map has one shape of box, and an operand needs up to three. `whole` is a block's share of a panel. `part` is
// its share of a partly used panel or, if the matrix's last row cuts a share in two, the rows before the `rest`.
struct OperandMaps {
  TensorMap whole, part, rest;
};

// The tile's rows, cut into panels as wide as the swizzle, of which the last may be partly unused. `kSharers` blocks
// need it, and each fetches its share of the rows for all of them.
template <int kSize, bool kKMajor, int kWidth, int kSharers> struct Tile {
  static constexpr int kRows = kKMajor ? kSize : TILE_K, kLength = kKMajor ? TILE_K : kSize;
  static constexpr int kPanelLength = kWidth / sizeof(Element), kPanels = ceil_div(kLength, kPanelLength);
  static constexpr int kShare = kRows / kSharers, kBytes = kRows * kLength * sizeof(Element);
  static constexpr bool kIsKMajor = kKMajor;
  using Where = Descriptor<kWidth, kKMajor, kRows * kWidth>;

  u8 panels[kPanels][kRows][kWidth];

  // The bytes to where one instruction's operand starts: at row or column `first`, and `step` times 32 bytes along K.
  __device__ static u32 offset(u32 first, u32 step) {
    const u32 k = step * kStepBytes / sizeof(Element), row = kKMajor ? first : k, element = kKMajor ? k : first;
    return (element / kPanelLength * kRows + row) * kWidth + element % kPanelLength * sizeof(Element);
  }

  // Calls `visit(map, to, x, y)` for each box of a block's share. The tile starts at `first` of `size`: M or N.
  //
  // TMA takes several times as long to make up a row of zeros as to fetch one. So a producer with time to spare fills
  // whatever lies beyond `size` from the matrix's start instead. Those products are never stored.
  template <class Visit>
  __device__ void for_each_box(const OperandMaps& maps, int first, int size, int k, u32 sharer, Visit visit) {
    const int share = sharer * kShare, inside = size - first - share;
    const bool is_cut = SPECIALISED && kWidth == 128 && 0 < inside && inside < kShare && size > kShare;
    const auto or_start = [&](int place) { return !SPECIALISED || place < size ? place : 0; };
    #pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      const int along = p * kPanelLength;
      if constexpr (!kKMajor) {
        const TensorMap& map = along + kPanelLength <= kLength ? maps.whole : maps.part;
        visit(map, panels[p][share], or_start(first + along), k + share);
      } else if (is_cut) {
        visit(maps.part, panels[p][share], k + along, first + share);
        visit(maps.rest, panels[p][share + inside], k + along, 0);
      } else {
        visit(maps.whole, panels[p][share], k + along, or_start(first + share));
      }
    }
  }

  // `sharers` has a bit for each block of the cluster that needs the tile.
  __device__ void load(const OperandMaps& maps, Mbarrier& full, int first, int size, int k, int batch, u32 sharer,
                       short sharers, Eviction eviction) {
    for_each_box(maps, first, size, k, sharer, [&](const TensorMap& map, u8* to, int x, int y) {
      map.load<(kSharers > 1)>(to, full, x, y, batch, sharers, eviction);
    });
  }

  // Brings the same share into the L2 cache only.
  __device__ void prefetch(const OperandMaps& maps, int first, int size, int k, int batch, u32 sharer) {
    for_each_box(maps, first, size, k, sharer, [&](const TensorMap& map, u8*, int x, int y) {
      map.prefetch(x, y, batch);
    });
  }

  // Without TMA, the threads work out each vector's place themselves.
  template <int kCopiers>
  __device__ void copy(const Element* matrix, Strides strides, const Work& work, int first, int size) {
    const TileReader<kSize, kKMajor, kCopiers> reader(matrix, strides, work, first, size);
    #pragma unroll
    for (int pass = 0; pass < reader.kPasses; ++pass) {
      const u32 place = reader.row(pass) * kWidth + reader.start() % kPanelLength * sizeof(Element);
      reader.copy_async(pass, shared_address(panels[reader.start() / kPanelLength]) + swizzled<kWidth>(place));
    }
  }
};
