// Types and arithmetic that every kernel uses.
#pragma once

using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

constexpr int kWarpSize = 32;
constexpr int kVectorBytes = 16;  // the most that a thread can move with one instruction

template <class T> __device__ constexpr T ceil_div(T dividend, int divisor) { return (dividend + divisor - 1) / divisor; }

__device__ inline int lane_id() { return threadIdx.x % kWarpSize; }

// Inline PTX names shared memory by a 32-bit offset, not by a pointer.
__device__ inline u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }
