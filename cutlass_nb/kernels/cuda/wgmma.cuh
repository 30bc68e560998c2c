// Hopper's warpgroup MMA: four warps start a product whose operands stay in shared memory, and wait for it later.
#pragma once
#include "gemm.cuh"

constexpr int kWarpgroupSize = 4 * kWarpSize;

// The swizzle that TMA and wgmma know, for rows of `kWidth` bytes: 16 (which is none), 32, 64 or 128. It XORs the
// number of each 128 bytes into that of the vector, so the same vector of eight rows lies in eight different places.
template <int kWidth> __device__ u32 swizzled(u32 offset) { return offset ^ offset / 128 % (kWidth / 16) * 16; }

// Tells wgmma where an operand is. It lies in panels, `kPanelBytes` apart, of rows that are `kWidth` bytes long.
template <int kWidth, bool kKMajor = true, int kPanelBytes = 0> struct Descriptor {
  // Two fields hold distances, in vectors: to the next panel, and to the next eight rows.
  static constexpr u32 kToPanel = kKMajor && kWidth > 16 ? 1 : kPanelBytes / 16, kToRows = 8 * kWidth / 16;
  static constexpr bool kSwapped = !kKMajor && kWidth == 16;
  static constexpr u64 kLeading = kSwapped ? kToRows : kToPanel, kStride = kSwapped ? kToPanel : kToRows;
  static constexpr u64 kSwizzle = kWidth == 128 ? 1 : kWidth == 64 ? 2 : kWidth == 32 ? 3 : 0;
  u32 low_word;

  __device__ explicit Descriptor(const void* operand)
      : low_word(shared_address(operand) / 16 % (1 << 14) | kLeading << 16) {}

  __device__ void move(int bytes) { low_word += bytes / 16; }

  // The descriptor of a like operand, `bytes` further on.
  __device__ u64 plus(u32 bytes) const { return (low_word + bytes / 16) | kStride << 32 | kSwizzle << 62; }
};

// Inline PTX has no arrays, so a thread's N / 2 accumulators are spelled out, for each N.
#define NAMES_16 "%3,%4,%5,%6,%7,%8,%9,%10"
#define NAMES_32 NAMES_16 ",%11,%12,%13,%14,%15,%16,%17,%18"
#define NAMES_48 NAMES_32 ",%19,%20,%21,%22,%23,%24,%25,%26"
#define NAMES_64 NAMES_48 ",%27,%28,%29,%30,%31,%32,%33,%34"
#define NAMES_80 NAMES_64 ",%35,%36,%37,%38,%39,%40,%41,%42"
#define NAMES_96 NAMES_80 ",%43,%44,%45,%46,%47,%48,%49,%50"
#define NAMES_112 NAMES_96 ",%51,%52,%53,%54,%55,%56,%57,%58"
#define NAMES_128 NAMES_112 ",%59,%60,%61,%62,%63,%64,%65,%66"
#define NAMES_144 NAMES_128 ",%67,%68,%69,%70,%71,%72,%73,%74"
#define NAMES_160 NAMES_144 ",%75,%76,%77,%78,%79,%80,%81,%82"
#define NAMES_176 NAMES_160 ",%83,%84,%85,%86,%87,%88,%89,%90"
#define NAMES_192 NAMES_176 ",%91,%92,%93,%94,%95,%96,%97,%98"
#define NAMES_208 NAMES_192 ",%99,%100,%101,%102,%103,%104,%105,%106"
#define NAMES_224 NAMES_208 ",%107,%108,%109,%110,%111,%112,%113,%114"
#define NAMES_240 NAMES_224 ",%115,%116,%117,%118,%119,%120,%121,%122"
#define NAMES_256 NAMES_240 ",%123,%124,%125,%126,%127,%128,%129,%130"
#define FOUR(i) OPERAND(d[i]), OPERAND(d[i + 1]), OPERAND(d[i + 2]), OPERAND(d[i + 3])
#define OPERANDS_16 FOUR(0), FOUR(4)
#define OPERANDS_32 OPERANDS_16, FOUR(8), FOUR(12)
#define OPERANDS_48 OPERANDS_32, FOUR(16), FOUR(20)
#define OPERANDS_64 OPERANDS_48, FOUR(24), FOUR(28)
#define OPERANDS_80 OPERANDS_64, FOUR(32), FOUR(36)
#define OPERANDS_96 OPERANDS_80, FOUR(40), FOUR(44)
#define OPERANDS_112 OPERANDS_96, FOUR(48), FOUR(52)
#define OPERANDS_128 OPERANDS_112, FOUR(56), FOUR(60)
#define OPERANDS_144 OPERANDS_128, FOUR(64), FOUR(68)
#define OPERANDS_160 OPERANDS_144, FOUR(72), FOUR(76)
#define OPERANDS_176 OPERANDS_160, FOUR(80), FOUR(84)
#define OPERANDS_192 OPERANDS_176, FOUR(88), FOUR(92)
#define OPERANDS_208 OPERANDS_192, FOUR(96), FOUR(100)
#define OPERANDS_224 OPERANDS_208, FOUR(104), FOUR(108)
#define OPERANDS_240 OPERANDS_224, FOUR(112), FOUR(116)
#define OPERANDS_256 OPERANDS_240, FOUR(120), FOUR(124)
// An instruction is as wide as the tile, or as one of the two parts of a tile that is too wide for one.
#define WGMMA(...)                                                      \
  do {                                                                  \
    if constexpr (kCount == 80 / 2) WGMMA_OF(80, __VA_ARGS__);          \
    else if constexpr (kCount == 96 / 2) WGMMA_OF(96, __VA_ARGS__);     \
    else if constexpr (kCount == 128 / 2) WGMMA_OF(128, __VA_ARGS__);   \
    else WGMMA_OF(TILE_N, __VA_ARGS__);                                 \
  } while (false)
