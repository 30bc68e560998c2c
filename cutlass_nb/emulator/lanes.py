"""Arrays with an element for each lane of a batch.

They are indexed [block, thread], and an axis along which nothing varies has length 1. So `blockIdx` is a column,
`threadIdx` is a row, a loop counter is a single element, and NumPy's broadcasting does no work twice.
"""

import numpy as np

from cutlass_nb.hardware import WARP_SIZE

ALL = np.ones((1, 1), bool)
NONE = np.zeros((1, 1), bool)


def compact(values: np.ndarray) -> np.ndarray:
    """The same values, with each axis along which they do not vary shrunk to length 1."""
    if values.shape[0] > 1 and not np.count_nonzero(values != values[:1]):
        values = values[:1]
    if values.shape[1] > 1 and values.item(0, 0) == values.item(0, -1) and (values == values[:, :1]).all():
        values = values[:, :1]
    return values


def spread(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`np.broadcast_to`, skipped where it has nothing to do."""
    return values if values.shape == shape else np.broadcast_to(values, shape)


def by_warp(values: np.ndarray, threads: int) -> np.ndarray:
    """[block, thread] as [block, warp, lane]."""
    return spread(values, (len(values), threads)).reshape(len(values), -1, WARP_SIZE)


def ballot(mask: np.ndarray, threads: int) -> np.ndarray:
    """For each lane, the 32 bits that `mask` has in its warp."""
    bits = np.packbits(by_warp(mask, threads), axis=-1, bitorder="little")
    return np.ascontiguousarray(bits).view(np.uint32)[..., 0].repeat(WARP_SIZE, axis=1)


def extremes(values: np.ndarray) -> tuple[int, int]:
    """The least and the greatest integer. On small arrays this is several times as quick as `min` and `max`."""
    return values.item(values.argmin()), values.item(values.argmax())


def first(mask: np.ndarray) -> tuple[int, int]:
    """The block and thread of the first lane in `mask`."""
    return divmod(int(mask.argmax()), mask.shape[1])


def value_at(values: np.ndarray, lane: tuple[int, int]) -> int:
    return int(values[lane[0] % values.shape[0], lane[1] % values.shape[1]])
