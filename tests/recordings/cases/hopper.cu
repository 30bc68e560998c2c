// TMA and clusters. Every wait gives up in the end, so a wrong belief about a count of bytes shows as a result.
#include <cuda.h>

#define MAP const __grid_constant__ CUtensorMap
#define LOAD(d, extra) "cp.async.bulk.tensor." #d "d.shared::cluster.global.mbarrier::complete_tx::bytes" extra
#define STORE(d) "cp.async.bulk.tensor." #d "d.global.shared::cta.bulk_group"
#define BOX :: "r"(address(tile) + start), "l"(&map), "r"(address(&barrier)), "r"(at[0]), "r"(at[1]), "r"(at[2]), \
               "r"(at[3]), "r"(at[4]) : "memory"
constexpr int kWords = 1024;

__device__ unsigned address(const void* shared) { return __cvta_generic_to_shared(shared); }

__device__ void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

__device__ void prepare(unsigned* tile, unsigned long long* barrier, int arrivals) {
  for (int i = threadIdx.x; i < kWords; i += blockDim.x) tile[i] = 0xE000E000 + 0x10001 * i + 0x4000400 * blockIdx.x;
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(address(barrier)), "r"(arrivals) : "memory");
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async;" ::: "memory");
  sync_cluster();
}

__device__ void expect(unsigned long long* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(address(barrier)), "r"(bytes) : "memory");
}

// The last word of a block's output says whether the phase ended.
__device__ void wait_and_dump(const unsigned* tile, unsigned long long* barrier, unsigned* out) {
  unsigned done = 0;
  #pragma unroll 1
  for (int tries = 0; tries < 100000 && !done; ++tries)
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.acquire.cluster.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(address(barrier)) : "memory");
  out += blockIdx.x * (kWords + 1);
  for (int i = threadIdx.x; i < kWords; i += blockDim.x) out[i] = tile[i];
  if (threadIdx.x == 0) out[kWords] = done;
  sync_cluster();
}

__device__ void finish_stores() {
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

__global__ void load_box(MAP map, const int* corners, int axes, int start, int bytes, unsigned* out) {
  __shared__ alignas(1024) unsigned tile[kWords];
  __shared__ unsigned long long barrier;
  prepare(tile, &barrier, 1);
  if (const int* at = corners + 5 * blockIdx.x; threadIdx.x == 0) {
    asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory");
    expect(&barrier, bytes);
    if (axes == 1) asm volatile(LOAD(1, "") " [%0], [%1, {%3}], [%2];" BOX);
    if (axes == 2) asm volatile(LOAD(2, ".tile") " [%0], [%1, {%3, %4}], [%2];" BOX);
    if (axes == 3) asm volatile(LOAD(3, "") " [%0], [%1, {%3, %4, %5}], [%2];" BOX);
    if (axes == 4) asm volatile(LOAD(4, "") " [%0], [%1, {%3, %4, %5, %6}], [%2];" BOX);
    if (axes == 5) asm volatile(LOAD(5, "") " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" BOX);
  }
  wait_and_dump(tile, &barrier, out);
}

__global__ void store_box(MAP map, const int* corners, int axes, int start) {
  __shared__ alignas(1024) unsigned tile[kWords];
  __shared__ unsigned long long barrier;
  prepare(tile, &barrier, 1);
  if (const int* at = corners + 5 * blockIdx.x; threadIdx.x == 0) {
    if (axes == 1) asm volatile(STORE(1) " [%1, {%3}], [%0];" BOX);
    if (axes == 2) asm volatile(STORE(2) " [%1, {%3, %4}], [%0];" BOX);
    if (axes == 3) asm volatile(STORE(3) " [%1, {%3, %4, %5}], [%0];" BOX);
    if (axes == 4) asm volatile(STORE(4) " [%1, {%3, %4, %5, %6}], [%0];" BOX);
    if (axes == 5) asm volatile(STORE(5) " [%1, {%3, %4, %5, %6, %7}], [%0];" BOX);
    finish_stores();
  }
}

// Each block sends a box of 1,024 bytes to itself and to the next block, and so receives two.
__global__ __cluster_dims__(4, 1, 1) void multicast(MAP map, unsigned* out) {
  __shared__ alignas(1024) unsigned tile[kWords];
  __shared__ unsigned long long barrier;
  prepare(tile, &barrier, 1);
  if (const int rank = blockIdx.x % 4; threadIdx.x == 0) {
    expect(&barrier, 2048);
    asm volatile(LOAD(2, ".multicast::cluster") " [%0], [%1, {%3, %4}], [%2], %5;"
                 :: "r"(address(tile + 256 * rank)), "l"(&map), "r"(address(&barrier)), "r"(0), "r"(8 * blockIdx.x),
                    "h"(short(1 << rank | 1 << (rank + 1) % 4)) : "memory");
  }
  wait_and_dump(tile, &barrier, out);
}

// Runs of bytes: in from global memory, across to the other block, and out again.
__global__ __cluster_dims__(2, 1, 1) void runs(const unsigned* in, unsigned* copied, unsigned* out) {
  __shared__ alignas(1024) unsigned tile[kWords];
  __shared__ unsigned long long barrier;
  prepare(tile, &barrier, 1);
  if (threadIdx.x == 0) {
    expect(&barrier, 48 + 160);
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 48, [%2];"
                 :: "r"(address(tile + 4)), "l"(in + 12 * blockIdx.x), "r"(address(&barrier)) : "memory");
    asm volatile("{ .reg .u32 to, at; mapa.shared::cluster.u32 to, %0, %3; mapa.shared::cluster.u32 at, %2, %3;"
                 "  cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [to], [%1], 160, [at]; }"
                 :: "r"(address(tile + 100)), "r"(address(tile + 200)), "r"(address(&barrier)), "r"(~blockIdx.x & 1)
                 : "memory");
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 32;"
                 :: "l"(copied + 12 * blockIdx.x), "r"(address(tile + 300)) : "memory");
    finish_stores();
  }
  wait_and_dump(tile, &barrier, out);
}

// Each thread writes to the next block and arrives at its mbarrier.
__global__ __cluster_dims__(3, 1, 1) void remote_arrivals(unsigned* out) {
  __shared__ unsigned tile[kWords];
  __shared__ unsigned long long barrier;
  prepare(tile, &barrier, blockDim.x);
  asm volatile("{ .reg .u32 to, at; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 at, %1, %2;"
               "  st.shared::cluster.u32 [to], %3; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [at]; }"
               :: "r"(address(tile + 3 * threadIdx.x)), "r"(address(&barrier)), "r"((blockIdx.x + 1) % 3),
                  "r"(1000 * blockIdx.x + threadIdx.x) : "memory");
  wait_and_dump(tile, &barrier, out);
}
