"""The special registers, such as `%tid.x` and `%laneid`."""

from collections.abc import Callable

import numpy as np

from cutlass_nb.emulator.machine.batch import Batch, Dim3, coordinates
from cutlass_nb.emulator.machine.lanes import compact
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.layout.base import round_up

_Table = dict[object, Callable[[Batch], np.ndarray | int]]  # an integer is the same in every lane

MULTIPROCESSORS = 132  # as in an H100
_TICK = 1000  # cycles, or nanoseconds, from one reading of a clock to the next


def _read_clock(batch: Batch) -> int:
    """Advances `%clock` and returns it. Time passes only when it is read, so a timed loop ends, deterministically."""
    batch.launch.clock += _TICK
    return batch.launch.clock


def _multiprocessors(batch: Batch) -> int:
    device = batch.kernel.placement.device
    return device.multiprocessors if device else MULTIPROCESSORS


def _grid_barrier(batch: Batch) -> int:
    """The address of the barrier behind `this_grid().sync()`. It is 0 unless the launch is cooperative."""
    device = batch.kernel.placement.device
    return device.grid_barrier if device else 0


def lane_ids(batch: Batch) -> np.ndarray:
    """Each thread's position in its warp, 0 to 31."""
    return batch.thread_ids % WARP_SIZE


def _along(axis: int, name: str) -> _Table:
    """A table from the name of each special register of one axis, such as `%tid.x`, to a function that reads it.

    `axis` is 0, 1 or 2, and `name` is its letter: "x", "y" or "z". Each function takes a batch.
    """

    def coordinate(index: np.ndarray, extent: Dim3) -> np.ndarray:
        return compact(coordinates(index, extent)[axis])

    return {
        f"%tid.{name}": lambda batch: coordinate(batch.thread_ids, batch.launch.block),
        f"%ctaid.{name}": lambda batch: coordinate(batch.block_ids, batch.launch.grid),
        f"%ntid.{name}": lambda batch: batch.launch.block[axis],
        f"%nctaid.{name}": lambda batch: batch.launch.grid[axis],
        f"%clusterid.{name}": lambda batch: coordinate(batch.cluster_ids, batch.launch.cluster_grid),
        f"%nclusterid.{name}": lambda batch: batch.launch.cluster_grid[axis],
        f"%cluster_ctaid.{name}": lambda batch: coordinate(batch.cluster.ranks, batch.launch.cluster),
        f"%cluster_nctaid.{name}": lambda batch: batch.launch.cluster[axis],
    }


SPECIAL_REGISTERS: _Table = {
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
    "%dynamic_smem_size": lambda batch: batch.launch.dynamic_shared_bytes,
    "%total_smem_size": lambda batch: round_up(batch.launch.gpu_shared_bytes, 128),  # the unit of allocation
    "%smid": lambda batch: batch.block_ids % _multiprocessors(batch),
    "%nsmid": _multiprocessors,
    "%nwarpid": lambda batch: 64,
    "%gridid": lambda batch: 1,
    "%cluster_ctarank": lambda batch: batch.cluster.ranks,
    "%cluster_nctarank": lambda batch: batch.cluster.size,
    "%is_explicit_cluster": lambda batch: batch.cluster.size > 1,
    **{f"%envreg{i}": lambda batch: 0 for i in range(32)},
    "%envreg1": lambda batch: _grid_barrier(batch) >> 32,
    "%envreg2": _grid_barrier,
    **dict.fromkeys(["%clock", "%clock64", "%globaltimer", "%globaltimer_lo"], _read_clock),
    **dict.fromkeys(["%clock_hi", "%globaltimer_hi"], lambda batch: _read_clock(batch) >> 32),
}
