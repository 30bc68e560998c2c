// One of CUTLASS's own GEMM kernels, launched as its host code would launch it, but built with NVRTC.
// cutlass.py chooses the kernel, by defining the macros in capitals.

#include <cutlass/epilogue/thread/linear_combination_clamp.h>
#include <cutlass/gemm/kernel/default_gemm.h>

using Element = ELEMENT;
using Tile = cutlass::gemm::GemmShape<TILE_M, TILE_N, 2 * INTERLEAVE>;
using WarpTile = cutlass::gemm::GemmShape<64, 64, Tile::kK>;
using Instruction = cutlass::gemm::GemmShape<MMA_M, 8, MMA_K>;
using LayoutA = cutlass::layout::ColumnMajorInterleaved<INTERLEAVE>;
using LayoutB = cutlass::layout::RowMajorInterleaved<INTERLEAVE>;
using LayoutD = LayoutA;
using Swizzle = cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<8>;
using Epilogue = cutlass::epilogue::thread::LinearCombinationClamp<Element, INTERLEAVE / 4, int, float>;
constexpr int Alignment = INTERLEAVE / 2;  // 16 bytes

using Gemm = cutlass::gemm::kernel::DefaultGemm<
    Element, LayoutA, Alignment, Element, LayoutB, Alignment, Element, LayoutD, int, cutlass::arch::OpClassTensorOp,
    cutlass::arch::ARCH, Tile, WarpTile, Instruction, Epilogue, Swizzle, STAGES, /*SplitKSerial=*/false,
    cutlass::arch::OpMultiplyAddSaturate>::GemmKernel;

struct Params {
  Gemm::Params fields;
};

// Mirrored by _LAUNCH in cutlass.py.
struct Launch {
  int grid[3], threads, shared_bytes, params_bytes;
  alignas(8) char params[1000];
};
static_assert(sizeof(Params) <= sizeof(Launch::params) && alignof(Params) <= 8, "Params has to fit in a Launch");

// One thread does, once, what CUTLASS does on the host before a launch.
extern "C" __global__ void describe(void* out, void* a, void* b, void* d, int m, int n, int k, float alpha) {
  cutlass::gemm::GemmCoord problem(m, n, k);
  cutlass::gemm::GemmCoord tiles = Swizzle::get_tiled_shape(problem, {Tile::kM, Tile::kN, Tile::kK}, 1);
  cutlass::TensorRef<Element, LayoutA> ref_a(static_cast<Element*>(a), LayoutA::packed({m, k}));
  cutlass::TensorRef<Element, LayoutB> ref_b(static_cast<Element*>(b), LayoutB::packed({k, n}));
  cutlass::TensorRef<Element, LayoutD> ref_d(static_cast<Element*>(d), LayoutD::packed({m, n}));
  Params params{{problem, tiles, ref_a, ref_b, ref_d, ref_d, {alpha, /*beta=*/0.0f}}};

  dim3 grid = Swizzle::get_grid_shape(tiles);
  Launch& launch = *static_cast<Launch*>(out);
  launch = {{int(grid.x), int(grid.y), int(grid.z)}, Gemm::kThreadCount, sizeof(Gemm::SharedStorage), sizeof(Params)};
  memcpy(launch.params, &params, sizeof(Params));
}

extern "C" __global__ void gemm(Params params) {
  extern __shared__ __align__(16) char shared[];
  Gemm()(params.fields, *reinterpret_cast<Gemm::SharedStorage*>(shared));
}
