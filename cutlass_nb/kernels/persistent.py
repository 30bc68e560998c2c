"""The Python side of cuda/persistent.cuh."""

from collections.abc import Sequence
from typing import NamedTuple

from cutlass_nb.layout.base import ceil_div, round_up
from cutlass_nb.runtime.device import Device


def resident_blocks(cluster: int, device: Device) -> int:
    """How many run at once. A cluster lies within one group of multiprocessors, so clusters of 4 leave some unused."""
    usable = device.multiprocessors if cluster <= 2 else device.multiprocessors * 10 // 11
    return max(usable // cluster, 1) * cluster


def persistent_blocks(tiles: int, cluster: int, device: Device) -> int:
    """As few blocks as need no more rounds: the rest would only draw power and crowd the L2 cache."""
    rounds = max(1, ceil_div(tiles, resident_blocks(cluster, device)))
    return round_up(ceil_div(tiles, rounds), cluster)


class Bands(NamedTuple):
    of_rows: bool  # or else of columns
    log_width: int  # in clusters


def bands(tile: Sequence[int], cluster: Sequence[int], columns: int) -> Bands:
    """As wide as so many columns of tiles, which may be up to 64.

    Clusters that are next in order lie across a band, and run on neighbouring multiprocessors, whose requests for the
    same line are merged on the way to the L2 cache. So they share the operand that is not multicast, or the larger.
    """
    of_rows = (cluster[1], tile[1]) > (cluster[0], tile[0])
    axis = 0 if of_rows else 1
    width = min(columns, 64) * tile[1] // (tile[axis] * cluster[axis])
    return Bands(of_rows, max(width, 1).bit_length() - 1)
