// One of CUTLASS's own GEMM kernels, launched as its host code would launch it, but built with NVRTC.
// cutlass.py chooses the kernel, by defining the macros of cutlass_gemm.cuh.

#include <cutlass_gemm.cuh>

using cutlass_gemm::Gemm;

struct Params {
  Gemm::Params fields;
};

// Mirrored by _LAUNCH in cutlass.py.
struct Launch {
  int grid[3], threads, shared_bytes, params_bytes;
  alignas(8) char params[1000];
};
static_assert(sizeof(Params) <= sizeof(Launch::params) && alignof(Params) <= 8, "Params has to fit in a Launch");

#if DESCRIBE  // built apart, so that the GEMM itself is compiled only once

// One thread does, once, what CUTLASS does on the host before a launch.
extern "C" __global__ void describe(void* out, void* a, void* b, void* d, int m, int n, int k, float alpha) {
  Params params{cutlass_gemm::make_params(a, b, d, m, n, k, alpha)};
  dim3 grid = cutlass_gemm::Swizzle::get_grid_shape(params.fields.grid_tiled_shape);
  Launch& launch = *static_cast<Launch*>(out);
  launch = {{int(grid.x), int(grid.y), int(grid.z)}, Gemm::kThreadCount, sizeof(Gemm::SharedStorage), sizeof(Params)};
  memcpy(launch.params, &params, sizeof(Params));
}

#else

extern "C" __global__ void gemm(Params params) {
  extern __shared__ __align__(16) char shared[];
  Gemm()(params.fields, *reinterpret_cast<Gemm::SharedStorage*>(shared));
}

#endif
