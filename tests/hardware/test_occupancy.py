"""Occupancy. The expected blocks are those that the CUDA toolkit's cuda_occupancy.h computes."""

import pytest

from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.hardware.occupancy import occupancy


@pytest.mark.parametrize(
    ("capability", "threads", "registers", "shared_bytes", "blocks", "limits"),
    [
        (80, 96, 43, 0, 13, ("registers",)),
        (80, 96, 33, 19331, 8, ("shared memory",)),
        (87, 96, 31, 0, 16, ("warps", "blocks")),
        (90, 200, 31, 209173, 1, ("shared memory",)),
        (120, 200, 99, 28631, 2, ("registers",)),
        (120, 256, 26, 0, 6, ("warps",)),
    ],
)
def test_resident_blocks_and_their_limit(capability, threads, registers, shared_bytes, blocks, limits):
    found = occupancy(Architecture(capability), threads, registers, shared_bytes)
    assert (found.blocks, found.limits) == (blocks, limits)