#define WGMMA_OF(...) WGMMA_OF_WIDTH(__VA_ARGS__)
#define WGMMA_OF_WIDTH(n, k_and_types, options)                                                           \
  asm volatile("{ .reg .pred add; setp.ne.u32 add, %2, 0;"                                                \
               "  wgmma.mma_async.sync.aligned.m64n" #n k_and_types " {" NAMES_##n "}, %0, %1, add" options "; }" \
               : "+l"(a), "+l"(b), "+r"(accumulate), OPERANDS_##n)

// d (64 x N) = a (64 x 32 bytes) times b (32 bytes x N), plus d if `accumulate`. This one is for int8.
template <class = i8, class = i8, bool = true, bool = true, int kCount>
__device__ void wgmma(int (&d)[kCount], u64 a, u64 b, u32 accumulate) {
#define OPERAND "+r"
  WGMMA("k32.s32.s8.s8", "");
#undef OPERAND
}

// And this one for floats. Those of 16 bits it can also read transposed.
template <class A, class B, bool kAKMajor, bool kBKMajor, int kCount>
__device__ void wgmma(float (&d)[kCount], u64 a, u64 b, u32 accumulate) {
#define OPERAND "+f"
#define IN_ANY_ORDER(k_and_types)                                          \
  if constexpr (kAKMajor && kBKMajor) WGMMA(k_and_types, ", 1, 1, 0, 0");  \
  else if constexpr (kAKMajor) WGMMA(k_and_types, ", 1, 1, 0, 1");         \
  else if constexpr (kBKMajor) WGMMA(k_and_types, ", 1, 1, 1, 0");         \
  else WGMMA(k_and_types, ", 1, 1, 1, 1")
#define WITH_ANY_FP8(k_and_types)                                                 \
  if constexpr (is_same<B, __nv_fp8_e4m3>) WGMMA(k_and_types ".e4m3", ", 1, 1");  \
  else WGMMA(k_and_types ".e5m2", ", 1, 1")
  if constexpr (is_same<A, half>) { IN_ANY_ORDER("k16.f32.f16.f16"); }
  else if constexpr (is_same<A, nv_bfloat16>) { IN_ANY_ORDER("k16.f32.bf16.bf16"); }
  else if constexpr (is_same<A, __nv_fp8_e4m3>) { WITH_ANY_FP8("k32.f32.e4m3"); }
  else { WITH_ANY_FP8("k32.f32.e5m2"); }
#undef OPERAND
}

// Comes before a batch of wgmma, after anything else that touched their registers.
__device__ inline void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most `kPending` committed batches are still running.
template <int kPending> __device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(kPending) : "memory");
}

// This thread's warp. The shuffle tells the compiler that all its lanes agree. So what is computed from it, even in a
// loop that branches on it, can live in uniform registers, where wgmma wants its descriptors.
__device__ inline int warp_id() { return __shfl_sync(~0u, threadIdx.x / kWarpSize, 0); }

// True in one lane of the warp, always the same. Unlike a test of the lane's number, it tells the compiler that there
// is only one. TMA takes its operands from uniform registers, so otherwise each copy becomes a loop over the lanes.
__device__ inline bool elect_one() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// Warpgroups trade registers: a producer needs few, a consumer many.
template <int kCount> __device__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount> __device__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}
