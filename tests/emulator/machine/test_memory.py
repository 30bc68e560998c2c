import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.emulator import Pointer, Program


def test_narrow_and_vector_accesses(kernel):
    x = np.arange(-128, 128, dtype=np.int8)
    out, copy = np.zeros((16, 3), np.int64), np.zeros(256, np.int8)
    body = """
        out[3 * t] = x[t]; out[3 * t + 1] = (unsigned char)__ldg(x + t + 16); out[3 * t + 2] = __ldcs((short*)x + t);
        __stcg((int4*)copy + t, ((int4*)x)[15 - t]);
    """
    kernel("const signed char* x, long long* out, signed char* copy", body)(1, 16, (x, out, copy))
    assert ([x[:16], x[16:32].view(np.uint8), x.view(np.int16)[:16]] == out.T).all()
    assert (copy.reshape(16, 16) == x.reshape(16, 16)[::-1]).all()


def test_one_generic_load_reaches_every_space(kernel):
    out = np.full(64, 7, np.int32)
    body = """
        __shared__ int fixed[3]; extern __shared__ int dynamic[];
        int local[4];
        for (int j = 0; j < 4; ++j) local[j] = i + j;
        if (t < 3) { fixed[t] = 100; dynamic[t] = 200; }
        __syncthreads();
        const int* places[] = {out + i, fixed + 2, dynamic + 2, local + t % 4, table + 1, constants + 1};
        out[i] = *places[t % 6];
    """
    prelude = "__device__ int table[4] = {1, -2}; __constant__ int constants[2] = {3, 4};"
    kernel("int* out", body, prelude)(2, 32, (out,), shared_mem=12)
    assert out.tolist() == [[7, 100, 200, i + i % 4, -2, 4][i % 32 % 6] for i in range(64)]


def test_a_struct_by_value_and_aliased_pointers():
    source = """
        struct S { char tag; double scale; short steps[4]; };
        extern "C" __global__ void k(S s, volatile int* a, volatile int* b) {
          a[4 + threadIdx.x] = s.tag + s.scale * s.steps[threadIdx.x];
          b[threadIdx.x] += 1;
        }
    """
    program = Program(cn.Kernel(source, "k", backend="emulator").ptx, "k", {"kernel.cu": source})
    struct = np.array((3, 2.0, [1, -2, 3, 4]), np.dtype([("", "i1"), ("", "f8"), ("", "i2", 4)], align=True))
    buffer = np.zeros(32, np.uint8)
    program.run((1, 1, 1), (4, 1, 1), [struct.tobytes(), Pointer(buffer, 0, "a"), Pointer(buffer, 16, "b")], 0)
    assert buffer.view(np.int32).tolist() == [0, 0, 0, 0, 6, 0, 10, 12]


@pytest.mark.parametrize("bins", [2, 200])
def test_atomics_give_every_lane_a_turn(kernel, bins):
    x = np.random.default_rng(0).integers(0, bins, 512, np.int32)
    cells, tickets, sums = np.zeros((4, bins), np.int32), np.zeros(512, np.int32), np.zeros(bins, np.float32)
    body = """
        int* cell = cells + x[i];
        tickets[i] = atomicAdd(cell, 1);
        atomicMax(cell + bins, i); atomicXor(cell + 2 * bins, i); atomicInc((unsigned*)cell + 3 * bins, 2);
        atomicAdd(sums + x[i], 0.5f);
    """
    kernel("const int* x, int* cells, int* tickets, float* sums, int bins", body)(
        4, 128, (x, cells, tickets, sums, bins)
    )
    for b in range(bins):
        (lanes,) = np.nonzero(x == b)
        assert sorted(tickets[lanes]) == list(range(len(lanes)))
        assert cells[:, b].tolist() == [len(lanes), lanes.max(initial=0), np.bitwise_xor.reduce(lanes), len(lanes) % 3]
        assert sums[b] == len(lanes) / 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x[i + 1] = 1;", r"thread \(31, 0, 0\) of block \(1, 0, 0\) accesses 4 bytes at byte 256 .* out of bounds"),
        ("x[i] = x[i - 1];", "at byte -4 .* out of bounds"),
        ("x[i] = x[1ll << 50];", "out of bounds of every array"),
        ("x[i] = *(int*)((char*)x + 2);", "misaligned"),
        ("x[i] = **(int**)x;", "null pointer"),
        ("__shared__ volatile int s[16]; s[t] = 1;", "at byte 64 of the shared variable s"),
        ("extern __shared__ int s[]; s[t] = 1;", "it has 0 bytes.*shared_mem"),
        ("__shared__ volatile int a[32]; extern __shared__ int s[]; s[t] = a[t] = 1;", "byte 0 of dynamic shared"),
        ("volatile int l[4]; l[t] = 1; x[i] = l[t];", "at byte 16 of a local array"),
        ("volatile int a[31], b[31]; a[t] = b[t % 31] = 1;", "at byte 124 of a local array"),
        ("volatile int a[32], b[32]; a[t] = b[t - 1] = 1;", "at byte -4 of a local array"),
    ],
)
def test_bad_addresses_name_the_line_and_change_nothing(emulated, body, message):
    x = np.zeros(64, np.int32)
    with pytest.raises(cn.LaunchError, match=f"kernel.cu:3, .*{message}"):
        emulated("int* x", f"((volatile int*)x)[9] = 1;\n{body}")(2, 32, (x,))
    assert not x.any()


