// One of CUTLASS 3.x's Hopper kernels behind a C interface. Its tensor maps are made by host code, so nvcc builds it.
// cutlass_hopper.py chooses the kernel, by defining the names in capitals. A and D are row-major, and B column-major.
#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using cute::Int;
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm90;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using Element = cutlass::ELEMENT;
using ElementD = cutlass::ELEMENT_D;
using Tile = cute::Shape<Int<TILE_M>, Int<TILE_N>, Int<128 / sizeof(Element)>>;
using Cluster = cute::Shape<Int<CLUSTER_M>, Int<CLUSTER_N>, Int<1>>;
constexpr int kVector = 16 / sizeof(Element), kVectorD = 16 / sizeof(ElementD);

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float,
    /*no C*/ void, RowMajor, kVectorD, ElementD, RowMajor, kVectorD, cutlass::epilogue::EPILOGUE>::CollectiveOp;
using Stages = cutlass::gemm::collective::StageCountAutoCarveout<int(sizeof(Epilogue::SharedStorage))>;
using MainLoop = cutlass::gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Element, RowMajor, kVector, Element, ColumnMajor, kVector, float, Tile, Cluster, Stages,
    cutlass::gemm::SCHEDULE>::CollectiveOp;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, MainLoop, Epilogue>>;

// Prepares D = alpha * A @ B on the current device. Returns a handle for `launch`, or null if CUTLASS refuses.
extern "C" void* prepare(const Element* a, const Element* b, ElementD* d, int m, int n, int k, float alpha, int swizzle) {
  const auto rows_of = [](int length) { return cute::make_stride(int64_t(length), Int<1>{}, int64_t(0)); };
  Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm, {m, n, k, 1}, {a, rows_of(k), b, rows_of(k)},
                            {{alpha, 0}, nullptr, rows_of(n), d, rows_of(n)}};
  cudaGetDevice(&arguments.hw_info.device_id);
  cudaDeviceGetAttribute(&arguments.hw_info.sm_count, cudaDevAttrMultiProcessorCount, arguments.hw_info.device_id);
  arguments.scheduler.max_swizzle_size = swizzle;
  Gemm* const gemm = new Gemm;
  const bool fits = Gemm::can_implement(arguments) == cutlass::Status::kSuccess && !Gemm::get_workspace_size(arguments);
  return fits && gemm->initialize(arguments) == cutlass::Status::kSuccess ? gemm : nullptr;
}

// Returns a cutlass::Status. Like ours, the kernel may start while the one before it is still running.
extern "C" int launch(Gemm* gemm, cudaStream_t stream) { return int(gemm->run(stream, nullptr, true)); }
