// One warp loads A, B and C, multiplies, and stores D; and shows the raw registers of all four fragments.
#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda::wmma;
using experimental::precision::b1;
using experimental::precision::s4;
using experimental::precision::u4;
using precision::tf32;

struct Inputs { alignas(32) char matrix[3][2048]; };
struct Outputs { alignas(32) char d[2048]; };
struct Registers { unsigned word[4][32][8]; };

template <class Order> constexpr bool by_rows = false;
template <> constexpr bool by_rows<row_major> = true;

template <class Fragment>
__device__ void dump(const Fragment& fragment, unsigned (&words)[32][8]) {
  memcpy(words[threadIdx.x], fragment.x, sizeof(fragment.x));
}

template <class A, class B, class C>
__device__ void multiply(C& d, const A& a, const B& b, const C& c) { mma_sync(d, a, b, c); }

template <class C>
__device__ void multiply(C& d, const fragment<matrix_a, 8, 8, 128, b1, row_major>& a,
                         const fragment<matrix_b, 8, 8, 128, b1, col_major>& b, const C& c) {
  bmma_sync(d, a, b, c, experimental::bmmaBitOpXOR);
  bmma_sync(d, a, b, d, experimental::bmmaBitOpAND);
}

// Each line of a matrix is made up to a multiple of 16 bytes, and then has 16 more.
__device__ constexpr int padded(int length, int bits) { return ((length * bits + 127) / 128 + 1) * 128 / bits; }

template <int M, int N, int K, class T, int Bits, class Sum, class OrderA, class OrderB, class OrderC>
__device__ void product(const Inputs& in, Outputs& out, Registers* registers) {
  fragment<matrix_a, M, N, K, T, OrderA> a;
  fragment<matrix_b, M, N, K, T, OrderB> b;
  fragment<accumulator, M, N, K, Sum> c, d;
  using Stored = typename decltype(a)::storage_element_type;
  constexpr layout_t order = by_rows<OrderC> ? mem_row_major : mem_col_major;
  constexpr int stride = padded(by_rows<OrderC> ? N : M, 8 * sizeof(Sum));
  load_matrix_sync(a, (const Stored*)in.matrix[0], padded(by_rows<OrderA> ? K : M, Bits));
  load_matrix_sync(b, (const Stored*)in.matrix[1], padded(by_rows<OrderB> ? N : K, Bits));
  load_matrix_sync(c, (const Sum*)in.matrix[2], stride, order);
  multiply(d, a, b, c);
  store_matrix_sync((Sum*)out.d, d, stride, order);
  if (registers) {
    dump(a, registers->word[0]), dump(b, registers->word[1]), dump(c, registers->word[2]), dump(d, registers->word[3]);
  }
}

template <class T>
__device__ void copy(T& to, const T& from) {
  __syncwarp();
#pragma unroll 1
  for (int i = threadIdx.x; i < sizeof(T) / 16; i += 32) ((uint4*)&to)[i] = ((const uint4*)&from)[i];
  __syncwarp();
}
