// Persistent scheduling: there may be fewer blocks than tiles, and each then works through many.
#pragma once
#include "common.cuh"

// Calls `visit(m, n, layer)` for each of this block's tiles, of `layers` sheets of `down` x `across`. A cluster takes a
// rectangle of kClusterM x kClusterN tiles, some of which may lie beyond the sheet. Clusters are dealt back and forth
// across bands of rows, so that those running at one time cover a square of D and share operands in the L2 cache.
template <int kClusterM, int kClusterN, class Visit>
__device__ void for_each_tile(u32 down, u32 across, u32 layers, int log_band, Visit visit) {
  constexpr u32 kBlocks = kClusterM * kClusterN;
  down = ceil_div(down, kClusterM), across = ceil_div(across, kClusterN);
  const u32 rank = blockIdx.x % kBlocks, sheet = down * across, band_tiles = across << log_band;
  for (u32 tile = blockIdx.x / kBlocks; tile < layers * sheet; tile += gridDim.x / kBlocks) {
    const u32 layer = layers == 1 ? 0 : tile / sheet, place = tile - layer * sheet;
    const u32 band = place / band_tiles, within = place % band_tiles;
    const u32 top = band << log_band, height = min(1 << log_band, down - top);
    const u32 m = top + within % height, n = band % 2 ? across - 1 - within / height : within / height;
    visit(m * kClusterM + rank % kClusterM, n * kClusterN + rank / kClusterM, layer);
  }
}
