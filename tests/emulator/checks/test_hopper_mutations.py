"""Each wait, fence and count of our Hopper kernels is spoilt in turn, and the emulator must object."""

import dataclasses
import re

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import InterleavedSm90, WgmmaGemm
from cutlass_nb.runtime import device
from tests.emulator.mutations import deletions, read, replace_source

SMALL = {"threadblock": (64, 32, 32), "stages": 2}
PAIR = [("float16", WgmmaGemm(**SMALL))]
UNSPECIALISED = [("float16", WgmmaGemm(**SMALL, tma=False, specialised=False, cluster=(1, 1)))]
PROMOTING = [("float8_e4m3fn", WgmmaGemm(**SMALL, cluster=(1, 1)))]
STREAMING = [("float16", WgmmaGemm(threadblock=(128, 32, 32), cluster=(1, 1), stream_k=True))]
INTERLEAVED = [("int8", InterleavedSm90(64, 2)), ("int4", InterleavedSm90(64, element="int4"))]

# The files to mutate, and configurations that between them reach every line.
KERNELS = {
    "wgmma.cu": PAIR + UNSPECIALISED + PROMOTING,
    "staged_epilogue.cuh": PAIR,
    "stream_k.cuh": STREAMING,
    "interleaved_sm90.cu": INTERLEAVED,
}
SYNCHRONISATION = re.compile(
    r"__syncwarp\(\);|(wgmma_wait|wait_for_copies|wait_for_stores)<.*>\(\);|(wgmma_commit|publish_to_async)\(\);"
    r"|(shared\.ring\.(wait_until_\w+|leave)|(shared\.ring\.)?release)\(.*\);|[\w.\[\]]*full[\w.\[\]]*\.arrive\w*\(.*\);"
)
# What docs/emulator.md says is not checked, and a __syncwarp() that only brings a warp together.
UNCHECKED = {("wgmma.cu", "publish_to_async();"), ("wgmma.cu", "__syncwarp();")}
UNCHECKED |= {("staged_epilogue.cuh", "wait_for_stores<0>();"), ("stream_k.cuh", "__syncwarp();  // all have seen")}
UNCHECKED |= {("stream_k.cuh", "__syncwarp();  // all see what")}  # reached only if a second piece finishes first


def mutants():
    for file in KERNELS:
        for place, text in deletions(file, SYNCHRONISATION, UNCHECKED):
            yield pytest.param(file, text, id=place)


@pytest.fixture
def multiply(monkeypatch, tmp_path):
    """Runs kernels with one file replaced, on so few blocks that each takes several tiles."""
    current = device.current
    monkeypatch.setattr(device, "current", lambda backend: dataclasses.replace(current(backend), multiprocessors=2))

    def run(kernels, file, text):
        replace_source(monkeypatch, tmp_path, file, text)
        for dtype, kernel in kernels:
            (m, n, k), rng = (128, 96, 96) if "float" in dtype else (256, 128, 1280), np.random.default_rng(0)
            a, b = (rng.integers(-3, 4, shape).astype(cn.dtypes.resolve(dtype)) for shape in [(m, k), (k, n)])
            d = cn.gemm(a, b, kernel=kernel, backend="emulator")
            np.testing.assert_array_equal(d, a.astype(np.float32) @ b.astype(np.float32))

    return run


def test_the_kernels_pass_as_they_are(multiply):
    assert all(SYNCHRONISATION.search(read(file)) for file in KERNELS)
    multiply(PAIR + UNSPECIALISED + PROMOTING + STREAMING + INTERLEAVED, "wgmma.cu", read("wgmma.cu"))


@pytest.mark.parametrize(("file", "text"), list(mutants()))
def test_a_deleted_wait_or_fence_is_caught(multiply, file, text):
    with pytest.raises(
        cn.LaunchError, match=r"^((Shared|Global)-memory race|Missing|Deadlock)|has exited|arrivals at an mbarrier"
    ):
        multiply(KERNELS[file], file, text)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("pipeline.cuh", "wait(at.parity ^ 1)", "wait(at.parity)", r"^Deadlock.*:\d+: shared.ring.wait_until_empty"),
        ("pipeline.cuh", "wait(at.parity);", "wait(at.parity ^ 1);", r"^Missing wait at \S+:\d+.*wait's parity"),
        ("pipeline.cuh", ", parity ^= 1;", ";", r"^Deadlock.*:\d+: [^\n]*shared.ring.wait_until_full"),
        ("wgmma.cu", "+ kScaleBytes", "+ kScaleBytes + 16", r"^Deadlock.*wait_until_full.* 16 bytes to come"),
        ("wgmma.cu", "+ kScaleBytes", "+ kScaleBytes - 16", r"^Deadlock.*wait_until_full.* 16 bytes too many"),
        # Each block refills a stage as soon as its own consumers are done with it.
        ("pipeline.cuh", "arrive_in(lane_id())", "arrive()", r"^Missing wait.*the wgmma of .* may still be reading"),
        ("pipeline.cuh", '"fence.mbarrier_init.release.cluster;"', '""', r"^Shared-memory race"),
    ],
    ids=["empty's parity", "full's parity", "no flip", "more bytes", "fewer bytes", "local release", "unfenced init"],
)
def test_a_wrong_phase_or_count_names_its_line(multiply, file, old, new, message):
    assert old in read(file)
    with pytest.raises(cn.LaunchError, match=re.compile(message, re.DOTALL)):
        multiply(PAIR, file, read(file).replace(old, new))
