// Persistent scheduling: there may be fewer blocks than tiles, and each then works through many.
#pragma once
#include "common.cuh"

// The rasterisation order of the tiles of D, repeated for each of `layers` matrices or slices of K. A cluster takes a
// rectangle of kClusterM x kClusterN, of which some may lie beyond D. The order runs back and forth along bands of rows
// or of columns, so that the clusters at work at one time cover a square of D and share operands in the L2 cache.
template <int kClusterM, int kClusterN, bool kBandsOfRows = false> struct TileOrder {
  static constexpr u32 kBlocks = kClusterM * kClusterN;
  u32 down, across, layers;  // in rectangles
  int log_band;

  __device__ TileOrder(u32 tiles_down, u32 tiles_across, u32 layers, int log_band)
      : down(ceil_div(tiles_down, kClusterM)), across(ceil_div(tiles_across, kClusterN)), layers(layers),
        log_band(log_band) {}

  __device__ u32 size() const { return layers * down * across; }

  // This block's tile of that rectangle, as (m, n, layer).
  __device__ uint3 operator[](u32 number) const {
    const u32 sheet = down * across, layer = layers == 1 ? 0 : number / sheet, place = number - layer * sheet;
    const u32 length = kBandsOfRows ? across : down, breadth = kBandsOfRows ? down : across;
    const u32 band = place / (length << log_band), within = place % (length << log_band);
    const u32 edge = band << log_band, width = min(1 << log_band, breadth - edge);
    const u32 along = band % 2 ? length - 1 - within / width : within / width, aside = edge + within % width;
    const u32 m = kBandsOfRows ? aside : along, n = kBandsOfRows ? along : aside, rank = blockIdx.x % kBlocks;
    return {m * kClusterM + rank % kClusterM, n * kClusterN + rank / kClusterM, layer};
  }
};

// A run of steps along K for one tile, each a stage's worth. Any order will do, so it is one that suits the L2 cache.
struct Piece {
  u32 tile, begin, end;
  bool backward;  // every other wave, to start at the end of K that is still in the cache
  u32 turn;       // how far in to start, to keep pace with the other clusters

  // Which of `count` steps to take i-th.
  __device__ u32 step(u32 i, u32 count) const {
    return backward ? count - 1 - i : i + turn < count ? i + turn : i + turn - count;
  }
};

// Calls `visit(piece)` for each piece of this cluster's work. Whole tiles are dealt out in waves.
//
// If the last wave is not full, `kStreams` (stream-K) lays its tiles end to end with those of the wave before, and
// gives each cluster an equal share of their steps. A share is longer than a tile, so a tile is cut at most once. Each
// cluster does its share from the far end, so the first piece of a tile is done well before the second.
template <int kBlocks, bool kStreams, class Visit> __device__ void for_each_piece(u32 tiles, u32 steps, Visit visit) {
  const u32 cluster = blockIdx.x / kBlocks, clusters = gridDim.x / kBlocks;
  constexpr u32 kMostSteps = 1 << 22;  // so that those of two waves can be counted in 32 bits
  const bool streams = kStreams && tiles > clusters && tiles % clusters && steps > 0 && steps < kMostSteps;
  const u32 streamed = streams ? clusters + tiles % clusters : 0, dealt = tiles - streamed;
  const u32 share = ceil_div(streamed * steps, clusters), begin = cluster * share;
  u32 end = min(begin + share, streamed * steps), done = 0;
  bool backward = false;
  for (u32 tile = cluster; tile < dealt || (kStreams && begin < end); tile += clusters, backward = !backward) {
    Piece piece{tile, 0, steps, backward};
    if (kStreams && tile >= dealt) {
      const u32 last = (end - 1) / steps, start = last * steps, count = end - max(begin, start);
      piece = {dealt + last, end - count - start, end - start, false, count == steps ? done % steps : 0};
      end -= count, done += count;
    }
    visit(piece);
  }
}
