// One of CUTLASS's own GEMM kernels, with the few lines of its host code that NVRTC cannot compile.
// Choose the kernel by defining the macros in capitals before you include this file.
#pragma once

#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/epilogue/thread/linear_combination_clamp.h>
#include <cutlass/gemm/kernel/default_gemm.h>

#ifndef OPERATOR
#define OPERATOR OpMultiplyAdd
#endif
#ifndef SWIZZLE
#define SWIZZLE 1
#endif

namespace cutlass_gemm {

using namespace cutlass;

using Element = ELEMENT;
using LayoutA = layout::LAYOUT_A;
using LayoutB = layout::LAYOUT_B;
using LayoutD = layout::LAYOUT_D;
using Tile = gemm::GemmShape<TILE>;
using Epilogue = epilogue::thread::EPILOGUE;
using Swizzle = gemm::threadblock::GemmIdentityThreadblockSwizzle<SWIZZLE>;

using Gemm = gemm::kernel::DefaultGemm<Element, LayoutA, ALIGNMENT, Element, LayoutB, ALIGNMENT,
                                       Epilogue::ElementOutput, LayoutD, Epilogue::ElementAccumulator, arch::OP_CLASS,
                                       arch::ARCH, Tile, gemm::GemmShape<WARP_TILE>, gemm::GemmShape<INSTRUCTION>,
                                       Epilogue, Swizzle, STAGES, /*SplitKSerial=*/false, arch::OPERATOR>::GemmKernel;

// What CUTLASS works out on the host before it launches D = alpha * A @ B on packed matrices.
__device__ inline Gemm::Params make_params(void* a, void* b, void* d, int m, int n, int k, float alpha) {
  using Output = Epilogue::ElementOutput;
  using Scalar = Epilogue::ElementCompute;
  gemm::GemmCoord problem(m, n, k);
  gemm::GemmCoord tiles = Swizzle::get_tiled_shape(problem, {Tile::kM, Tile::kN, Tile::kK}, 1);
  TensorRef<Element, LayoutA> ref_a(static_cast<Element*>(a), LayoutA::packed({m, k}));
  TensorRef<Element, LayoutB> ref_b(static_cast<Element*>(b), LayoutB::packed({k, n}));
  TensorRef<Output, LayoutD> ref_d(static_cast<Output*>(d), LayoutD::packed({m, n}));
  return {problem, tiles, ref_a, ref_b, ref_d, ref_d, {Scalar(alpha), /*beta=*/Scalar(0)}};
}

// The whole GEMM, to be called by every thread of a kernel, for tiles that fit in 48 KiB of shared memory.
// A block has a warp for each warp tile. Without a SWIZZLE, the grid is (tiles along M, tiles along N).
__device__ __forceinline__ void run(void* a, void* b, void* d, int m, int n, int k, float alpha) {
  __shared__ __align__(128) char shared[sizeof(Gemm::SharedStorage)];
  Gemm()(make_params(a, b, d, m, n, k, alpha), *reinterpret_cast<Gemm::SharedStorage*>(shared));
}

}  // namespace cutlass_gemm
