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
        "if (t == 1) ((char*)s)[13] = 1;\nif (t == 2) ((int4*)out)[blockIdx.x] = *(int4*)s;",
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
