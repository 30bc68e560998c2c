import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.emulator.machine import dispatch


def ints(*shape):
    return np.zeros(shape, np.int32)


def collatz_steps(n):
    return 0 if n == 1 else 1 + collatz_steps(3 * n + 1 if n % 2 else n // 2)


def test_every_lane_takes_its_own_way_through_a_loop(kernel):
    out = ints(300)
    body = "int steps = 0; for (int n = i + 1; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2; out[i] = steps;"
    kernel("int* out", body)(3, 100, (out,))
    assert out.tolist() == [collatz_steps(n) for n in range(1, 301)]


def test_indices_in_three_dimensions(kernel):
    out = ints(2, 3, 4, 2, 5, 7)
    body = """
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int n = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + t;
        out[n] += n;
    """
    kernel("int* out", body)((4, 3, 2), (7, 5, 2), (out,))
    assert out.ravel().tolist() == list(range(out.size))


def test_lanes_meet_again_after_a_loop_and_a_branch(emulated):
    out = ints(2, 64)
    body = """
        for (int j = 0; j < t; ++j) { if (out[64 + t] == 7) continue; out[64 + t] += j; }
        if (t % 3) out[64 + t] = 1;
        out[t] = __activemask();
    """
    emulated("int* out", body)(1, 64, (out,))
    assert (out[0] == -1).all()


def test_a_reduction_with_barriers_in_many_batches(kernel):
    x = np.random.default_rng(0).integers(-99, 99, (300, 256), np.int32)
    out = ints(300)
    body = """
        __shared__ int s[256];
        s[t] = x[i];
        for (int half = 128; half; half /= 2) { __syncthreads(); if (t < half) s[t] += s[t + half]; }
        if (t == 0) out[blockIdx.x] = s[0];
    """
    kernel("const int* x, int* out", body)(300, 256, (x, out))
    assert (out == x.sum(axis=1)).all()


def test_barriers_count_votes(kernel):
    out = ints(3, 70)
    body = """
        int n = __syncthreads_count(t < 5 * blockIdx.x);
        int all = __syncthreads_and(i != 0), any = __syncthreads_or(i == 99);
        out[i] = 100 * n + 10 * !!all + !!any;
    """
    kernel("int* out", body)(3, 70, (out,))
    assert (out.T == [0, 511, 1010]).all()


def test_a_barrier_does_not_wait_for_threads_that_have_exited(kernel):
    out = ints(2, 128)
    body = """
        __shared__ int s[128];
        int n = 40 + blockIdx.x;
        if (t >= n) return;
        s[t] = t; __syncthreads(); out[i] = s[n - 1 - t];
    """
    kernel("int* out", body)(2, 128, (out,))
    assert out[0, :40].tolist() == out[1, 1:41].tolist() == list(range(40))[::-1]


def test_named_barriers_pass_data_from_a_producer_to_a_consumer(kernel):
    out = ints(2, 32)
    body = """
        __shared__ int s[32];
        for (int step = 1; step <= 100; ++step) {
          if (t < 32) {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            out[blockIdx.x * 32 + t] += s[31 - t];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
          } else if (t < 64) {
            s[t - 32] = step * (t - 32);
            asm volatile("bar.arrive 1, 64;" ::: "memory");
            asm volatile("bar.sync 2, 64;" ::: "memory");
          }
        }
        __syncthreads();
    """
    kernel("int* out", body)(2, 96, (out,))
    assert (out == 5050 * np.arange(32)[::-1]).all()


def test_shuffles_and_votes(kernel):
    out = ints(64, 8)
    body = """
        int* o = out + 8 * t;
        o[0] = __shfl_sync(~0u, t, 3, 8); o[1] = __shfl_up_sync(~0u, t, 2, 16);
        o[2] = __shfl_down_sync(~0u, t, 5); o[3] = __shfl_xor_sync(~0u, t, 9);
        o[4] = __ballot_sync(~0u, t % 32 < 3); o[5] = __all_sync(~0u, t < 40); o[6] = __any_sync(~0u, t == 40);
        if (t % 2) o[7] = __shfl_xor_sync(0xAAAAAAAA, t, 2);
    """
    kernel("int* out", body)(1, 64, (out,))
    assert out.tolist() == [
        [t // 8 * 8 + 3, t - 2 * (t % 16 >= 2), t + 5 * (t % 32 < 27), t ^ 9, 7, t < 32, t >= 32, t % 2 * (t ^ 2)]
        for t in range(64)
    ]


def test_syncwarps_in_different_branches_meet(kernel):
    out = ints(32)
    body = """
        __shared__ int s[32];
        if (t < 16) { s[t] = 1; __syncwarp(); out[t] = s[t + 16]; }
        else { s[t] = t * t; __syncwarp(); atomicAdd(out + t, s[t - 16]); }
    """
    kernel("int* out", body)(1, 32, (out,))
    assert out.tolist() == [t * t for t in range(16, 32)] + [1] * 16


def test_a_lock_between_lanes_guards_shared_memory(kernel):
    out = ints(2)
    body = """
        __shared__ int lock, total;
        if (t == 0) lock = total = 0;
        __syncthreads();
        while (atomicCAS(&lock, 0, 1)) {}
        __threadfence_block(); total += t; __threadfence_block();
        atomicExch(&lock, 0);
        __syncthreads();
        out[blockIdx.x] = total;
    """
    kernel("int* out", body)(2, 64, (out,))
    assert out.tolist() == [2016, 2016]


@pytest.mark.parametrize("order", ["blockIdx.x", "gridDim.x - 1 - blockIdx.x"])
def test_blocks_wait_for_each_other_across_batches(kernel, monkeypatch, order):
    monkeypatch.setattr(dispatch, "BATCH_LANES", 256)
    state = ints(2)
    body = f"""
        int place = {order};
        if (t == 0) while (state[0] != place) __nanosleep(20);
        __syncthreads();
        if (t == 33) {{ state[1] = state[1] * 3 % 1009 + place; __threadfence(); state[0] = place + 1; }}
    """
    kernel("volatile int* state", body)(30, 64, (state,))
    expected = 0
    for place in range(30):
        expected = expected * 3 % 1009 + place
    assert state.tolist() == [30, expected]


@pytest.mark.parametrize("inner", [0, 62, 63, 64])
def test_a_long_loop_of_volatile_reads_is_not_a_deadlock(kernel, inner):
    x = np.ones(100, np.int32)
    body = """
        unsigned sum = 0;
        _Pragma("unroll 1") for (int j = 0; j < 70; ++j) {
          sum += x[j];
          _Pragma("unroll 1") for (int k = 0; k < inner; ++k) sum ^= sum >> 20;
        }
        x[0] = sum;
    """
    kernel("volatile int* x, int inner", body)(1, 1, (x, inner))
    assert x[0] == 70


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("while (x[1] == 0) {}", r"(?s)Deadlock.*kernel.cu:3: while"),
        ("if (t == 0) while (x[1] == 0) {}\n__syncthreads(); x[1] = 1;", r"(?s)Deadlock.*kernel.cu:3.*kernel.cu:4"),
        ('asm volatile("bar.sync 1, 96;");', "Deadlock"),
        ("if (t < 16) x[1] = __shfl_sync(~0u, t, 0);\n__syncthreads();", "Deadlock"),
        ("if (t < 32) { __syncthreads(); x[1] = 1; }\nelse { x[0] = 2; __syncthreads(); }", "divergent barrier"),
        ("__syncwarp(1);", r"thread \(1, 0, 0\).*not in its own member mask"),
        ("for (int n = 0; x[0] >= 0; ++n) x[1] = n;", r"(?s)endless loop.*kernel.cu:3"),
        ("if (t == 9) __trap();", r"kernel.cu:3, thread \(9, 0, 0\) of block \(0, 0, 0\) executes a trap"),
    ],
)
def test_kernels_that_cannot_finish(emulated, monkeypatch, body, message):
    monkeypatch.setattr(dispatch, "BATCH_WORK", 10**7)
    x = ints(2)
    with pytest.raises(cn.LaunchError, match=message):
        emulated("volatile int* x", f"x[0] = 5;\n{body}")(2, 64, (x,))
    assert not x.any()


