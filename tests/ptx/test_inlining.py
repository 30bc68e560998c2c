"""Requests are charged to the line that made them, through any depth of inlined calls."""

import numpy as np
import pytest

import cutlass_nb as cn

HEADER = """
__device__ inline float inner(const float* p, int i) { return p[i]; }
__device__ inline float outer(const float* p, int i) { return inner(p, i) * 2; }
__device__ inline float outermost(const float* p, int i) { return outer(p, i) + 1; }
"""
SOURCE = """#include "calls.h"
__global__ void k(const float* x, float* y, int n) {
  float sum = 0;
  LOOP {
    sum += CALL(x + 1024 * j, threadIdx.x);
    sum *= CALL(x + 1024 * j, 8 * threadIdx.x + 32);
    sum -= CALL(x + 1024 * j, 2 * threadIdx.x + 512);
  }
  y[threadIdx.x] = sum;
}"""


@pytest.mark.parametrize("call", ["outer", "outermost"])
@pytest.mark.parametrize("loop", ["for (int j = 0; j < 7; ++j)", "for (int j = 0; j < n; ++j)"])
def test_lines_that_call_one_function_keep_their_own_requests(tmp_path, call, loop):
    (tmp_path / "calls.h").write_text(HEADER)
    kernel = cn.Kernel(SOURCE.replace("CALL", call).replace("LOOP", loop), "k", f"-I{tmp_path}", backend="emulator")
    profile = kernel.profile(1, 32, (np.zeros(7168, np.float32), np.zeros(32, np.float32), 7))
    counts = {line.line: (line.requests, line.global_sectors) for line in profile.lines}
    assert counts == {5: (7, 7 * 4), 6: (7, 7 * 32), 7: (7, 7 * 8), 9: (1, 4)}


def test_a_lambda_is_charged_to_the_call_that_it_was_passed_to():
    source = """template <class F> __device__ void repeat(int n, F f) { for (int j = 0; j < n; ++j) f(j); }
    __global__ void k(float* x, float* y, int n) {
      repeat(n, [&](int j) { x[32 * j + threadIdx.x] = j; });
      repeat(n, [&](int j) {
        y[256 * j + 8 * threadIdx.x] *= 3; });
    }"""
    profile = cn.Kernel(source, "k", backend="emulator").profile(1, 32, (*np.zeros((2, 1792), np.float32), 7))
    counts = {line.line: (line.global_sectors, line.flops) for line in profile.calls if line.requests}
    assert counts == {3: (7 * 4, 0), 4: (2 * 7 * 32, 7 * 32)}


def test_a_loop_counter_that_every_call_uses_does_not_tie_them_together(tmp_path):
    (tmp_path / "moves.h").write_text("""
        struct View {
          float* p;
          __device__ float get(int i) const { return p[i]; }
          __device__ void set(int i, float v) const { p[i] = v; }
        };
        __device__ inline void move(View a, View b, int i) { b.set(i, a.get(i)); }
        __device__ inline void moves(View a, View b, int i) { for (int j = 0; j < 3; j++) move(a, b, i + j * 512); }""")
    source = """#include "moves.h"
    __global__ void k(float* __restrict__ x, float* __restrict__ y, int n) {
      for (int k = 0; k < n; k++) {
        moves({x + k * 16384}, {y + k * 16384}, threadIdx.x);
        moves({x + 4096 + k * 16384}, {y + 4096 + k * 16384}, 2 * threadIdx.x);
      }
    }"""
    kernel = cn.Kernel(source, "k", f"-I{tmp_path}", backend="emulator")
    profile = kernel.profile(1, 32, (*np.zeros((2, 5 * 16384), np.float32), 5))
    assert {line.line: line.global_sectors for line in profile.lines} == {4: 30 * 4, 5: 30 * 8}
