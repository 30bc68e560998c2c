"""Arrays indexed [block, thread], with a value for each lane (thread) of a batch of blocks, and helpers for them.

An axis along which nothing varies has length 1. So `blockIdx` is a column, `threadIdx` is a row, a loop counter is a
single element, and NumPy's broadcasting computes nothing twice. A mask is such an array of booleans.
"""

from collections.abc import Iterator

import numpy as np

from cutlass_nb.hardware import WARP_SIZE

WARPGROUP = 4 * WARP_SIZE

ALL = np.ones((1, 1), bool)
NONE = np.zeros((1, 1), bool)
ZERO = np.zeros((1, 1), np.int32)
FULL_MASK = np.full((1, 1), 0xFFFFFFFF, np.uint32)  # the member mask of a whole warp


def compact(values: np.ndarray) -> np.ndarray:
    """The same values, with each axis along which they do not vary shrunk to length 1."""
    if values.shape[0] > 1 and not np.count_nonzero(values != values[:1]):
        values = values[:1]
    if values.shape[1] > 1 and values.item(0, 0) == values.item(0, -1) and (values == values[:, :1]).all():
        values = values[:, :1]
    return values


def spread(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Broadcasts `values` to `shape`, like `np.broadcast_to`, but quicker if it already has that shape."""
    return values if values.shape == shape else np.broadcast_to(values, shape)


def by_warp(values: np.ndarray, threads: int) -> np.ndarray:
    """Reshapes [block, thread] to [block, warp, lane], first broadcasting to `threads` threads in each block."""
    return spread(values, (len(values), threads)).reshape(len(values), -1, WARP_SIZE)


def ballot(mask: np.ndarray, threads: int) -> np.ndarray:
    """For each lane, a 32-bit mask of the lanes of its warp that are in `mask`, as `__ballot_sync` gives."""
    bits = np.packbits(by_warp(mask, threads), axis=-1, bitorder="little")
    return np.ascontiguousarray(bits).view(np.uint32)[..., 0].repeat(WARP_SIZE, axis=1)


def block_totals(values: np.ndarray, threads: int) -> np.ndarray:
    """The sum of `values` over the `threads` threads of each block, with shape [block, 1]."""
    return spread(values, (len(values), threads)).sum(axis=1, keepdims=True)


def extremes(values: np.ndarray) -> tuple[int, int]:
    """The minimum and maximum of an array of integers. On small arrays this is several times as fast as `min`."""
    return values.item(values.argmin()), values.item(values.argmax())


def first(mask: np.ndarray) -> tuple[int, int]:
    """The (block, thread) index of the first lane in `mask`."""
    return divmod(int(mask.argmax()), mask.shape[1])


def value_at(values: np.ndarray, lane: tuple[int, int]) -> int:
    """The value of one (block, thread) lane, whichever axes of `values` have length 1."""
    return int(values[lane[0] % values.shape[0], lane[1] % values.shape[1]])


def split_by_value(values: np.ndarray, mask: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each distinct value among the lanes in `mask`, with a mask of the lanes that have it.

    If they all agree, that is the object `mask` itself.
    """
    remain = np.count_nonzero(mask)
    while remain:
        value = value_at(values, first(mask))
        others = NONE if values.size == 1 else mask & (values != value)
        yield value, compact(mask & ~others) if (remain := np.count_nonzero(others)) else mask
        mask = others


def agreeing(values: np.ndarray, threads: int) -> np.ndarray:
    """For each lane, a 32-bit mask of the lanes of its warp that hold the same value, as `match.any` gives."""
    warps = by_warp(values, threads)
    bits = np.packbits(warps[..., :, None] == warps[..., None, :], axis=-1, bitorder="little")
    return bits.view(np.uint32).reshape(-1, threads)
