// Variables that last between launches, across two source files.
// nvcc: -rdc=true symbols_other.cpp -x cu
#include "show.h"

extern __device__ int calls;
__device__ int scaled(int x);
void report_other();

__constant__ float weights[4];
__device__ int history[4] = {1, 2, 3, 4};
__device__ int* cursor = history + 1;
__managed__ int total = 5;

__global__ void step() {
  *cursor++ += scaled(weights[calls]);
  total += ++calls;
  printf("step %d\n", calls);
}

__global__ void negate(int* x) { x[threadIdx.x] *= -1; }

int main() {
  float host[4] = {10, 20, 30, 40};
  SHOW(cudaMemcpyToSymbol(weights, host, sizeof host));
  SHOW(cudaMemcpyToSymbol(weights, host, 4, 8));
  SHOW(cudaMemcpyToSymbol(weights, host, sizeof host, 4));
  SHOW(cudaMemcpyToSymbol("weights", host, 4));
  SHOW(cudaMemcpyToSymbol(weights, host, 4, 0, cudaMemcpyDeviceToHost));
  total *= 2;
  for (int i = 0; i < 3; ++i) step<<<1, 1>>>();
  int *address, values[4];
  size_t size;
  cudaGetSymbolAddress((void**)&address, history);
  cudaGetSymbolSize(&size, history);
  negate<<<1, 2>>>(address);
  cudaMemcpyFromSymbol(values, history, size);
  show_values("history", values, 4);
  printf("total %d\n", total);
  SHOW(cudaFree(address));
  report_other();
}
