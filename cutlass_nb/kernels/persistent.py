"""The grid and the tile order of a persistent kernel: the Python side of cuda/persistent.cuh."""

from collections.abc import Sequence
from typing import NamedTuple

from cutlass_nb.layout.base import ceil_div, round_up
from cutlass_nb.runtime.device import Device


def resident_blocks(cluster: int, device: Device) -> int:
    """How many blocks run at once, at one for each multiprocessor, when they are launched in clusters of `cluster`.

    A cluster must fit within one GPC (a group of multiprocessors), so clusters of more than 2 leave some unused. For
    those the result is an estimate: 10 multiprocessors in 11, rounded down to whole clusters.
    """
    usable = device.multiprocessors if cluster <= 2 else device.multiprocessors * 10 // 11
    return max(usable // cluster, 1) * cluster


def persistent_blocks(tiles: int, cluster: int, device: Device) -> int:
    """The grid size of a persistent kernel: the fewest blocks that cover the tiles in the minimum number of waves.

    More would finish no sooner, and cost power and L2 space.
    """
    waves = max(1, ceil_div(tiles, resident_blocks(cluster, device)))
    return round_up(ceil_div(tiles, waves), cluster)


class Rasterisation(NamedTuple):
    """An order of tiles: D is cut into bands of rows or of columns, 2**log_width clusters wide, taken one by one."""

    bands_of_rows: bool
    log_width: int


def rasterisation(tile: Sequence[int], cluster: Sequence[int], columns: int) -> Rasterisation:
    """Chooses the order of the tiles: whether D is cut into bands of rows or of columns, and how wide a band is.

    `tile` is a block's (m, n) in elements, and `cluster` a cluster's (m, n) in blocks. `columns` is the width wanted,
    counted in tiles along N, up to 64. A band of either direction is about that many elements wide, rounded down to a
    power of two of clusters.

    Consecutive clusters lie across a band and run on neighbouring multiprocessors, whose requests for the same cache
    line are merged on the way to the L2 cache. So bands run in the direction in which those clusters share the operand
    that is not multicast, or else the larger operand.
    """
    of_rows = (cluster[1], tile[1]) > (cluster[0], tile[0])
    axis = 0 if of_rows else 1
    width = min(columns, 64) * tile[1] // (tile[axis] * cluster[axis])
    return Rasterisation(of_rows, max(width, 1).bit_length() - 1)
