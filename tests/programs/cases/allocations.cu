// Pitched, managed, pinned and stream-ordered memory, and pointers that live in device memory.
#include "show.h"

struct Node {
  int value;
  Node* next;
};

__global__ void number(char* rows, size_t pitch) { ((int*)(rows + blockIdx.x * pitch))[threadIdx.x] = 10 * blockIdx.x + threadIdx.x; }
__global__ void gather(int** arrays, int* sum) { atomicAdd(sum, *arrays[threadIdx.x]); }
__global__ void walk(Node* node, int* sum) {
  for (*sum = 0; node; node = node->next) *sum += node->value *= 2;
}

int main() {
  cudaPitchedPtr volume;
  cudaMalloc3D(&volume, {5 * sizeof(int), 3, 2});
  printf("pitch %zu\n", volume.pitch);
  number<<<6, 5>>>((char*)volume.ptr, volume.pitch);
  cudaMemset2D((char*)volume.ptr + 4, volume.pitch, 0, 4, 2);
  int rows[3][4] = {}, corner[2][2][2] = {};
  cudaMemcpy2D(rows, sizeof rows[0], volume.ptr, volume.pitch, 3 * sizeof(int), 3, cudaMemcpyDeviceToHost);
  show_values("rows", rows[0], 12);
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = volume, copy.srcPos = {12, 1, 0}, copy.dstPtr = {corner, 8, 8, 2};
  copy.extent = {8, 2, 2}, copy.kind = cudaMemcpyDeviceToHost;
  SHOW(cudaMemcpy3D(&copy));
  show_values("corner", corner[0][0], 8);

  Node* list = nullptr;
  for (int i = 1; i <= 200; ++i) {
    Node* node;
    cudaMallocManaged(&node, sizeof *node);
    *node = {i, list}, list = node;
  }
  int *pinned, *mapped, *arrays[32], **table;
  cudaHostAlloc(&pinned, sizeof(int), cudaHostAllocMapped);
  cudaHostGetDevicePointer(&mapped, pinned, 0);
  walk<<<1, 1>>>(list, mapped);
  cudaDeviceSynchronize();
  printf("list: %d, from %d\n", *pinned, list->value);

  for (int i = 0; i < 32; ++i) cudaMallocAsync(&arrays[i], 4 + i, 0), cudaMemcpyAsync(arrays[i], &i, 4, cudaMemcpyDefault);
  cudaMalloc(&table, sizeof arrays);
  cudaMemcpy(table, arrays, sizeof arrays, cudaMemcpyHostToDevice);
  gather<<<1, 32>>>(table, &list->value);
  for (int* array : arrays) cudaFreeAsync(array, 0);
  cudaStreamSynchronize(0);
  printf("gathered: %d\n", list->value);

  for (void* pointer : {(void*)rows, (void*)pinned, (void*)(table + 1), (void*)list}) {
    cudaPointerAttributes a;
    cudaPointerGetAttributes(&a, pointer);
    printf("type %d, device %d, %d %d\n", a.type, a.device, a.devicePointer == pointer, a.hostPointer == pointer);
  }
}
