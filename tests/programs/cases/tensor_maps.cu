// A tensor map from the driver, passed by value and through constant memory.
// nvcc: -lcuda
#include <cuda.h>

#include "show.h"

__constant__ CUtensorMap constant_map;

__device__ void stamp(const CUtensorMap* map, int row, int column) {
  __shared__ alignas(128) int box[4][4];
  box[threadIdx.x / 4][threadIdx.x % 4] = threadIdx.x + 1;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x == 0)
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 :: "l"(map), "r"(column), "r"(row), "r"(unsigned(__cvta_generic_to_shared(box))) : "memory");
}

__global__ void by_value(const __grid_constant__ CUtensorMap map) { stamp(&map, 0, 4); }
__global__ void from_constant() { stamp(&constant_map, 3, 0); }

int main() {
  int* x;
  cudaMalloc(&x, 6 * 32), cudaMemset(x, 0, 6 * 32);
  decltype(&cuTensorMapEncodeTiled) found;
  SHOW(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&found, 12000, cudaEnableDefault));
  CUtensorMap map;
  auto encode = [&](auto function, int* array, cuuint64_t stride, cuuint32_t width, int swizzle) {
    cuuint64_t shape[] = {8, 6};
    cuuint32_t box[] = {width, 4}, steps[] = {1, 1};
    const char* name;
    cuGetErrorName(function(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, array, shape, &stride, box, steps,
                            CU_TENSOR_MAP_INTERLEAVE_NONE, CUtensorMapSwizzle(swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE,
                            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE), &name);
    printf("%s, then %d\n", name, cudaGetLastError());
  };
  encode(found, x + 1, 32, 4, 0);
  encode(found, x, 36, 4, 0);
  encode(found, x, 32, 3, 0);
  encode(found, x, 32, 260, 0);
  encode(found, x, 32, 16, 1);
  encode(cuTensorMapEncodeTiled, x, 32, 4, 0);
  by_value<<<1, 16>>>(map);
  cudaMemcpyToSymbol(constant_map, &map, sizeof map);
  from_constant<<<1, 16>>>();
  show_values("stamped", x, 48);
  return cudaDeviceSynchronize();
}
