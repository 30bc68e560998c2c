#include <cuda_pipeline_primitives.h>

#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Row r of `out` is what form r left in each thread's 16 bytes, which start as all ones.
__global__ void copy_forms(const uint4* in, uint4* out) {
  constexpr int kForms = 12;
  __shared__ uint4 rows[kForms][64];
  const unsigned t = threadIdx.x;
  for (auto& row : rows) row[t] = {~0u, ~0u, ~0u, ~0u};
  const auto to = [&](int form) { return shared_address(&rows[form][t]); };
  const size_t from = __cvta_generic_to_global(in + 64 * blockIdx.x + (t ^ 5));
  size_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));

  PTX("cp.async.ca.shared.global [%0], [%1], 4;", "r"(to(0)), "l"(from));
  PTX("cp.async.ca.shared.global [%0+8], [%1], 8;", "r"(to(1)), "l"(from));
  PTX("cp.async.ca.shared::cta.global [%0], [%1], 16;", "r"(to(2)), "l"(from));
  PTX("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;", "r"(to(3)), "l"(from));
  PTX("cp.async.commit_group;");
  PTX("cp.async.ca.shared.global [%0], [%1], 4, %2;", "r"(to(4)), "l"(from), "r"(t % 5));
  PTX("cp.async.ca.shared.global [%0], [%1], 8, %2;", "r"(to(5)), "l"(from), "r"(t % 9));
  PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;", "r"(to(6)), "l"(from), "r"(t % 17));
  PTX("cp.async.cg.shared.global [%0], [%1], 16, 0;", "r"(to(7)), "l"(from));
  if (t % 2) PTX("cp.async.commit_group;");
  PTX("{ .reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }",
      "r"(to(8)), "l"(from), "r"(t % 3));
  PTX("{ .reg .pred p; setp.eq.u32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }",
      "r"(to(9)), "l"(from), "r"(t % 3));
  PTX("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;", "r"(to(10)), "l"(from), "l"(policy));
  PTX("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;",
      "r"(to(11)), "l"(from), "r"(t % 2 * 16), "l"(policy));
  PTX("cp.async.wait_all;");
  for (int form = 0; form < kForms; ++form) out[(form * gridDim.x + blockIdx.x) * 64 + t] = rows[form][t];
}

// The next five kernels sum eight tiles of 64, each thread taking the element that its mirror image copied.
__global__ void three_stages(const int* in, int* out) {
  __shared__ int stages[3][64];
  const int t = threadIdx.x;
  const auto fetch = [&](int tile) {
    if (tile < 8) __pipeline_memcpy_async(&stages[tile % 3][t], in + 512 * blockIdx.x + 64 * tile + t, 4);
    __pipeline_commit();
  };
  fetch(0);
  fetch(1);
  int sum = 0;
  for (int tile = 0; tile < 8; ++tile) {
    __pipeline_wait_prior(1);
    __syncthreads();
    fetch(tile + 2);
    sum += stages[tile % 3][63 - t];
  }
  out[64 * blockIdx.x + t] = sum;
}

#ifdef LIBRARY  // these headers are slow to compile
#include <cuda/barrier>
#include <cuda/pipeline>

__global__ void library_barrier(const int* in, int* out) {
  __shared__ int stage[64];
  #pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const int t = threadIdx.x;
  if (t == 0) init(&barrier, 64);
  __syncthreads();
  int sum = 0;
  for (int tile = 0; tile < 8; ++tile) {
    cuda::memcpy_async(stage + t, in + 512 * blockIdx.x + 64 * tile + t, cuda::aligned_size_t<4>(4), barrier);
    barrier.arrive_and_wait();
    sum += stage[63 - t];
    barrier.wait(barrier.arrive());
  }
  out[64 * blockIdx.x + t] = sum;
}

struct Block {
  static constexpr auto thread_scope = cuda::thread_scope_block;
  __device__ unsigned size() const { return blockDim.x; }
  __device__ unsigned thread_rank() const { return threadIdx.x; }
  __device__ void sync() const { __syncthreads(); }
};

__global__ void library_pipeline(const int* in, int* out) {
  __shared__ int stages[2][64];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto pipeline = cuda::make_pipeline(Block(), &state);
  int sum = 0;
  for (int tile = 0, next = 0; tile < 8; ++tile) {
    for (; next < 8 && next < tile + 2; ++next) {
      pipeline.producer_acquire();
      cuda::memcpy_async(Block(), stages[next % 2], in + 512 * blockIdx.x + 64 * next, 256, pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sum += stages[tile % 2][63 - threadIdx.x];
    pipeline.consumer_release();
  }
  out[64 * blockIdx.x + threadIdx.x] = sum;
}
#endif

__device__ void wait_parity(const void* barrier, int parity) {
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }",
      "r"(shared_address(barrier)), "r"(parity));
}

