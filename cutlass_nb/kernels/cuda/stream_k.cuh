// Stream-K: a tile that `for_each_piece` has cut in two is begun by one cluster, and finished by the next.
//
// Each warp hands its accumulators to the warp in the same place there. A cluster only ever waits for the one before
// it, which the GPU starts first, so they need not all run at once. The counters are left at zero.
#pragma once
#include "persistent.cuh"
#include "split_k.cuh"

// Every thread of `kWarps` warps calls it, with all its accumulators. Returns whether they now hold the total.
template <int kBlocks, int kWarps, class Accumulator, int kCount>
__device__ bool join_pieces(Accumulator (&accum)[kCount], const Piece& piece, u32 steps, Workspace workspace,
                            u32 warp) {
  const bool gives = piece.end < steps, takes = piece.begin > 0;
  const u32 number = (blockIdx.x - takes * kBlocks) * kWarps + warp;
  const Slot<kWarpSize, Accumulator, kCount> slot(workspace, number, lane_id());
  const Semaphore written{workspace.counters + number};
  if (gives) {
    slot.write(accum);
    __syncwarp();
    if (lane_id() == 0) written.pass_to(1);
  } else if (takes) {
    written.wait(1);  // in every lane, or the compiler would take the warp to have diverged: see `warp_id`
    slot.read(accum, true);
    __syncwarp();  // all have seen the 1
    if (lane_id() == 0) written.pass_to(0);
  }
  return !gives;
}
