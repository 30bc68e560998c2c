// Hopper's tensor memory accelerator: one thread asks for a whole box of an array, and an mbarrier counts its bytes in.
#pragma once
#include "pipeline.cuh"

// Made on the host. It holds the array's address, shape and strides, the box's shape, and the swizzle.
struct alignas(64) TensorMap {
  u64 opaque[16];

  // Copies the box at (x, y, z) to the same place in every block of a cluster of `kBlocks`.
  template <int kBlocks = 1> __device__ void load(void* to, Mbarrier& barrier, int x, int y, int z) const {
#define LOAD(multicast, mask)                                                                                  \
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes" multicast         \
               " [%0], [%1, {%2, %3, %4}], [%5]" mask ";" :: "r"(shared_address(to)), "l"(this), "r"(x), "r"(y), \
               "r"(z), "r"(shared_address(&barrier)), "h"(short((1 << kBlocks) - 1)) : "memory")
    if constexpr (kBlocks == 1) LOAD("", "");
    else LOAD(".multicast::cluster", ", %6");
#undef LOAD
  }
};
