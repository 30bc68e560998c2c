"""The Python side of cuda/persistent.cuh."""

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


def log_band(rows: int, cluster_rows: int) -> int:
    """For bands of about so many rows of tiles."""
    return max(min(rows, 64) // cluster_rows, 1).bit_length() - 1
