// cuBLAS's GEMMs on small integers, whose products are exact.
// nvcc: -lcublas
#include <cublas_v2.h>

#include "show.h"

template <class T> T* filled(int count, int seed) {
  T* values;
  cudaMallocManaged(&values, count * sizeof(T));
  for (int i = 0; i < count; ++i) values[i] = T(float((i * seed + 1) % 7 - 3));
  return values;
}

int main() {
  cublasHandle_t handle;
  cublasCreate(&handle);
  auto plain = CUBLAS_OP_N, transposed = CUBLAS_OP_T;
  float two = 2, one = 1, zero = 0, *a = filled<float>(64, 2), *b = filled<float>(64, 3), *c = filled<float>(64, 5);
  for (auto op_a : {plain, transposed})
    for (auto op_b : {plain, transposed}) {
      printf("%d ", cublasSgemm(handle, op_a, op_b, 3, 2, 4, &two, a, 5, b, 6, &one, c, 4));
      show_values("Sgemm", c, 8);
    }
  printf("%d ", cublasSgemmStridedBatched(handle, plain, plain, 2, 2, 3, &one, a, 2, 6, b, 3, 0, &zero, c, 2, 4, 3));
  show_values("strided", c, 12);

  float** pointers;
  cudaMallocManaged(&pointers, 6 * sizeof *pointers);
  for (int i = 0; i < 2; ++i) pointers[i] = a + 8 * i, pointers[2 + i] = b + 4 * i, pointers[4 + i] = c + 4 - 4 * i;
  printf("%d ", cublasSgemmBatched(handle, plain, transposed, 2, 2, 2, &one, pointers, 2, pointers + 2, 2, &zero, pointers + 4, 2, 2));
  show_values("batched", c, 8);

  __nv_bfloat16* narrow = filled<__nv_bfloat16>(64, 4);
  printf("%d ", cublasGemmEx(handle, transposed, plain, 4, 2, 8, &two, narrow, CUDA_R_16BF, 8, narrow + 8, CUDA_R_16BF, 8,
                             &zero, c, CUDA_R_32F, 4, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  show_values("bf16", c, 8);
  int unit = 1, *sums = filled<int>(16, 1);
  int8_t* bytes = filled<int8_t>(64, 3);
  printf("%d ", cublasGemmEx(handle, transposed, plain, 4, 4, 16, &unit, bytes, CUDA_R_8I, 16, bytes, CUDA_R_8I, 16, &unit,
                             sums, CUDA_R_32I, 4, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT));
  show_values("int8", sums, 16);
  __half *halves = filled<__half>(64, 2), *result = filled<__half>(8, 1), half_one = 1.0f;
  printf("%d ", cublasHgemm(handle, plain, plain, 4, 2, 4, &half_one, halves, 4, halves + 16, 4, &half_one, result, 4));
  show_values("Hgemm", result, 8);

  fprintf(stderr, "%s\n", "two calls fail");
  int status = cublasSgemm(nullptr, plain, plain, 3, 2, 4, &one, a, 5, b, 6, &one, c, 4);
  status = 10 * status + cublasSgemm(handle, plain, plain, 3, 2, 4, &one, a, 2, b, 6, &one, c, 4);
  return cublasDestroy(handle) + status;
}
