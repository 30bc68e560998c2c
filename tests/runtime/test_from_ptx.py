"""`Kernel.from_ptx`, and the ways of launching that PTX from other compilers needs."""

import numpy as np
import pytest

import cutlass_nb as cn

STRIDED = """// Each thread stores `value` 32 bytes after the last.
.version 8.0
.target sm_80
.address_size 64
.visible .entry fill(.param .u64 out, .param .f32 value, .param .u64 .ptr .global .align 1 scratch) {
  .reg .u64 base, offset; .reg .u32 t; .reg .f32 v;
  ld.param.u64 base, [out];
  ld.param.f32 v, [value];
  mov.u32 t, %tid.x;
  mad.wide.u32 offset, t, 32, base;
  st.global.f32 [offset], v;
}"""
TWO = """
struct Scale { float* x; float by; };
namespace demo { __global__ void scale(Scale s) { s.x[threadIdx.x] *= s.by; } }
extern "C" __global__ void rank(int* x) { asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(x[blockIdx.x])); }"""
STAMP = """#include <cuda.h>
__global__ void stamp(const CUtensorMap* map) {
  __shared__ alignas(128) int box[8][4];
  box[threadIdx.x / 4][threadIdx.x % 4] = threadIdx.x;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x == 0)
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {4, 0}], [%1];"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 :: "l"(map), "r"(unsigned(__cvta_generic_to_shared(box))) : "memory");
}"""


@pytest.fixture(scope="module")
def two():
    return cn.Kernel(TWO, "demo::scale", backend="emulator").ptx


@pytest.mark.parametrize("ptx", [STRIDED, STRIDED.replace("\n", "\r\n"), STRIDED.replace("  ", "\t")])
def test_ptx_with_no_line_information_is_profiled_by_its_own_lines(ptx, backend):
    kernel, x = cn.Kernel.from_ptx(ptx, backend=backend), np.zeros((32, 8), np.float32)
    kernel(1, 32, (x, 2, None))
    assert x[:, 0].sum() == x.sum() == 64
    (line,) = kernel.profile(1, 32, (x, 2, None)).lines
    assert (line.line, line.text, line.global_sectors, line.ideal_sectors) == (11, "st.global.f32 [offset], v;", 32, 4)


def test_a_struct_holds_a_pointer(two, backend):
    x = np.ones(4, np.float32)
    cn.Kernel.from_ptx(two, "demo::scale", backend=backend)(1, 4, ((x, np.float32(3)),))
    assert x.tolist() == [3] * 4


@pytest.mark.parametrize("backend", ["emulator", pytest.param("gpu", marks=pytest.mark.hopper)])
def test_a_cluster_is_chosen_at_launch(two, backend):
    kernel, x = cn.Kernel.from_ptx(two, "rank", backend=backend), np.zeros(8, np.int32)
    for size in (1, 2, 4):
        kernel(8, 1, (x,), cluster=size)
        assert x.tolist() == [block % size for block in range(8)]
    for size, message in {3: "multiple of the cluster", (8, 2): "at most 8 blocks"}.items():
        with pytest.raises(cn.LaunchError, match=message):
            kernel(8, 1, (x,), cluster=size)


@pytest.mark.parametrize("backend", ["emulator", pytest.param("gpu", marks=pytest.mark.hopper)])
def test_a_tensor_map_is_passed_by_pointer(backend):
    compiled = cn.Kernel(STAMP, "stamp", backend=backend)
    for kernel in (compiled, cn.Kernel.from_ptx(compiled.ptx, backend=backend)):
        x = np.zeros((8, 8), np.int32)
        kernel(1, 32, (cn.tensor_map(x, (8, 4)),))
        assert x[:, 4:].ravel().tolist() == list(range(32))


def test_a_profile_quotes_the_file_that_the_ptx_names(tmp_path):
    (source := tmp_path / "fill.py").write_text("def fill():\n    store(out, value)\n")
    ptx = STRIDED.replace("  ld.param.u64", "  .loc 1 2 4\n  ld.param.u64") + f'\n.file 1 "{source}"'
    (line,) = cn.Kernel.from_ptx(ptx).profile(1, 1, (np.zeros(1, np.float32), 1, None)).lines
    assert (line.file, line.line, line.text) == ("fill.py", 2, "store(out, value)")


@pytest.mark.parametrize(
    ("ptx", "name", "message"),
    [
        ("fill.ptx", None, "This is not PTX"),
        (STRIDED.encode(), None, "must be text"),
        (STRIDED, "other", "no kernels called other. Name one of: fill"),
        (STRIDED + STRIDED.replace("fill", "again"), None, "2 kernels"),
        (STRIDED[:-30], None, "ends in the middle"),
        (STRIDED.replace(".f32 value", ".f31 value"), None, "f31"),
    ],
)
def test_what_is_not_one_kernel_is_refused(ptx, name, message):
    with pytest.raises(cn.Error, match=message):
        cn.Kernel.from_ptx(ptx, name)
