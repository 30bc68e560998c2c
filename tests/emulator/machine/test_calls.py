import os
import signal
import threading

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.emulator.machine import dispatch
from tests.recordings.cases.control import CASES, ints


def launch(name, backend, *options):
    """The arguments of a recorded case, after its launch."""
    case = next(case for case in CASES if case.name == name)
    arguments = case.fresh_arguments()
    cn.Kernel(case.source, case.kernel, options, backend=backend)(case.grid, case.block, arguments)
    return arguments


def pick(seed, index):
    return seed * (index & 7) + index


def sums(x, width):
    return x.reshape(-1, width).sum(axis=1).repeat(width)


builds = pytest.mark.parametrize("options", [(), ("-G",)])


@builds
def test_calls_pass_structs_and_synchronise(backend, options):
    _, x, out = launch("calls", backend, *options)
    t = np.arange(128)
    rotated = t // 64 * 64 + (t + 33) % 64
    assert (out[:, 0] == 1 + t * (1 - t % 2) + 1000 * (2 + t * (t % 2) - 3)).all()
    assert (out[:, 1] == 40 - 14 + 10).all()
    assert (out[:, 2] == np.where(t % 3, pick(x, t), -pick(t, x))).all()
    assert (out[:, 3] == sums(x, 32)).all()
    assert (out[:, 4] == (x[rotated] + t)[rotated]).all()


@builds
def test_recursion(options):
    def even(n):
        return 3 * odd(n - 1) ^ n if n else 1

    def odd(n):
        return even(n - 1) + pick(n, n) ^ 5 if n else 2

    (out,) = launch("recursion", "emulator", *options)
    fibonacci, chains, partitions = [0, 1, 1, 2, 3, 5, 8, 13, 21], [1, 14, 128, 1243, 12359], [1, 1, 2, 3, 5, 7]
    assert out.tolist() == [[fibonacci[t % 9], even(t % 7), chains[t % 5], partitions[t % 6]] for t in range(40)]


@builds
def test_pointers_to_functions_and_in_initialisers(backend, options):
    (out,) = launch("pointers", backend, *options)
    assert out.tolist() == [
        [
            (1, 3, 5)[t % 3] * t * t,
            (t + 5, t * 5)[t % 2],
            (5, 7)[t % 2] + (30, 50, 70)[t % 3],
            ord(("even", "odd")[t % 2][t % 3]),
        ]
        for t in range(40)
    ]


def test_a_table_of_jumps(backend):
    assert launch("jump_table", backend)[0].tolist() == [10, 20, 30, 20] * 10


def test_collectives_meet_across_branches(backend):
    x, out = launch("arms", backend)
    t, odd = np.arange(64), x % 2 == 1
    assert (out[:, 0] == np.where(odd, t + 100, t + 200)[t ^ np.where(odd, 1, 2)]).all()
    assert (out[:, 1].view(np.uint32) == sums((t % np.where(odd, 3, 5) == 0) << t % 32, 32)).all()
    assert (out[:, 2] == sums(np.where(odd, t, 2 * t), 32)).all()


def test_special_registers_and_waiting_for_the_clock(backend):
    (out,) = launch("registers", backend)
    for t, row in enumerate(out.view(np.uint32).tolist()):
        bit = 1 << t % 32
        assert row == [bit, bit - 1, 2 * bit - 1, 2**32 - 2 * bit, 2**32 - bit, 1, 1]


def test_look_back_and_locks_finish(backend):
    x, _, _, out = launch("look_back", backend)
    assert (out == x.cumsum()).all()
    assert launch("lock", backend)[1] == 2 * sum(range(40))


