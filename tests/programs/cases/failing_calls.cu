// Mistakes with memory and devices, none of which stops the program.
#include "show.h"

int main() {
  int host[64] = {}, *device, *other, *pinned, value;
  size_t pitch;
  SHOW(cudaMalloc(&device, sizeof host));
  SHOW(cudaMallocHost(&pinned, sizeof host));
  SHOW(cudaMalloc(&other, 100ull << 30));
  SHOW(cudaMalloc(&other, size_t(-1)));
  SHOW(cudaMalloc(&other, 0));
  printf("null: %d\n", other == nullptr);
  SHOW(cudaMalloc((void**)nullptr, 4));
  SHOW(cudaMemcpy(device, host, sizeof host + 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(host, device + 1, sizeof host, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(host, device, sizeof host, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, host, sizeof host, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(device, host, sizeof host, cudaMemcpyDeviceToDevice));
  SHOW(cudaMemcpy(device, device + 8, 16, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(pinned, device, 16, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, host, 16, cudaMemcpyKind(7)));
  SHOW(cudaMemcpy(nullptr, host, 16, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, nullptr, 16, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(device, 8, host, 16, 16, 2, cudaMemcpyHostToDevice));
  SHOW(cudaMemset(host, 0, 4));
  SHOW(cudaMemset(device, 0, sizeof host + 1));
  SHOW(cudaMemset2D(device, 8, 0, 16, 2));
  SHOW(cudaMallocPitch(&other, &pitch, 0, 0));
  SHOW(cudaMallocManaged(&other, 0));
  SHOW(cudaFree(nullptr));
  SHOW(cudaFree(host));
  SHOW(cudaFree(device + 1));
  SHOW(cudaFreeHost(device));
  SHOW(cudaFree(pinned));
  SHOW(cudaFree(device));
  SHOW(cudaFree(device));
  SHOW(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
  SHOW(cudaSetDevice(99));
  SHOW(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 99));
  SHOW(cudaDeviceGetAttribute(&value, cudaDeviceAttr(9999), 0));

  // An error is remembered through later calls that succeed, until it is read.
  cudaSetDevice(-1);
  cudaDeviceSynchronize();
  printf("%s\n", cudaGetErrorString(cudaPeekAtLastError()));
  printf("%s\n", cudaGetErrorString(cudaGetLastError()));
  printf("%s\n", cudaGetErrorString(cudaGetLastError()));
  printf("%s\n", cudaGetErrorString(cudaError_t(12345)));
  return 3;
}
