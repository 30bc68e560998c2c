#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

__global__ void groups(const int* x, int (*out)[8]) {
  __shared__ int values[128];
  const auto block = cg::this_thread_block();
  const auto warp = cg::tiled_partition<32>(block);
  const auto eight = cg::tiled_partition<8>(warp);
  const int t = block.thread_rank();
  values[t] = x[t];
  block.sync();
  out[t][0] = values[127 - t];
  out[t][1] = cg::reduce(warp, x[t], cg::plus<int>());
  out[t][2] = cg::reduce(eight, float(x[t]), cg::greater<float>());
  out[t][3] = cg::inclusive_scan(eight, x[t]);
  out[t][4] = cg::exclusive_scan(warp, x[t]);
  out[t][5] = cg::reduce(cg::binary_partition(warp, x[t] % 2), x[t], cg::plus<int>());
  out[t][6] = cg::reduce(cg::tiled_partition<64>(block), x[t], cg::plus<int>());

  // Which lanes are coalesced is up to the GPU, but each group counts its own.
  if (x[t] % 3 == 0) {
    const auto active = cg::coalesced_threads();
    const int size = cg::reduce(active, 1, cg::plus<int>());
    if (active.thread_rank() == 0) atomicAdd(&out[0][7], size);
  }
}
