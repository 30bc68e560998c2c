#pragma once
#include <cuda_runtime.h>

#include <cstdio>

// Prints a call and its status, and then clears the last error.
#define SHOW(...) (printf("%s: ", #__VA_ARGS__), show_status((__VA_ARGS__)))
// The same for a launch, which has no status of its own.
#define SHOW_LAUNCH(...) (__VA_ARGS__, printf("%s: ", #__VA_ARGS__), show_status(cudaPeekAtLastError()))

inline void show_status(cudaError_t status) {
  printf("%s, then %d\n", cudaGetErrorName(status), cudaGetLastError());
}

template <class T> void show_values(const char* title, const T* on_device, int count) {
  T values[64];
  cudaMemcpy(values, on_device, count * sizeof(T), cudaMemcpyDefault);
  printf("%s:", title);
  for (int i = 0; i < count; ++i) printf(" %g", double(values[i]));
  printf("\n");
}