// Threads 64 to 127 copy, and the others add.
__global__ void mbarrier_ring(const int* in, int* out) {
  __shared__ int stages[2][64];
  __shared__ size_t full[2], empty[2];
  const int t = threadIdx.x % 64;
  if (threadIdx.x < 2) PTX("mbarrier.init.shared.b64 [%0], 64;", "r"(shared_address(full + t)));
  if (threadIdx.x < 2) PTX("mbarrier.init.shared.b64 [%0], 64;", "r"(shared_address(empty + t)));
  __syncthreads();
  int sum = 0;
  for (int tile = 0; tile < 8; ++tile) {
    const int stage = tile % 2, parity = tile / 2 % 2;
    if (threadIdx.x >= 64) {
      wait_parity(empty + stage, parity ^ 1);
      __pipeline_memcpy_async(&stages[stage][t], in + 512 * blockIdx.x + 64 * tile + t, 4);
      PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", "r"(shared_address(full + stage)));
    } else {
      wait_parity(full + stage, parity);
      sum += stages[stage][63 - t];
      PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(shared_address(empty + stage)));
    }
  }
  __syncthreads();
  if (threadIdx.x < 64) out[64 * blockIdx.x + t] = sum;
}

// The same with named barriers: 1 and 2 say that a stage is full, 3 and 4 that it is empty.
__global__ void named_barriers(const int* in, int* out) {
  __shared__ int stages[2][64];
  const int t = threadIdx.x % 64;
  int sum = 0;
  for (int tile = 0; tile < 8; ++tile) {
    const int stage = tile % 2;
    if (threadIdx.x >= 64) {
      if (tile >= 2) PTX("bar.sync %0, 128;", "r"(3 + stage));
      stages[stage][t] = in[512 * blockIdx.x + 64 * tile + t];
      PTX("bar.arrive %0, 128;", "r"(1 + stage));
    } else {
      PTX("bar.sync %0, 128;", "r"(1 + stage));
      sum += stages[stage][63 - t];
      if (tile < 6) PTX("bar.arrive %0, 128;", "r"(3 + stage));
    }
  }
  if (threadIdx.x < 64) out[64 * blockIdx.x + t] = sum;
}

// One thread takes a barrier through its states. After each step it notes whether the last even phase is over.
__global__ void mbarrier_states(int* out) {
  __shared__ size_t barrier;
  const unsigned at = shared_address(&barrier);
  size_t token;
  const auto note = [&] {
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.s32 %0, 1, 0, p; }"
                 : "=r"(*out++) : "r"(at) : "memory");
  };
  const auto note_token = [&] {
    asm volatile("{ .reg .pred p; mbarrier.test_wait.b64 p, [%1], %2; selp.s32 %0, 1, 0, p; }"
                 : "=r"(*out++) : "l"(&barrier), "l"(token) : "memory");
  };
#define STEP(text) asm volatile(text : "+l"(token) : "r"(at) : "memory"); note()
  token = 0;
  STEP("mbarrier.init.shared.b64 [%1], 5;");
  STEP("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 2;");
  asm volatile("mbarrier.pending_count.b64 %0, %1;" : "=r"(*out++) : "l"(token));
  STEP("mbarrier.arrive.shared.b64 %0, [%1], 2;");
  note_token();
  STEP("mbarrier.arrive_drop.shared.b64 %0, [%1];");
  note_token();
  STEP("mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 %0, [%1], 48;");
  STEP("mbarrier.expect_tx.relaxed.cta.shared.b64 [%1], 16;");
  STEP("mbarrier.arrive.shared.b64 %0, [%1], 3;");
  STEP("mbarrier.complete_tx.relaxed.cta.shared.b64 [%1], 32;");
  note_token();
  STEP("mbarrier.complete_tx.relaxed.cta.shared.b64 [%1], 32;");
  note_token();
  STEP("mbarrier.inval.shared.b64 [%1]; mbarrier.init.shared.b64 [%1], 1;");
  STEP("mbarrier.arrive.shared.b64 %0, [%1];");
}

__constant__ short kTable[8] = {3, -1, 4, -1, 5, -9, 2, 6};
__device__ int kGlobal[4] = {10, 20, 30, 40};

// One generic pointer reaches local, shared or global memory, by lane.
__global__ void spaces(const int* in, int* out) {
  __shared__ int shared[64];
  const int t = threadIdx.x;
  int local[16];
  for (int i = 0; i < 16; ++i) local[i] = in[i] + t;
  local[in[t] & 15] = -t;
  shared[t] = 3 * t;
  out[t] = 7;
  __syncthreads();
  int* pointer = t % 3 == 0 ? local + (in[t + 1] & 15) : t % 3 == 1 ? shared + t : out + t;
  asm volatile("" : "+l"(pointer) :: "memory");
  *pointer += 100;
  asm volatile("" : "+l"(pointer) :: "memory");
  out[64 + t] = *pointer;
  out[128 + t] = __isLocal(pointer) + 2 * __isShared(pointer) + 4 * __isGlobal(pointer);
  out[192 + t] = kTable[in[t] & 7] + kGlobal[t & 3];
  out[256 + t] = local[t & 15] + reinterpret_cast<signed char*>(local)[in[t + 2] & 63];
  out[320 + t] = __syncthreads_count(in[t] & 1) + 100 * __syncthreads_or(t == 9) + 200 * __syncthreads_and(t);
}