def test_waiting_for_more_blocks_than_can_be_resident_is_a_deadlock(emulated, monkeypatch):
    monkeypatch.setattr(dispatch, "BATCH_LANES", 32)
    with pytest.raises(cn.LaunchError, match="blocks cannot start"):
        emulated("volatile int* x", "if (blockIdx.x == 99) *x = 1; while (!*x) {}")(100, 32, (ints(1),))


def test_a_huge_launch_is_refused(emulated):
    with pytest.raises(cn.LaunchError, match="too large to emulate"):
        emulated("int* x", "x[0] = 1;")((2**31 - 1, 1000), 1024, (ints(1),))


def test_ctrl_c_leaves_the_arrays_alone(emulated, monkeypatch):
    take_turn = dispatch.Scheduler.take_turn

    def interrupted(scheduler):
        take_turn(scheduler)
        raise KeyboardInterrupt

    monkeypatch.setattr(dispatch.Scheduler, "take_turn", interrupted)
    x = ints(32)
    with pytest.raises(KeyboardInterrupt):
        emulated("int* x", "x[t] = 1;")(1, 32, (x,))
    assert not x.any()


def test_unsupported_instructions_are_refused_by_name_and_line(emulated):
    with pytest.raises(cn.LaunchError, match=r"(?s)`pmevent`.*kernel.cu:3: if"):
        emulated("int* x", 'x[0] = 1;\nif (x[1]) asm volatile("pmevent 1;");')(1, 1, (ints(2),))
