"""A warp's access to memory, as one byte address for each lane."""

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb.errors import Error

WARP_SIZE = 32
IDLE = -1
ACCESS_WIDTHS = (1, 2, 4, 8, 16)


def lane_addresses(addresses: ArrayLike, width: int) -> np.ndarray:
    """`addresses` as int64 [..., 32], once it is known to be an access that a warp can make."""
    if not isinstance(width, int | np.integer) or width not in ACCESS_WIDTHS:
        raise Error(f"A lane accesses 1, 2, 4, 8 or 16 bytes, not {width!r}. Give the width in bytes.")
    try:
        array = np.asarray(addresses)
    except ValueError as error:
        raise Error("The warps have different numbers of addresses. Give 32 each, with -1 for an idle lane.") from error
    if array.shape[-1:] != (WARP_SIZE,):
        raise Error(f"The addresses have shape {array.shape}. Give 32 on the last axis, with -1 for an idle lane.")
    if array.dtype.kind not in "iu":
        raise Error(f"The addresses are {array.dtype}. Give whole numbers of bytes.")
    array = array.astype(np.int64, copy=False)
    if (array < IDLE).any():
        raise Error(f"Address {array.min()} is negative. Only -1, an idle lane, may be.")
    misaligned = (array % width != 0) & (array != IDLE)
    if misaligned.any():
        raise Error(
            f"Address {array[misaligned][0]} is not a multiple of the width, {width}, so the access would fault. "
            "Addresses count bytes, not elements."
        )
    return array


def distinct(values: np.ndarray) -> np.ndarray:
    """`values` sorted along the last axis, with every repeat replaced by IDLE."""
    values = np.sort(values, axis=-1)
    values[..., 1:][values[..., 1:] == values[..., :-1]] = IDLE
    return values


def per_warp(counts: np.ndarray) -> int | np.ndarray:
    """A plain integer for one warp, an array for several."""
    return counts if counts.ndim else int(counts)
