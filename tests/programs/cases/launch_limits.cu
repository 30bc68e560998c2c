// What a launch may ask for, and what the device and the kernels say of themselves.
#include "show.h"

__global__ void plain(int* x) {
  extern __shared__ int dynamic[];
  if (x) *x = dynamic[0];
}

__global__ void __launch_bounds__(128) bounded(int* x) {
  __shared__ int tile[2048];
  if (x) tile[threadIdx.x] = 1, __syncthreads(), *x = tile[*x];
}

__global__ void hungry(double* x) {
  if (!x) return;
  double kept[48];
#pragma unroll
  for (int i = 0; i < 48; ++i) kept[i] = ((volatile double*)x)[i];
#pragma unroll
  for (int i = 0; i < 48; ++i) ((volatile double*)x)[i] = kept[47 - i];
}

int main() {
  SHOW_LAUNCH(plain<<<1, 1024>>>(nullptr));
  SHOW_LAUNCH(plain<<<1, 1025>>>(nullptr));
  SHOW_LAUNCH(plain<<<1, dim3(32, 33)>>>(nullptr));
  SHOW_LAUNCH(plain<<<1, dim3(1, 1, 65)>>>(nullptr));
  SHOW_LAUNCH(plain<<<0, 32>>>(nullptr));
  SHOW_LAUNCH(plain<<<1, 0>>>(nullptr));
  SHOW_LAUNCH(plain<<<dim3(1, 65536), 32>>>(nullptr));
  SHOW_LAUNCH(bounded<<<1, 256>>>(nullptr));
  SHOW_LAUNCH(hungry<<<1, 1024>>>(nullptr));
  SHOW_LAUNCH(plain<<<1, 32, 49152>>>(nullptr));
  SHOW_LAUNCH(plain<<<1, 32, 49153>>>(nullptr));
  SHOW_LAUNCH(bounded<<<1, 32, 49152>>>(nullptr));
  SHOW(cudaFuncSetAttribute(plain, cudaFuncAttributeMaxDynamicSharedMemorySize, 232449));
  SHOW(cudaFuncSetAttribute(plain, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
  SHOW_LAUNCH(plain<<<1, 32, 100000>>>(nullptr));
  SHOW(cudaLaunchKernel((void*)show_status, 1, 1, nullptr));

  for (void* kernel : {(void*)plain, (void*)bounded, (void*)hungry}) {
    cudaFuncAttributes a;
    cudaFuncGetAttributes(&a, kernel);
    printf("%d threads, %zu + %d shared, sm_%d; blocks:", a.maxThreadsPerBlock, a.sharedSizeBytes,
           a.maxDynamicSharedSizeBytes, a.ptxVersion);
    for (int threads : {32, 100, 256, 1024})
      for (int shared : {0, 9000, 60000}) {
        int blocks = -1;
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared);
        printf(" %d", blocks);
      }
    printf("\n");
  }

  cudaDeviceProp p;
  cudaGetDeviceProperties(&p, 0);
  printf("%d.%d: %d %d %d %d %zu %zu %zu %zu %d %d\n", p.major, p.minor, p.warpSize, p.maxThreadsPerMultiProcessor,
         p.regsPerBlock, p.maxGridSize[0], p.sharedMemPerBlock, p.sharedMemPerBlockOptin, p.sharedMemPerMultiprocessor,
         p.totalConstMem, p.maxBlocksPerMultiProcessor, p.clusterLaunch);
  return cudaDeviceSynchronize();
}
