import numpy as np
import pytest

import cutlass_nb as cn

START = "__shared__ __align__(16) int s[64]; s[t] = t; __syncthreads();\n"  # line 2


def launch(method, blocks=3):
    return method(blocks, 64, (np.zeros(64 * blocks, np.int32),))


@pytest.mark.parametrize(
    "body",
    [
        "s[t] = i;\nout[i] = s[63 - t];",
        "out[i] = s[63 - t];\ns[t] = i;",
        "s[t] = i;\nout[i] = s[t ^ 1];",
        "s[t] = i; __syncwarp();\nout[i] = s[t ^ 32];",
        "s[t] = i; __syncwarp(t & 16 ? 0xFFFF0000 : 0xFFFF);\nout[i] = s[t ^ 16];",
        "out[i] = s[0]; __syncwarp();\nif (t == 63) s[0] = 1;",
        "out[i] = s[0]; __syncwarp();\nif (t == 0) s[0] = 1;",
        "if (t == 1) s[0] = 1;\nif (t == 2) ((volatile int*)s)[0] = blockIdx.x + 1;",
        "if (i == 130) s[5] = 1;\nout[i] = s[t];",
        "if (t == 1) ((char*)s)[13] = 1;\nif (t == 2) { int4 v = *(int4*)s; out[i] = v.x + v.y + v.z + v.w; }",
        "if (t < 32) { out[i] = s[0]; if (t == 0 || t == 31) {\n__syncwarp(0x80000001); if (t == 0) s[0] = 1; } }",
        "atomicAdd(s, 1);\nout[i] = s[0];",
        'if (t < 32) { s[t] = i; asm volatile("bar.sync 1, 32;" ::: "memory"); }\nout[i] = s[t % 32];',
    ],
)
def test_races_are_found_though_lockstep_hides_them(emulated, body):
    kernel = emulated("int* out", f"{START}{body}\n__syncthreads(); out[i] += s[t];")
    with pytest.raises(cn.LaunchError, match=r"(?s)race.*kernel.cu:3: .*kernel.cu:4: "):
        launch(kernel)
    assert {(finding.kind, finding.line) for finding in launch(kernel.profile).findings} == {("race", 4)}


def test_lanes_that_write_different_values_to_one_place(emulated):
    with pytest.raises(cn.LaunchError, match="race"):
        launch(emulated("int* out", f"{START}s[0] = t * blockIdx.x; __syncthreads(); out[i] = s[t];"))


@pytest.mark.parametrize(
    "body",
    [
        "s[t] = i; __syncwarp(); out[i] = s[t ^ 1]; __syncwarp(); s[t] = 0;",
        "s[t] = i; __syncwarp(t & 16 ? 0xFFFF0000 : 0xFFFF); out[i] = s[t ^ 8];",
        "s[t] = i; __syncwarp(3u << (t & 30)); __syncwarp(5u << (t & 29)); out[i] = s[t ^ 3];",
        "s[0] = blockIdx.x;",
        "((char*)s)[t] = i;",
        "atomicAdd(s + t % 3, 1);",
        "for (int n = 0; n < blockIdx.x; ++n) { int v = s[63 - t]; __syncthreads(); s[t] = v; __syncthreads(); }",
        "volatile int* flag = s + 1; if (t == 40) { s[0] = 9; __threadfence_block(); *flag = -1; }"
        "if (t == 0) { while (*flag != -1) {} __threadfence_block(); out[i] = s[0]; }",
    ],
)
def test_correct_kernels_are_not_flagged(emulated, body):
    assert launch(emulated("int* out", f"{START}{body}\n__syncthreads(); out[i] += s[t];").profile).findings == ()


def test_uninitialised_reads(emulated):
    kernel = emulated("int* out", "__shared__ int s[64]; if (i != 70) s[t] = t; __syncthreads();\nout[i] = s[63 - t];")
    with pytest.raises(cn.LaunchError, match=r"Uninitialised.*\(57, 0, 0\) of block \(1, 0, 0\) reads byte 24"):
        launch(kernel)
    assert [(finding.kind, finding.line) for finding in launch(kernel.profile).findings] == [("uninitialised", 3)]


