// D = A @ Bᵀ on 64×64 tiles in CuTe: a tiled copy into swizzled shared memory, ldmatrix, and a tiled MMA.
#include <cute/tensor.hpp>

using namespace cute;

__global__ void tiled(const void* a, const void* b, float* d) {
  using Square = Layout<Shape<_64, _64>, Stride<_64, _1>>;
  auto swizzled = composition(Swizzle<3, 3, 3>{}, Square{});
  __shared__ __align__(128) unsigned short shared[2][64 * 64];
  Tensor global_a = make_tensor(make_gmem_ptr(static_cast<const half_t*>(a) + blockIdx.x * 64 * 64), Square{});
  Tensor global_b = make_tensor(make_gmem_ptr(static_cast<const half_t*>(b)), Square{});
  Tensor global_d = make_tensor(make_gmem_ptr(d + blockIdx.x * 64 * 64), Square{});
  Tensor shared_a = make_tensor(make_smem_ptr(reinterpret_cast<half_t*>(shared[0])), swizzled);
  Tensor shared_b = make_tensor(make_smem_ptr(reinterpret_cast<half_t*>(shared[1])), swizzled);

  auto fetch = make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>, half_t>{},
                               Layout<Shape<_16, _8>, Stride<_8, _1>>{}, Layout<Shape<_1, _8>>{});
  auto fetcher = fetch.get_slice(threadIdx.x);
  copy(fetch, fetcher.partition_S(global_a), fetcher.partition_D(shared_a));
  copy(fetch, fetcher.partition_S(global_b), fetcher.partition_D(shared_b));
  cp_async_fence();
  cp_async_wait<0>();
  __syncthreads();

  auto mma = make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2, _2>>{}, Tile<_32, _32, _16>{});
  auto mine = mma.get_slice(threadIdx.x);
  Tensor held_a = mine.partition_fragment_A(shared_a);
  Tensor held_b = mine.partition_fragment_B(shared_b);
  auto load = [](auto tiled_copy, auto& from, auto& to) {
    auto loader = tiled_copy.get_slice(threadIdx.x);
    copy(tiled_copy, loader.partition_S(from), loader.retile_D(to));
  };
  load(make_tiled_copy_A(Copy_Atom<SM75_U32x4_LDSM_N, half_t>{}, mma), shared_a, held_a);
  load(make_tiled_copy_B(Copy_Atom<SM75_U32x4_LDSM_N, half_t>{}, mma), shared_b, held_b);

  Tensor sums = mine.partition_fragment_C(global_d);
  clear(sums);
  gemm(mma, held_a, held_b, sums);
  copy(sums, mine.partition_C(global_d));
}