def test_cooperative_groups(backend):
    x, out = launch("groups", backend)
    assert (out[:, 0] == x[::-1]).all()
    assert (out[:, 1] == sums(x, 32)).all()
    assert (out[:, 2] == x.reshape(-1, 8).max(axis=1).repeat(8)).all()
    assert (out[:, 3] == x.reshape(-1, 8).cumsum(axis=1).ravel()).all()
    assert (out[:, 4] == x.reshape(-1, 32).cumsum(axis=1).ravel() - x).all()
    assert (out[:, 5] == np.where(x % 2, sums(x * (x % 2), 32), sums(x * (1 - x % 2), 32))).all()
    assert (out[:, 6] == sums(x, 64)).all()
    assert out[0, 7] == (x % 3 == 0).sum()


def test_the_math_library_takes_its_slow_path(kernel):
    x = np.array([0.5, 1e6, -3e15, 1e300])
    expected = np.sin(x)
    kernel("double* x", "x[t] = sin(x[t]);")(1, 4, (x,))
    np.testing.assert_allclose(x, expected, rtol=1e-15)


def test_printf_goes_by_call_then_block_then_thread(emulated, capsys):
    body = r"""
        char word[] = {char('a' + t), 'z', 0};
        out[i] = printf(t ? "%d: %s %5.2f %lld%%\n" : "%d is %.1s é\n", i, word, i / 4.0f, -1ll << 40);
        if (i == 1) printf("%*c|\n", 3, 'x');
    """
    out = ints(4)
    emulated("int* out", body)(2, 2, (out,))
    assert capsys.readouterr().out == f"0 is a é\n1: bz  0.25 {-(2**40)}%\n2 is a é\n3: bz  0.75 {-(2**40)}%\n  x|\n"
    assert out.tolist() == [2, 4, 2, 4]


def test_printf_takes_every_width_of_argument(emulated, capsys):
    body = r"""printf("%hhd %hu %#o %+.3lld %zx %-4c| %a %010.2e %*d %.*s %p %y\n",
                      200, 70000, 8, -5ll, ~0ull, 65, 1.5, -1 / 3., -3, 7, 2, "abc", nullptr);"""
    emulated("", body)(1, 1, ())
    assert capsys.readouterr().out == "-56 4464 010 -005 ffffffffffffffff A   | 0x1.8p+0 -03.33e-01 7   ab (nil) %y\n"


def test_printf_is_bounded(emulated, capsys):
    emulated("", r'for (int n = 0; n < 3; ++n) printf("%9d\n", i);')(64, 1024, ())
    printed, _, notice = capsys.readouterr().out.partition("\n[")
    assert printed.split() == [str(i) for i in range(10_000)]
    assert notice == "printf stops here: a launch may print 100,000 characters]\n"


def test_a_failed_assert_names_its_expression_and_keeps_what_was_printed(emulated, capsys):
    x = ints(8)
    with pytest.raises(cn.LaunchError, match=r"kernel.cu:3, thread \(2, 0, 0\) of block \(1, 0, 0\).*`i < 6`"):
        emulated("int* x", 'x[i] = 1; if (!i) printf("before");\nassert(i < 6);')(2, 4, (x,))
    assert capsys.readouterr().out == "before"
    assert not x.any()


def test_recursion_has_a_limit(emulated):
    prelude = "__device__ __noinline__ int down(int n) { return n ? n - down(n - 1) % 1000 : 0; }"
    down = emulated("int* x", "*x = down(*x);", prelude)
    x = np.array([128], np.int32)
    down(1, 1, (x,))
    assert x == 64
    with pytest.raises(cn.LaunchError, match="more than 128 calls deep"):
        down(1, 1, (x + 65,))


def test_a_null_function_pointer(emulated):
    with pytest.raises(cn.LaunchError, match=r"kernel.cu:2.*pointer that is null"):
        emulated("void (**f)()", "(*f)();")(1, 1, (ints(2),))


