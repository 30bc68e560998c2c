"""Global memory's sectors: how much a warp's access really moves."""

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb.hardware.lanes import IDLE, distinct, lane_addresses, per_warp

SECTOR_BYTES = 32


def sectors(addresses: ArrayLike, width: int) -> int | np.ndarray:
    """The 32-byte sectors that each warp's access to global memory touches.

    `addresses` are in bytes, shaped [..., 32], with -1 for an idle lane. `width` is the bytes that a lane moves.
    """
    return per_warp(_count_distinct(lane_addresses(addresses, width) // SECTOR_BYTES))


def ideal_sectors(addresses: ArrayLike, width: int) -> int | np.ndarray:
    """What `sectors` would be if the same bytes lay side by side."""
    needed = _count_distinct(lane_addresses(addresses, width)) * width
    return per_warp(-(-needed // SECTOR_BYTES))


def _count_distinct(values: np.ndarray) -> np.ndarray:
    return (distinct(values) != IDLE).sum(axis=-1)
