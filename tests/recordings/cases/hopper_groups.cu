// A cluster as cooperative groups see it.
#include <cooperative_groups.h>

__global__ __cluster_dims__(2, 2, 1) void neighbours(int* out) {
  __shared__ int mine[40], given[40], total;
  const auto cluster = cooperative_groups::this_cluster();
  const int t = threadIdx.x, rank = cluster.block_rank();
  const int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  mine[t] = 100 * block + t;
  if (t == 0) total = 0;
  cluster.sync();
  int* const next = cluster.map_shared_rank(mine, (rank + 1) % 4);
  const int fetched = next[39 - t];
  cluster.map_shared_rank(given, (rank + t) % 4)[t] = block;
  atomicAdd(cluster.map_shared_rank(&total, t % 3), mine[t]);
  cluster.sync();
  const dim3 index = cluster.block_index(), size = cluster.dim_blocks(), id = __clusterIdx(), ids = __clusterGridDimInClusters();
  const int results[] = {
      fetched, given[t], total, rank, int(cluster.thread_rank()), int(cluster.num_blocks()),
      int(cluster.query_shared_rank(next)), int(index.x + 10 * index.y + 100 * index.z),
      int(size.x + 10 * size.y + 100 * size.z), int(id.x + 10 * id.y + 100 * id.z), int(ids.x + 10 * ids.y + 100 * ids.z),
      __syncthreads_count(t < block), __shfl_xor_sync(t < 32 ? ~0u : 0xFF, fetched, 1), int(__clusterDimIsSpecified())};
  #pragma unroll
  for (int i = 0; i < 14; ++i) out[(i * 16 + block) * 40 + t] = results[i];
}
