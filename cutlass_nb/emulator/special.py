"""The special registers, such as `%tid.x` and `%laneid`."""

import math

import numpy as np

from cutlass_nb.emulator.batch import Batch, Dim3, Reader
from cutlass_nb.emulator.lanes import compact
from cutlass_nb.hardware import WARP_SIZE


def lane_ids(batch: Batch) -> np.ndarray:
    return batch.thread_ids % WARP_SIZE


def _along(axis: int, name: str) -> dict[str, Reader]:
    def coordinate(index: np.ndarray, extent: Dim3) -> np.ndarray:
        return compact(index // math.prod(extent[:axis]) % extent[axis])

    return {
        f"%tid.{name}": lambda batch: coordinate(batch.thread_ids, batch.launch.block),
        f"%ctaid.{name}": lambda batch: coordinate(batch.block_ids, batch.launch.grid),
        f"%ntid.{name}": lambda batch: np.full((1, 1), batch.launch.block[axis]),
        f"%nctaid.{name}": lambda batch: np.full((1, 1), batch.launch.grid[axis]),
    }


SPECIAL_REGISTERS: dict[str, Reader] = {
    **_along(0, "x"),
    **_along(1, "y"),
    **_along(2, "z"),
    "%laneid": lane_ids,
    "%warpid": lambda batch: batch.thread_ids // WARP_SIZE,
    "%lanemask_eq": lambda batch: 1 << lane_ids(batch),
    "%lanemask_lt": lambda batch: (1 << lane_ids(batch)) - 1,
    "%lanemask_le": lambda batch: (2 << lane_ids(batch)) - 1,
    "%lanemask_gt": lambda batch: -2 << lane_ids(batch),
    "%lanemask_ge": lambda batch: -1 << lane_ids(batch),
    "%dynamic_smem_size": lambda batch: np.full((1, 1), batch.launch.dynamic_shared_bytes),
    "WARP_SZ": lambda batch: np.full((1, 1), WARP_SIZE),
}
