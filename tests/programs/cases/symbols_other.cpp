#include "show.h"

__device__ int calls;
__device__ int scaled(int x) { return 3 * x; }
static __global__ void report() { printf("%d calls\n", calls); }

void report_other() {
  report<<<1, 1>>>();
  cudaDeviceSynchronize();
}
