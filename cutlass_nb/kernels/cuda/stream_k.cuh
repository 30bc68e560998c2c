// Stream-K: a tile that `for_each_piece` has cut in two is shared by two neighbouring clusters.
//
// Each warp is paired with the warp in the same place in the other cluster. Whichever finishes first leaves its
// accumulators in the workspace, and the other adds them to its own; either way the sum is the same. Nobody waits, so
// the GPU may run the blocks in any order. The counters are left at zero.
#pragma once
#include "persistent.cuh"
#include "split_k.cuh"

// Every thread of `kWarps` warps calls it, with all its accumulators. Returns whether they now hold the total.
template <int kBlocks, int kWarps, class Accumulator, int kCount>
__device__ bool join_pieces(Accumulator (&accum)[kCount], const Piece& piece, u32 steps, Workspace workspace,
                            u32 warp) {
  const bool is_second = piece.begin > 0;
  if (!is_second && piece.end == steps) return true;
  const u32 pair = (blockIdx.x - is_second * kBlocks) * kWarps + warp;
  const auto slot = [&](u32 i) { return Slot<kWarpSize, Accumulator, kCount>(workspace, 2 * pair + i, lane_id()); };
  const Semaphore finished{workspace.counters + pair};

  // As a rule the first piece was finished long ago, so the second looks before it writes. The votes tell the compiler
  // that the warp does not diverge: see `warp_id`.
  if (is_second && __all_sync(~0u, finished.value() == 1)) {
    __syncwarp();  // all have seen the 1
    if (lane_id() == 0) finished.pass_to(0);
  } else {
    slot(is_second).write(accum);
    __syncwarp();
    if (!__any_sync(~0u, lane_id() == 0 && finished.arrive_last_of(2))) return false;
    __syncwarp();  // all see what lane 0 has seen
  }
  slot(!is_second).read(accum, true);
  return true;
}