@pytest.mark.parametrize(
    "use",
    [
        *("s[t]", "s[t] != 0", "s[t] > 0", "fmaxf(((float*)s)[t], 1)", "out[s[t]]"),
        *("s[t] == 42", "s[t] * blockIdx.y", "0; if (s[t] == 42) atomicAdd(out, 1)"),
    ],
)
def test_uninitialised_values_that_matter(emulated, use):
    with pytest.raises(cn.LaunchError, match=r"Uninitialised.*byte 4 of the shared variable s \(element \[1\]\)"):
        launch(emulated("int* out", f"__shared__ int s[64]; if (t != 1) s[t] = 1; __syncthreads(); out[i] = {use};"))


def test_printing_an_uninitialised_value_matters_and_prints_once(emulated, capsys):
    kernel = emulated("", '__shared__ int s[2]; s[t] = 1; printf("%d\\n", s[1 - t]);')
    assert [finding.kind for finding in kernel.profile(1, 1, ()).findings] == ["uninitialised"]
    assert capsys.readouterr().out.count("\n") == 1


def test_a_value_may_be_read_and_then_not_selected(emulated):
    body = "volatile __shared__ int s[64]; if (t < 9) s[t] = 1; int v = 3 * s[t]; out[i] = t < 9 ? v : i;"
    assert launch(emulated("int* out", body).profile).findings == ()


def test_padding_may_be_read_if_it_is_never_used(emulated):
    kernel = emulated(
        "int* out",
        """__shared__ int4 s[64]; int4 v; s[t].x = s[t].y = s[t].z = t; __syncthreads();
        asm volatile("ld.v4.s32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(s + 63 - t));
        out[i] = v.x + v.y + v.z + (blockIdx.y ? v.w : 0);""",
    )
    assert launch(kernel.profile).findings == ()


@pytest.mark.parametrize(
    ("store", "place"),
    [
        ("a[t / 8][t % 8 + 2] = 1;", r"byte 288 of the shared variable a \(element \[8\]\[0\]\)"),
        ("b[t - 1] = 1;", r"byte -4 of the shared variable b \(element \[-1\]\)"),
    ],
)
def test_an_overrun_into_the_next_array(emulated, store, place):
    body = f"__shared__ volatile int a[N][N + 1], b[64];\n{store} a[0][0] = b[0] = 1;"
    with pytest.raises(cn.LaunchError, match=f"{place}, which is out of bounds"):
        launch(emulated("int* out", body, "constexpr int N = 8;"))


@pytest.mark.parametrize(
    "body",
    [
        "if (t < 32) __syncthreads();",
        "for (int n = 0; n < t / 32; ++n) __syncthreads();",
        'asm volatile("{ .reg .pred p; setp.lt.s32 p, %0, 32; @p bar.sync 0; }" :: "r"(t));',
    ],
)
def test_a_barrier_that_a_branch_skips(emulated, body):
    with pytest.raises(cn.LaunchError, match=r"At kernel.cu:2, .*divergent barrier, which thread .* skips"):
        launch(emulated("int* out", f"{body}\nout[i] = t;"))


@pytest.mark.parametrize("above", ["if (t == 63) return;", "if (t == 63) { atomicAdd(out, 1); return; }", "// return;"])
def test_an_unrelated_return_does_not_excuse_a_skipped_barrier(emulated, above):
    with pytest.raises(cn.LaunchError, match=r"At kernel.cu:3, .*divergent barrier, which thread \(16, 0, 0\)"):
        launch(emulated("int* out", f"{above}\nif (t < 16) __syncthreads();\nout[i] = t;"))


@pytest.mark.parametrize(
    "body",
    [
        "for (int n = 0;; ++n) {\n__syncthreads();\nif (n == t / 32 + out[i]) {\nout[i] = n;\nreturn;\n}\n}",
        "if (t >= 40)\n{\nout[i] = -1;\nreturn;\n}\nmeet(); out[i] = t;",
        "if (t >= 40) out[i] = -1;\nif (t >= 40) return;\n__syncthreads(); out[i] = t;",
    ],
)
def test_a_return_counts_wherever_the_barrier_is_written(emulated, body):
    kernel = emulated("int* out", body, "__device__ void meet() { __syncthreads(); }")
    assert launch(kernel.profile).findings == ()


