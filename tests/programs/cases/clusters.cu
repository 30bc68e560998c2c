// Clusters that are chosen at launch, and a cooperative launch.
#include <cooperative_groups.h>

#include "show.h"

namespace cg = cooperative_groups;

__global__ void pass_left(int* x) {
  __shared__ int own;
  cg::cluster_group cluster = cg::this_cluster();
  own = blockIdx.x;
  cluster.sync();
  x[blockIdx.x] = *cluster.map_shared_rank(&own, (cluster.block_rank() + 1) % cluster.num_blocks());
  cluster.sync();
}

__global__ void reverse(int* x) {
  cg::grid_group grid = cg::this_grid();
  int value = x[grid.num_threads() - 1 - grid.thread_rank()];
  grid.sync();
  x[grid.thread_rank()] = value;
}

cudaError_t in_clusters(unsigned blocks, unsigned size, int* x) {
  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {size, 1, 1};
  cudaLaunchConfig_t config = {blocks, 1, 0, 0, &cluster, 1};
  return cudaLaunchKernelEx(&config, pass_left, x);
}

int main() {
  int* x;
  cudaMalloc(&x, 64);
  for (unsigned size : {2, 8, 3, 16}) {
    SHOW(in_clusters(16, size, x));
    show_values("passed", x, 16);
  }
  SHOW(cudaFuncSetAttribute(pass_left, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  SHOW(in_clusters(16, 16, x));
  void* arguments[] = {&x};
  SHOW(cudaLaunchCooperativeKernel(reverse, 4, 4, arguments));
  show_values("reversed", x, 16);
  SHOW(cudaLaunchCooperativeKernel(reverse, 100000, 32, arguments));
}
