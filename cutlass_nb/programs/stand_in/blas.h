// cuBLAS's handle and its plain GEMMs, which NumPy computes (see ../blas.py).
#pragma once
#include "include/cublas_v2.h"
#include "memory.h"

struct cublasContext {
  cudaStream_t stream;
  cublasMath_t math;
};

namespace {

struct Matrices {
  const void* first;
  cudaDataType type;
  int ld;
  long long stride;  // in elements
};

template <class Body> cublasStatus_t in_blas(cublasHandle_t handle, Body body) {
  if (!live<cublasContext>().count(handle)) return CUBLAS_STATUS_NOT_INITIALIZED;
  cudaError_t before = last_error, status = attempt(body);
  last_error = before;
  if (status == cudaErrorNotSupported) return CUBLAS_STATUS_NOT_SUPPORTED;
  return status == cudaErrorInvalidValue ? CUBLAS_STATUS_INVALID_VALUE
                                         : status ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

// The bytes of alpha or beta, on the host or the device. Their type is the compute type, or its complex form.
std::string scalar(const void* pointer, cublasComputeType_t compute, cudaDataType type_c) {
  size_t bytes = compute <= CUBLAS_COMPUTE_16F_PEDANTIC ? 2 : 4;
  bytes <<= (compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC);
  bytes <<= (type_c == CUDA_C_32F || type_c == CUDA_C_64F);
  return bytes_of(reach(pointer, bytes, false), bytes);
}

cublasStatus_t gemm(CN_GEMM_HEAD(void), Matrices a, Matrices b, const void* beta, Matrices c, int batch,
                    cublasComputeType_t compute) {
  return in_blas(handle, [&] {
    std::string scalars = scalar(alpha, compute, c.type) + scalar(beta, compute, c.type);
    enqueue(handle->stream, [=] {
      ask("gemm", scalars, m, n, k, batch, a.first, a.type, a.ld, a.stride, op_a, b.first, b.type, b.ld, b.stride, op_b,
          c.first, c.type, c.ld, c.stride, CUBLAS_OP_N);
    });
  });
}

// As BLAS has always done, cuBLAS prints the position of a bad argument.
void name_bad_argument(const char* routine, CN_GEMM_HEAD(void), int lda, int ldb, int ldc) {
  int position = m < 0 ? 3 : n < 0 ? 4 : k < 0 ? 5 : lda < (op_a ? k : m) ? 8 : ldb < (op_b ? n : k) ? 10 : ldc < m ? 13 : 0;
  if (handle && position) printf(" ** On entry to %s  parameter number %d had an illegal value\n", routine, position);
}

// Calls `each` with the i-th pointer of three arrays in device memory.
template <class Each>
cublasStatus_t for_each_matrix(cublasHandle_t handle, const void* a, const void* b, const void* c, int batch, Each each) {
  auto pointers = [&](const void* array) { return (void**)reach(array, batch * sizeof(void*), true); };
  cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
  return in_blas(handle, [&] {
    for (int i = 0; i < batch && !status; ++i) status = each(pointers(a)[i], pointers(b)[i], pointers(c)[i]);
  }) ?: status;
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return attempt([&] { create(handle, {}); }) ? CUBLAS_STATUS_NOT_INITIALIZED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) { return in_blas(handle, [&] { destroy(handle); }); }
cublasStatus_t cublasSetStream(cublasHandle_t h, cudaStream_t stream) { return in_blas(h, [&] { h->stream = stream; }); }
cublasStatus_t cublasGetStream(cublasHandle_t h, cudaStream_t* to) { return in_blas(h, [&] { give(to, h->stream); }); }
cublasStatus_t cublasSetMathMode(cublasHandle_t h, cublasMath_t mode) { return in_blas(h, [&] { h->math = mode; }); }
cublasStatus_t cublasGetMathMode(cublasHandle_t h, cublasMath_t* to) { return in_blas(h, [&] { give(to, h->math); }); }
cublasStatus_t cublasSetWorkspace(cublasHandle_t h, void*, size_t) { return in_blas(h, [] {}); }
cublasStatus_t cublasSetPointerMode(cublasHandle_t h, cublasPointerMode_t) { return in_blas(h, [] {}); }

const char* cublasGetStatusName(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_INVALID_VALUE: return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_MAPPING_ERROR: return "CUBLAS_STATUS_MAPPING_ERROR";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "CUBLAS_STATUS_NOT_SUPPORTED";
    default: return "CUBLAS_STATUS_EXECUTION_FAILED";
  }
}

const char* cublasGetStatusString(cublasStatus_t status) { return cublasGetStatusName(status); }

cublasStatus_t cublasSetMatrix(int rows, int columns, int item, const void* from, int ld_from, void* to, int ld_to) {
  size_t bytes = item;
  bool failed = cudaMemcpy2D(to, ld_to * bytes, from, ld_from * bytes, rows * bytes, columns, cudaMemcpyDefault);
  return failed ? CUBLAS_STATUS_MAPPING_ERROR : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetVector(int count, int item, const void* from, int step_from, void* to, int step_to) {
  return cublasSetMatrix(1, count, item, from, step_from, to, step_to);
}

cublasStatus_t cublasGetMatrix(int, int, int, const void*, int, void*, int) __attribute__((alias("cublasSetMatrix")));
cublasStatus_t cublasGetVector(int, int, const void*, int, void*, int) __attribute__((alias("cublasSetVector")));

#define HEAD handle, op_a, op_b, m, n, k, alpha
#define DEFINE(letter, T, type)                                                                                  \
  CN_GEMM_STRIDED(cublas##letter##gemmStridedBatched, T) {                                                       \
    return gemm(HEAD, {a, type, lda, stride_a}, {b, type, ldb, stride_b}, beta, {c, type, ldc, stride_c}, batch, \
                cn_compute_type(type));                                                                          \
  }                                                                                                              \
  CN_NAMED(CN_GEMM, cublas##letter##gemm, T) {                                                                   \
    name_bad_argument(#letter "GEMM", HEAD, lda, ldb, ldc);                                                      \
    return cublas##letter##gemmStridedBatched(HEAD, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);                   \
  }                                                                                                              \
  CN_GEMM_BATCHED(cublas##letter##gemmBatched, T) {                                                              \
    return for_each_matrix(handle, a, b, c, batch, [&](void* a, void* b, void* c) {                              \
      return cublas##letter##gemm(HEAD, (T*)a, lda, (T*)b, ldb, beta, (T*)c, ldc);                               \
    });                                                                                                          \
  }
CN_FOR_EACH_GEMM(DEFINE)

cublasStatus_t cublasSgemmEx(CN_GEMM_HEAD(float), const void* a, cudaDataType type_a, int lda, const void* b,
                             cudaDataType type_b, int ldb, const float* beta, void* c, cudaDataType type_c, int ldc) {
  return gemm(HEAD, {a, type_a, lda}, {b, type_b, ldb}, beta, {c, type_c, ldc}, 1, CUBLAS_COMPUTE_32F);
}

cublasStatus_t cublasGemmEx(CN_GEMM_HEAD(void), const void* a, cudaDataType type_a, int lda, const void* b,
                            cudaDataType type_b, int ldb, const void* beta, void* c, cudaDataType type_c, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t) {
  return gemm(HEAD, {a, type_a, lda}, {b, type_b, ldb}, beta, {c, type_c, ldc}, 1, compute);
}

cublasStatus_t cublasGemmStridedBatchedEx(CN_GEMM_HEAD(void), const void* a, cudaDataType type_a, int lda,
                                          long long stride_a, const void* b, cudaDataType type_b, int ldb,
                                          long long stride_b, const void* beta, void* c, cudaDataType type_c, int ldc,
                                          long long stride_c, int batch, cublasComputeType_t compute, cublasGemmAlgo_t) {
  return gemm(HEAD, {a, type_a, lda, stride_a}, {b, type_b, ldb, stride_b}, beta, {c, type_c, ldc, stride_c}, batch,
              compute);
}
#undef DEFINE
#undef HEAD

}  // extern "C"
