// Streams, events, a callback, and a graph that is captured from two streams.
#include "show.h"

__global__ void affine(int* x, int scale, int shift) { x[threadIdx.x] = x[threadIdx.x] * scale + shift; }

int main() {
  cudaStream_t first, second;
  cudaEvent_t start, stop, untimed;
  int *x, *host, priority;
  float time;
  cudaStreamCreate(&first), cudaStreamCreateWithPriority(&second, cudaStreamNonBlocking, -100);
  cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
  cudaStreamGetPriority(second, &priority);
  printf("priority %d\n", priority);
  cudaMalloc(&x, 16), cudaMallocHost(&host, 16);
  SHOW(cudaEventElapsedTime(&time, start, stop));
  SHOW(cudaEventQuery(start));

  cudaEventRecord(start, first);
  cudaMemsetAsync(x, 0, 16, first);
  affine<<<1, 4, 0, first>>>(x, 1, 2);
  cudaEventRecord(untimed, first), cudaStreamWaitEvent(second, untimed);
  affine<<<1, 2, 0, second>>>(x, 5, 0);
  cudaMemcpyAsync(host, x, 16, cudaMemcpyDeviceToHost, second);
  cudaLaunchHostFunc(second, [](void* p) { ((int*)p)[3] = -1; }, host);
  cudaEventRecord(stop, second);
  SHOW(cudaEventSynchronize(stop));
  show_values("in order", host, 4);
  SHOW(cudaEventElapsedTime(&time, start, stop));
  printf("positive: %d\n", time > 0);
  SHOW(cudaEventElapsedTime(&time, start, untimed));

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  SHOW(cudaStreamEndCapture(first, &graph));
  SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
  SHOW(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  affine<<<1, 4, 0, first>>>(x, 2, 0);
  cudaEventRecord(untimed, first), cudaStreamWaitEvent(second, untimed);
  affine<<<1, 3, 0, second>>>(x, 1, 1);
  cudaEventRecord(untimed, second), cudaStreamWaitEvent(first, untimed);
  SHOW(cudaStreamEndCapture(first, &graph));
  show_values("captured", x, 4);
  SHOW(cudaGraphInstantiate(&executable, graph));
  for (int i = 0; i < 3; ++i) cudaGraphLaunch(executable, second);
  cudaStreamSynchronize(second);
  show_values("replayed", x, 4);
  SHOW(cudaStreamQuery(second));
  SHOW(cudaStreamDestroy(0));
  SHOW(cudaStreamCreateWithFlags(&first, 9));
  SHOW(cudaEventRecord(nullptr));
}