def test_a_store_to_a_read_only_array(emulated):
    with pytest.raises(cn.LaunchError, match="read-only"):
        emulated("const int* x", "((int*)x)[0] = 1;")(1, 1, (np.frombuffer(bytes(4), np.int32),))


@pytest.mark.parametrize(("arch", "options"), [("sm_90a", ()), ("sm_90a", "-G"), ("sm_120", ())])
def test_local_arrays_keep_their_contents_and_alignment(arch, options):
    source = """
    __device__ __noinline__ int sum(int* from, int* to) { return from == to ? 0 : *from + sum(from + 1, to); }
    __global__ void k(int* x) {
      char c[3] = {1, 2, 3}; int a[5]; alignas(128) int b[8]; volatile int v = 100;
      for (int j = 0; j < 8; ++j) a[j % 5] = b[j] = j;
      const int t = threadIdx.x;
      x[t] = c[t] + sum(a + 1, a + 5) + sum(b + t, b + 8) + ((int4*)b)[t % 2].y + v + (size_t)(b + x[t]) % 128;
    }"""
    x = np.zeros(3, np.int32)
    cn.Kernel(source, "k", options, arch, "emulator")(1, 3, (x,))
    assert x.tolist() == [1 + 20 + 28 + 1 + 100, 2 + 20 + 28 + 5 + 100, 3 + 20 + 27 + 1 + 100]


def test_a_constant_that_only_host_code_could_fill(emulated):
    x = np.ones(4, np.int32)
    with pytest.raises(cn.LaunchError, match="__constant__ variable taps, which nothing fills"):
        emulated("int* x", "x[t] = taps[t];", "__constant__ int taps[4];")(1, 4, (x,))
    emulated("int* x", "x[t] = taps[t];", "__constant__ int taps[4] = {}, unused[4];")(1, 4, (x,))
    assert not x.any()


def test_many_lanes_contend_for_one_compare_and_swap(kernel):
    total, tickets = np.zeros(1, np.int32), np.zeros(512, np.int32)
    body = "int old = 0, seen; while ((seen = atomicCAS(total, old, old + 1)) != old) old = seen; tickets[i] = old;"
    kernel("int* total, int* tickets", body)(2, 256, (total, tickets))
    assert (total[0], sorted(tickets)) == (512, list(range(512)))


def test_the_total_of_shared_memory_is_what_a_gpu_allocates(emulated):
    body = """
        __shared__ volatile int a[32], b[33];
        a[t] = b[t] = t;
        asm("mov.u32 %0, %%total_smem_size;" : "=r"(out[t]));
    """
    out = np.zeros(32, np.int32)
    emulated("int* out", body)(1, 32, (out,), shared_mem=256)
    assert (out == 640).all()  # 128 + 132 + 256 bytes, in units of 128
