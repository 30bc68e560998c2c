"""Tensor maps: the kernel arguments from which Hopper's TMA unit copies boxes of an array."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware.tensor_maps import TENSOR_MAP_BYTES, TensorMapGeometry
from cutlass_nb.layout.base import integers, round_up
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class TensorMap:
    """A TMA descriptor (`CUtensorMap`) to pass to a kernel, made by `tensor_map`.

    It holds no copy of the array: each launch reads or writes the array's own memory.
    """

    geometry: TensorMapGeometry
    memory: Array = field(repr=False)
    boxing = property(attrgetter("geometry"), doc="An older name for `geometry`.")


def tensor_map(array: Any, box: Sequence[int], swizzle: int = 0) -> TensorMap:
    """The argument for a kernel's `CUtensorMap` parameter, or for a pointer to one, on either back end.

    Beyond the array's edges, a TMA load gives zeros and a store does nothing, except that it writes the whole of the 16
    bytes in which a row ends.

    Parameters
    ----------
    array
        A NumPy, CuPy or DLPack array of 1 to 5 axes. Its start and its rows must be aligned to 16 bytes.
    box
        The shape of one copy, in the array's own order of axes. A kernel gives its coordinates last axis first.
    swizzle
        The swizzle in shared memory: 32, 64 or 128 bytes, or 0 for none.

    Examples
    --------
    >>> tiles = cn.tensor_map(np.zeros((256, 256), np.float16), box=(8, 64), swizzle=128)
    >>> tiles.geometry.addresses()[:3, 0].tolist()  # where the first three rows of a box start in shared memory
    [0, 144, 288]
    """
    if not arrays.is_array(array):
        raise Error(f"A tensor map describes a NumPy, CuPy or DLPack array, not a {type(array).__name__}.")
    array = arrays.view(array)
    if array.dtype.hasobject or not array.dtype.isnative:
        raise Error(f"A kernel cannot read dtype {array.dtype}. Convert the array with .astype().")

    # The stride of an axis of size 1 means nothing, so it may be anything; TMA wants it valid all the same.
    strides, below = [], array.itemsize
    for size, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        strides.append(stride if size > 1 else below)
        below = round_up(size * strides[-1], 16)
    box = integers("The box, with a size for each axis of the array,", box, array.ndim)
    geometry = TensorMapGeometry(array.shape, tuple(strides[::-1]), array.itemsize, box, swizzle or 0)
    if arrays.address(array) % 16:
        raise Error("TMA needs an array that starts on a 16-byte boundary. Pass its .copy().")
    return TensorMap(geometry, arrays.span(array))


def driver_fields(geometry: TensorMapGeometry, dtype: Any) -> tuple[int, Sequence[int], Sequence[int], Sequence[int]]:
    """The (data type code, shape, strides, box) that `cuTensorMapEncodeTiled` takes, with the contiguous axis first.

    The strides are in bytes, and leave out that axis. A `dtype` that TMA lacks gets the code of the unsigned integer of
    its size.
    """
    codes = (each.tma for each in map(dtypes.from_numpy, (dtype, f"u{geometry.itemsize}")) if each and each.bits >= 8)
    return next(filter(None, codes))[0], geometry.shape[::-1], geometry.strides[-2::-1], geometry.box[::-1]


def encode(geometry: TensorMapGeometry, dtype: Any, address: int) -> bytes:
    """The 128 bytes of the `CUtensorMap` for an array of `dtype` at the device `address`. It needs a GPU's driver."""
    from cuda.bindings import driver

    data_type, shape, strides, box = driver_fields(geometry, dtype)
    swizzle = f"{geometry.swizzle}B" if geometry.swizzle else "NONE"
    # The L2 cache fetches this much at a time. Where rows straddle cache lines, 256 costs up to a fifth of the speed.
    promotion = 128 if any(step % 128 for step in (address, *geometry.strides[:-1])) else 256
    status, encoded = driver.cuTensorMapEncodeTiled(
        driver.CUtensorMapDataType(data_type),
        len(shape),
        address,
        [driver.cuuint64_t(size) for size in shape],
        [driver.cuuint64_t(stride) for stride in strides or (0,)],
        [driver.cuuint32_t(size) for size in box],
        [driver.cuuint32_t(1)] * len(shape),
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
        getattr(driver.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_L2_{promotion}B"),
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status != driver.CUresult.CUDA_SUCCESS:
        raise Error(f"The driver refused the tensor map {geometry}: {status.name}.")
    return ctypes.string_at(encoded.getPtr(), TENSOR_MAP_BYTES)
