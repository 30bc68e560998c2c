import numpy as np
import pytest

import cutlass_nb as cn
from tests.recordings.cases.asynchronous import CASES, SOURCE, TILE_SUMS

BY_NAME = {case.name: case for case in CASES}
MACROS = r"""
#define COPY(s, g, n) asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" :: AT(s), "l"(g), "r"(n) : "memory")
#define AT(pointer) "r"(unsigned(__cvta_generic_to_shared(pointer)))
#define CP(text) asm volatile("cp.async." text ";" ::: "memory")
"""
START = "__shared__ int s[128]; COPY(s + t, x + i, 4);\n"


def launch(name, source=SOURCE):
    case = BY_NAME[name]
    arguments = case.fresh_arguments()
    cn.Kernel(source, name, case.options, backend="emulator")(case.grid, case.block, arguments)
    return arguments


@pytest.mark.parametrize("name", TILE_SUMS)
def test_pipelines_sum_their_tiles(name):
    tiles, sums = launch(name)
    np.testing.assert_array_equal(sums, tiles.sum(axis=1)[:, ::-1])


def test_every_form_of_copy():
    source, rows = (array.view(np.uint8) for array in launch("copy_forms"))
    t, byte = np.arange(64)[:, None], np.arange(16)
    source = source[:, t[:, 0] ^ 5]
    widths = [4, 8, 16, 16, 4, 8, 16, 16, 16, 16 * (t % 3 == 0), 16, 16]
    sizes = [4, 8, 16, 16, t % 5, t % 9, t % 17, 0, 16 * (t % 3 != 0), 16, 16, t % 2 * 16]
    expected = [np.where(byte < w, source * (byte < size), 255) for w, size in zip(widths, sizes, strict=True)]
    expected[1] = np.roll(expected[1], 8, axis=-1)
    np.testing.assert_array_equal(rows, expected)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("x[i] = s[t];", "run cp.async.commit_group and cp.async.wait_group 0."),
        ('CP("wait_group 0"); x[i] = s[t];', "run cp.async.commit_group"),
        ('CP("commit_group"); __syncthreads(); x[i] = s[63 - t];', "wait_group 0, and then a __syncthreads"),
        ('CP("commit_group"); CP("commit_group"); CP("wait_group 2"); x[i] = s[t];', "run cp.async.wait_group 1."),
        ('CP("wait_all"); x[i] = s[63 - t];', "no barrier follows the wait"),
        ('__syncthreads(); CP("wait_all"); x[i] = s[63 - t];', "no barrier follows the wait"),
        ('CP("wait_all"); __syncwarp(); x[i] = s[63 - t];', "no barrier follows the wait"),
        ('if (i != 70) CP("wait_all"); __syncthreads(); x[i] = s[63 - t];', r"thread \(6, 0, 0\)"),
        ('s[t] = -1; CP("wait_all"); x[i] = s[t];', "writes byte 0 of the shared variable s"),
    ],
)
def test_a_missing_wait_is_named(emulated, body, advice):
    kernel, x = emulated("int* x", START + body, MACROS), np.arange(192, dtype=np.int32)
    with pytest.raises(cn.LaunchError, match=rf"(?s)^Missing wait.*{advice}.*kernel.cu:6: .*kernel.cu:7: "):
        kernel(3, 64, (x,))
    assert [(each.kind, each.line) for each in kernel.profile(3, 64, (x,)).findings] == [("missing wait", 7)]


@pytest.mark.parametrize(
    ("body", "partner"),
    [
        ('CP("wait_all");', 0),
        ('CP("commit_group"); COPY(s + 64 + t, x, 0); CP("commit_group"); CP("wait_group 1");', 0),
        (
            'CP("commit_group"); if (i % 3) { CP("commit_group"); CP("wait_group 1"); } else CP("wait_group 0");',
            0,
        ),
        ('CP("wait_all"); __syncwarp();', 31),
        ('CP("wait_all"); __syncthreads();', 63),
        ('CP("wait_all"); asm volatile("bar.sync 1, 64;" ::: "memory");', 63),
    ],
)
def test_a_copy_that_was_waited_for_is_not_flagged(emulated, body, partner):
    x = np.arange(192, dtype=np.int32)
    emulated("int* x", f"{START}{body} x[i] = s[t ^ {partner}];", MACROS)(3, 64, (x,))
    np.testing.assert_array_equal(x, np.arange(192) ^ partner)


def test_only_the_source_size_need_be_in_bounds_and_copies_are_counted(emulated):
    body = '__shared__ int s[64]; COPY(s + t, x + 4 * t, max(0, min(4, n - 4 * t))); CP("wait_all"); y[t] = s[t];'
    kernel, x, y = emulated("const char* x, int n, int* y", body, MACROS), np.ones(34, np.int8), np.ones(64, np.int32)
    profile = kernel.profile(1, 64, (x, 34, y))
    assert y.view(np.int8).tolist() == [1] * 34 + [0] * 222
    assert (profile.shared_wavefronts, profile.global_sectors) == (2 + 2, 2 + 8)
    with pytest.raises(cn.LaunchError, match=r"thread \(8, 0, 0\).*byte 32 of .*out of bounds"):
        kernel(1, 64, (x, 35, y))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("mbarrier_ring", "wait_parity(full + stage, parity);", "", "Uninitialised read"),
        ("mbarrier_ring", "wait_parity(empty + stage, parity ^ 1);", "", "race|Missing wait"),
        ("mbarrier_ring", "cp.async.mbarrier.arrive.noinc.shared.b64", "mbarrier.arrive.shared.b64 _,", "Missing wait"),
        ("mbarrier_ring", "(empty + t)));\n  __syncthreads();", "(empty + t)));", "race.*variable (empty|full)"),
        ("mbarrier_ring", "[%0], 64;", "[%0], 65;", r"Deadlock.*try_wait.*full \(element \[0\]\).*count is 1 of 65"),
        ("mbarrier_ring", "[%0], 64;", "[%0], 32;", "64 arrivals at an mbarrier whose pending count is 32"),
        ("mbarrier_ring", "threadIdx.x < 2", "threadIdx.x < 1", r"uninitialised mbarrier at byte 8"),
        ("library_barrier", "init(&barrier, 64)", "init(&barrier, 65)", r"Deadlock.*arrive_and_wait.*is 1 of 65"),
        ("named_barriers", 'PTX("bar.sync %0, 128;", "r"(3', 'PTX("bar.arrive %0, 128;", "r"(3', "race"),
    ],
)
def test_broken_pipelines(name, old, new, message):
    with pytest.raises(cn.LaunchError, match=f"(?s){message}"):
        launch(name, SOURCE.replace(old, new))
