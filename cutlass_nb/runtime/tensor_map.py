"""Tensor maps: the descriptions of arrays in global memory from which Hopper's TMA unit copies boxes."""

import ctypes
from collections.abc import Sequence

from cutlass_nb.errors import Error

TENSOR_MAP_BYTES = 128


def encode_tensor_map(address: int, shape: Sequence[int], strides: Sequence[int], box: Sequence[int]) -> bytes:
    """A map of bytes, innermost dimension first. Boxes are swizzled to their width, and zero outside the shape."""
    from cuda.bindings import driver

    status, tensor_map = driver.cuTensorMapEncodeTiled(
        driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_UINT8,
        len(shape),
        address,
        [driver.cuuint64_t(size) for size in shape],
        [driver.cuuint64_t(stride) for stride in strides],
        [driver.cuuint32_t(size) for size in box],
        [driver.cuuint32_t(1)] * len(shape),
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{box[0]}B"),
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status != driver.CUresult.CUDA_SUCCESS:
        raise Error(f"The driver refused a tensor map of shape {shape}, strides {strides}, box {box}: {status.name}.")
    return ctypes.string_at(tensor_map.getPtr(), TENSOR_MAP_BYTES)
