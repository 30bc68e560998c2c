// Thrust and CUB, with their own allocations, queries and launches.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>

#include <cub/device/device_scan.cuh>

#include "show.h"

int main() {
  std::vector<int> host(3000);
  for (int i = 0; i < 3000; ++i) host[i] = i * 7919 % 1009;
  thrust::device_vector<int> values = host, sums(3000);
  printf("sum %d\n", thrust::reduce(values.begin(), values.end()));

  size_t bytes;
  cub::DeviceScan::InclusiveSum(nullptr, bytes, values.data().get(), sums.data().get(), 3000);
  thrust::device_vector<char> scratch(bytes);
  SHOW(cub::DeviceScan::InclusiveSum(scratch.data().get(), bytes, values.data().get(), sums.data().get(), 3000));
  printf("scan %d %d\n", int(sums[1500]), int(sums.back()));
  try {
    thrust::device_vector<char> huge(100ull << 30);
  } catch (const std::bad_alloc& error) {
    printf("%s\n", error.what());
  }
}