@pytest.mark.parametrize("leave", ["if (t >= 40) return;", "if (t >= 40) { out[i] = -1; return; }", "if (t < 40)"])
def test_threads_may_leave_before_a_barrier(emulated, leave):
    body = f"__shared__ int s[40]; {leave} {{\ns[t] = t; __syncthreads(); out[i] = s[39 - t]; }}"
    assert launch(emulated("int* out", body).profile).findings == ()


@pytest.mark.parametrize("reads", [1, 40, 200])
def test_a_read_is_remembered_through_later_reads_and_writes_elsewhere(emulated, reads):
    body = f"""__shared__ int s[3][64]; s[0][t] = s[1][t] = t; __syncthreads();
        int sum = s[0][63 - t];
        for (int j = 0; j < {reads}; ++j) {{ sum += s[1][(t + j) % 64]; s[2][t] = sum; asm volatile("" ::: "memory"); }}
        s[0][t] = sum;
        __syncthreads(); out[i] = s[0][t ^ 1] + s[2][t ^ 1];"""
    with pytest.raises(cn.LaunchError, match=r"(?s)race.*kernel.cu:3: .*kernel.cu:5: "):
        launch(emulated("int* out", body))


WARP_SUM = "int v = 1; for (int d = 16; d; d /= 2) v += __shfl_down_sync({}, v, d); if (t == 0) *out = v;"


@pytest.mark.parametrize(
    ("body", "threads"),
    [
        (WARP_SUM.format("~0u"), 20),
        ("if (t >= 20) return;" + WARP_SUM.format("~0u"), 32),
        (WARP_SUM.format("t < 16 ? 0xFFFF : 0xFFFF0000"), 32),
    ],
)
def test_a_shuffle_from_a_lane_that_takes_no_part(emulated, body, threads):
    with pytest.raises(cn.LaunchError, match=r"Undefined shuffle at kernel.cu:2: .* reads lane (16|20), "):
        emulated("int* out", body)(1, threads, (np.zeros(1, np.int32),))


def test_what_a_shuffle_reads_from_an_absent_lane_may_be_discarded(emulated):
    out = np.zeros(1, np.int32)
    emulated("int* out", WARP_SUM.format("0xFFFF").replace("d = 16", "d = 8"))(1, 16, (out,))
    assert out[0] == 16


def test_a_deadlock_at_a_shuffle_blames_the_member_mask(emulated):
    with pytest.raises(cn.LaunchError, match=r"\(0, 0, 0\) waits for the other lanes of its member mask"):
        launch(emulated("int* out", "if (t < 16) out[i] = __shfl_sync(~0u, t, 1); __syncthreads(); ++out[i];"))


def test_cooperative_groups_reduce_over_several_warps(emulated):
    prelude = """#include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        namespace cg = cooperative_groups;"""
    kernel = emulated(
        "int* out",
        "out[i] = cg::reduce(cg::tiled_partition<64>(cg::this_thread_block()), +t, cg::plus<int>());",
        prelude,
    )
    out = np.zeros(128, np.int32)
    kernel(1, 128, (out,))
    assert out.tolist() == [sum(range(64))] * 64 + [sum(range(64, 128))] * 64


@pytest.mark.parametrize(
    ("prelude", "leave", "options"),
    [
        ("#define BAIL return\n", "BAIL;", ()),
        ("#define LEAVE return\n#define BAIL(why) do { LEAVE; } while (0)\n", "BAIL(0);", ()),
        ("", "bail;", ("-Dbail=return",)),
        ("", 'asm volatile("exit;");', ()),
    ],
)
def test_a_thread_may_store_and_then_leave_by_any_name(emulated, prelude, leave, options):
    body = f"""if (t >= 40) {{ out[i] = -1; {leave} }}
        __shared__ int s[40]; s[t] = t; __syncthreads(); out[i] = s[39 - t];"""
    assert launch(emulated("int* out", body, prelude, options).profile).findings == ()


def test_a_macro_that_does_not_return_is_no_excuse(emulated):
    kernel = emulated("int* out", "if (t < 32) { SYNC; }\nout[i] = t;", "#define SYNC __syncthreads()\n")
    with pytest.raises(cn.LaunchError, match="divergent barrier"):
        launch(kernel)
