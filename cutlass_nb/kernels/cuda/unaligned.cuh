// Reads tiles of a matrix whose rows do not start on 16-byte boundaries, which neither TMA nor cp.async can do alone.
//
// For each row of a tile, the producer copies the aligned vectors that cover it, which are one more than the row has
// room for. Once they have landed, a consumer thread shifts the row into place. The matrix itself must start on a
// boundary, so that nothing before it is read.
#pragma once
#include "copies.cuh"
#include "wgmma.cuh"

// The extra vector of each row of a `Tile`: see wgmma_tile.cuh. Its panels' rows are numbered one after another.
template <class Tile> struct Overhang {
  static constexpr int kRows = Tile::kRows, kAllRows = Tile::kPanels * kRows;
  static constexpr int kWidth = Tile::kPanelLength * sizeof(Element), kVectors = kWidth / kVectorBytes;

  uint4 vectors[kAllRows];

  // How many bytes past a boundary a row starts. Tiles start at multiples of 16 rows, so it is the same in all of them.
  __device__ static u32 misalignment(Strides strides, const Work& work, u32 row) {
    return (work.batch * u32(strides.batch) + row % 16 * u32(strides.ld)) * u32(sizeof(Element)) % kVectorBytes;
  }

  __device__ static u8* place(Tile& tile, u32 row, u32 vector) {
    return tile.panels[0][0] + swizzled<kWidth>(row * kWidth + vector * kVectorBytes);
  }

  // The block's first `kThreads` threads call it. `first` is the tile's row of A or column of B, and `size` is M or N.
  // Whatever lies beyond the matrix becomes zero.
  template <int kThreads>
  __device__ void copy(Tile& tile, const Element* matrix, Strides strides, const Work& work, int first, int size) {
    const int rows = Tile::kIsKMajor ? size - first : work.k, length = Tile::kIsKMajor ? work.k : size - first;
    matrix += work.batch * strides.batch;
    matrix += Tile::kIsKMajor ? first * strides.ld + work.first_k : work.first_k * strides.ld + first;

    // Copies one vector of each of `count` rows of a panel, `kDown` apart.
    constexpr int kDown = kThreads / kVectors;
    const auto copy_down = [&](u32 to, int panel, int row, int vector, int count) {
      const int start = panel * Tile::kPanelLength, skip = vector * kVectorBytes - misalignment(strides, work, row);
      const int width = max(0, min(length - start, Tile::kPanelLength)) * sizeof(Element);
      const int bytes = width == 0 ? 0 : max(0, min(width - skip, kVectorBytes));
      const u8* from = reinterpret_cast<const u8*>(matrix + row * strides.ld + start) + skip;
      #pragma unroll
      for (int i = 0; i < count; ++i, from += kDown * sizeof(Element) * strides.ld)
        if (kRows % kDown == 0 || row + i * kDown < kRows)
          copy_bytes(to + i * kDown * kWidth, from, row + i * kDown < rows ? bytes : 0);
    };
    const u32 row = threadIdx.x % kThreads / kVectors, vector = threadIdx.x % kVectors;
    #pragma unroll
    for (int p = 0; p < Tile::kPanels; ++p)
      copy_down(shared_address(place(tile, row, vector)) + p * kRows * kWidth, p, row, vector, ceil_div(kRows, kDown));
    #pragma unroll
    for (u32 i = threadIdx.x % kThreads; i < kAllRows; i += kThreads)
      copy_down(shared_address(vectors + i), i / kRows, i % kRows, kVectors, 1);
  }

  // Each of `kThreads` threads shifts whole rows, so none reads what another writes. The swizzle avoids bank conflicts.
  template <int kThreads> __device__ void realign(Tile& tile, Strides strides, const Work& work, u32 thread) const {
    const u32 shift = misalignment(strides, work, thread);
    #pragma unroll 1
    for (u32 row = thread; row < kAllRows; row += kThreads) {
      uint4 held[kVectors + 1];
      #pragma unroll
      for (int i = 0; i < kVectors; ++i) held[i] = *reinterpret_cast<const uint4*>(place(tile, row, i));
      held[kVectors] = vectors[row];

      // Registers cannot be indexed by a variable, so this is a barrel shifter: by two words, by one, and by bytes.
      u32* const words = &held[0].x;
      #pragma unroll
      for (int i = 0; i < 4 * kVectors + 2; ++i) words[i] = shift & 8 ? words[i + 2] : words[i];
      #pragma unroll
      for (int i = 0; i < 4 * kVectors + 1; ++i) words[i] = shift & 4 ? words[i + 1] : words[i];
      #pragma unroll
      for (int i = 0; i < 4 * kVectors; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], 8 * shift);

      #pragma unroll
      for (int i = 0; i < kVectors; ++i) *reinterpret_cast<uint4*>(place(tile, row, i)) = held[i];
    }
  }
};
