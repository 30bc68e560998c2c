"""What the PTX manual leaves undefined is reported, unless the kernel discards the result."""

import numpy as np
import pytest

import cutlass_nb as cn

PRELUDE = """#define SHARED(p) (unsigned)__cvta_generic_to_shared(p)
#define PTX(text, ...) asm volatile(text :: "r"(SHARED(&bar)), ##__VA_ARGS__ : "memory")
#define INIT(count) if (t == 0) PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(count)); __syncthreads();
#include <mma.h>
using namespace nvcuda::wmma;
__shared__ __align__(128) int s[1024];
__shared__ unsigned long long bar;
"""


@pytest.fixture
def run(emulated):
    def run(body, options=()):
        x = np.arange(1024, dtype=np.int32)
        prelude = PRELUDE if "fragment<" in body else PRELUDE.replace("#include <mma.h>\nusing", "//")
        emulated("int* x", body, prelude, options)(1, 64, (x,))
        return x

    return run


@pytest.mark.parametrize(
    "body",
    [
        "x[t] = 100 / x[t];",
        "x[t] = 100u % x[t];",
        "x[t] = (1ll << 40) / x[t];",
        "if (100 / x[t] == 7) x[t] = 0;",
        "s[t] = 100 / x[t]; __syncthreads(); x[t] = s[63 - t];",
    ],
)
@pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimised", "debug"])
def test_an_integer_division_by_zero(run, body, options):
    with pytest.raises(cn.LaunchError, match=r"Division by zero at kernel.cu:\d+: thread \(0, 0, 0\)"):
        run(body, options)


def test_a_quotient_may_be_discarded(run):
    body = 'int q; asm volatile("div.s32 %0, 100, %1;" : "=r"(q) : "r"(x[t])); x[t] = x[t] ? q : -1;'
    assert run(body)[:3].tolist() == [-1, 100, 50]


@pytest.mark.parametrize(
    "statement",
    [
        'asm volatile("st.shared.b32 [%0], 1;" :: "l"(s + t));',
        'asm volatile("st.shared.b32 [%0], 1;" :: "r"((unsigned)(size_t)(s + t)));',
        'asm volatile("st.shared.b32 [%0], 1;" :: "r"(SHARED(x + t)));',
        'asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"((unsigned)(size_t)(s + t)), "l"(x));',
        'asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "l"(&bar));',
        'asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(x[t]) : "l"(s + 4 * t));',
    ],
)
def test_a_generic_pointer_is_no_shared_address(run, statement):
    with pytest.raises(cn.LaunchError, match="__cvta_generic_to_shared"):
        run(statement)


@pytest.mark.parametrize("call", ["x[t] = __shfl_sync({}, t, 0);", "x[t] = __ballot_sync({}, 1);", "__syncwarp({});"])
def test_lanes_must_agree_on_a_member_mask(run, call):
    with pytest.raises(cn.LaunchError, match=r"member mask, 0xffffffff, but that lane gives 0x0000ffff"):
        run(call.format("t % 32 < 16 ? 0xFFFF : ~0u"))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("INIT(x[0])", "a count of 0, but it must be 1 to 1,048,575"),
        ("INIT(x[1] << 20)", "a count of 1048576"),
        ('INIT(64) PTX("mbarrier.arrive.shared.b64 _, [%0], %1;", "r"(x[0]));', "an arrival count of 0"),
        ('INIT(64) PTX("mbarrier.expect_tx.shared.b64 [%0], %1;", "r"(x[1] << 20));', "a byte count of 1048576"),
        ('INIT(64) PTX("mbarrier.expect_tx.shared.b64 [%0], %1;", "r"(x[1] << 15));', "total pending byte count"),
        ('INIT(64) PTX("mbarrier.arrive.noComplete.shared.b64 _, [%0], 1;");', "noComplete"),
        (
            'INIT(64) *(volatile int*)&bar = 0; __syncthreads(); PTX("mbarrier.arrive.shared.b64 _, [%0];");',
            "Overwritten mbarrier.* stored data there",
        ),
        ('asm volatile("bar.sync 1, %0;" :: "r"(x[48]));', "thread count of 48, but it must be a multiple of 32"),
        ('asm volatile("bar.sync 1, %0;" :: "r"(t < 32 ? 64 : 96));', "where other threads give it"),
        ('asm("fns.b32 %0, 5, %1, 1;" : "=r"(x[t]) : "r"(t));', "Undefined fns"),
        ('if (t % 32 < 16) asm volatile("wgmma.fence.sync.aligned;");', "without all 32 lanes"),
        (
            "fragment<accumulator, 16, 16, 16, int> c; load_matrix_sync(c, x + t / 16 * 16, 16, mem_row_major);"
            "x[512 + t] = c.x[0];",
            "another pointer",
        ),
        (
            "fragment<accumulator, 16, 16, 16, int> c; load_matrix_sync(c, x, x[18], mem_row_major);"
            "x[512 + t] = c.x[0];",
            "misaligned matrix",
        ),
    ],
)
def test_a_misuse_is_named(run, body, message):
    with pytest.raises(cn.LaunchError, match=message):
        run(body)


def test_an_mbarriers_memory_may_be_reused_once_it_has_served(run):
    body = """INIT(1) if (t == 0) *x = *(volatile int*)&bar = 7;
        INIT(64) PTX("mbarrier.arrive.shared.b64 _, [%0];");"""
    assert run(body)[0] == 7


def test_a_breakpoint_stops_only_a_launch_that_reaches_it(run):
    run("if (x[t] < 0) __brkpt();")
    with pytest.raises(cn.LaunchError, match=r"thread \(5, 0, 0\) .* reaches a breakpoint"):
        run("if (x[t] == 5) __brkpt();")