def test_only_what_a_kernel_can_reach_is_refused():
    source = """
        __device__ __noinline__ void odd() { asm volatile("pmevent 1;"); }
        __global__ void calls_odd(int* x) { if (*x) odd(); }
        __global__ void allocates(void** x) { *x = malloc(4); }
        template <class T, int n> __global__ void plain(T* x) { *x = n; }
    """
    x = ints(2)
    for name, message in {"calls_odd": "`pmevent`", "allocates": "`malloc`"}.items():
        with pytest.raises(cn.LaunchError, match=message):
            cn.Kernel(source, name, backend="emulator")(2, 1, (x,))
    cn.Kernel(source, "plain<int, 7>", backend="emulator")(1, 1, (x,))
    assert x[0] == 7


def test_a_block_must_fit_the_kernel(backend):
    source = """
        __global__ void __launch_bounds__(64) bounded(float* x) {}
        __global__ void __block_size__((32, 2, 1)) exact(float* x) {}
        __global__ void hungry(volatile float* x) {
          float held[100];
          _Pragma("unroll") for (int i = 0; i < 100; ++i) held[i] = x[i];
          _Pragma("unroll") for (int i = 0; i < 100; ++i) x[i] = held[99 - i];
        }
    """
    x = np.zeros(100, np.float32)
    for name, fits, message in [("bounded", (8, 8), "at most 64"), ("exact", None, "must be"), ("hungry", 512, "512")]:
        kernel = cn.Kernel(source, name, backend=backend)
        if fits:
            kernel(1, fits, (x,))
        with pytest.raises(cn.LaunchError, match=message):
            kernel(1, 513, (x,))


@pytest.mark.parametrize(
    "loop",
    [
        "for (int j = 0; j < n;) x[t] += 1;",
        "for (unsigned j = n; j >= 0; --j) x[t] += j;",
        "while (true) atomicAdd(x, 1);",
        "for (int j = t; j < n; j + 1) { if (x[j] % 2) x[j] += 3; else x[j]++; __syncthreads(); }",
        "for (int j = 0, k = 0; j < n; ++k) for (int m = 0; m < n; ++m) x[t] += k * m;",
    ],
)
def test_a_loop_whose_condition_cannot_change_is_reported_at_once(emulated, monkeypatch, loop):
    monkeypatch.setattr(dispatch, "BATCH_WORK", 10**8)
    with pytest.raises(cn.LaunchError, match="nothing in it changes its condition"):
        emulated("int* x, int n", loop)(1, 4, (ints(64), 9))


def test_a_real_interrupt_stops_a_launch_and_the_kernel_runs_again(emulated, monkeypatch):
    started, take_turn = threading.Event(), dispatch.Scheduler.take_turn
    monkeypatch.setattr(dispatch.Scheduler, "take_turn", lambda scheduler: (take_turn(scheduler), started.set()))
    count = emulated("volatile int* x, int n", "for (int j = 0; j < n; ++j) x[t] = j;")
    x = ints(32)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=lambda: started.wait(60) and os.kill(os.getpid(), signal.SIGINT), daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            count(1, 32, (x, 2**30))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not x.any()
    count(1, 32, (x, 3))
    assert (x == 2).all()


def test_a_grid_wide_barrier_is_named_as_the_cause_of_its_trap(emulated):
    kernel = emulated("", "cooperative_groups::this_grid().sync();", "#include <cooperative_groups.h>\n")
    with pytest.raises(cn.LaunchError, match=r"this_grid\(\).sync\(\).*cooperative.*two launches"):
        kernel(2, 32, ())


def test_128_bit_integers_need_no_option(kernel):
    a, b = 3**75, 7**30
    words = np.array([a % 2**64, a >> 64, b % 2**64, b >> 64], np.uint64)
    kernel("unsigned long long* words", "auto x = (unsigned __int128*)words; x[0] /= x[1];")(1, 1, (words,))
    assert words[:2].tolist() == [a // b, 0]


@builds
def test_a_function_with_no_arguments_and_no_result(emulated, options):
    prelude = "__device__ int count; __device__ __noinline__ void f() { atomicAdd(&count, 1); }"
    out = np.zeros(32, np.int32)
    emulated("int* out", "f(); __syncthreads(); out[t] = count;", prelude, options)(1, 32, (out,))
    assert (out == 32).all()
