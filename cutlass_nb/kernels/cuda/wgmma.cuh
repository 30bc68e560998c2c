// Hopper's warpgroup MMA: four warps start a product whose operands stay in shared memory, and wait for it later.
#pragma once
#include "common.cuh"

constexpr int kWarpgroupSize = 4 * kWarpSize;

// Describes a K-major operand whose lines are `kLineBytes` long (32, 64 or 128) and swizzled to match.
template <int kLineBytes> struct Descriptor {
  static constexpr u32 kLeadingOffset = 1;                   // unused when swizzled
  static constexpr u64 kStrideOffset = 8 * kLineBytes / 16;  // from eight lines to the next; fields count 16 bytes
  static constexpr u64 kSwizzle = kLineBytes == 128 ? 1 : kLineBytes == 64 ? 2 : 3;
  u32 low_word;

  __device__ explicit Descriptor(const void* operand)
      : low_word(shared_address(operand) / 16 % (1 << 14) | kLeadingOffset << 16) {}

  // The descriptor of a like operand, `bytes` further on.
  __device__ u64 plus(u32 bytes) const { return (low_word + bytes / 16) | kStrideOffset << 32 | kSwizzle << 62; }
};

// Inline PTX has no arrays, so each accumulator is spelled out.
#define NAMES_32                                                                                         \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, " \
  "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_64                                                                                     \
  NAMES_32                                                                                           \
      ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, " \
      "%50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_128                                                                                        \
  NAMES_64                                                                                               \
      ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, "     \
      "%82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, " \
      "%101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, " \
      "%117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define VALUES_4(i) "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3])
#define VALUES_16(i) VALUES_4(i), VALUES_4(i + 4), VALUES_4(i + 8), VALUES_4(i + 12)
#define VALUES_32(i) VALUES_16(i), VALUES_16(i + 16)
#define VALUES_64(i) VALUES_32(i), VALUES_32(i + 32)
#define VALUES_128(i) VALUES_64(i), VALUES_64(i + 64)

// d (64 x N) = a (64 x 32 int8) times b (32 x N int8), plus d if `accumulate`. A thread holds N / 2 of d.
#define DEFINE_WGMMA(n, count, descriptors, flag)                                                             \
  __device__ inline void wgmma(int (&d)[count], u64 a, u64 b, bool accumulate) {                             \
    asm volatile("{ .reg .pred add; setp.ne.u32 add, " flag ", 0; "                                          \
                 "wgmma.mma_async.sync.aligned.m64n" #n "k32.s32.s8.s8 {" NAMES_##count "}, " descriptors ", add; }" \
                 : VALUES_##count(0) : "l"(a), "l"(b), "r"(u32(accumulate)));                                \
  }
DEFINE_WGMMA(64, 32, "%32, %33", "%34")
DEFINE_WGMMA(128, 64, "%64, %65", "%66")
DEFINE_WGMMA(256, 128, "%128, %129", "%130")

// Comes before a batch of wgmma, after anything else that touched their registers.
__device__ inline void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most `kPending` committed batches are still running.
template <int kPending> __device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(kPending) : "memory");
}

// Warpgroups trade registers: a producer needs few, a consumer many.
template <int kCount> __device__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount> __device__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}
