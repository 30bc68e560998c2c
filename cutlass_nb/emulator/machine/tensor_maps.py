"""The emulator's own encoding of a `CUtensorMap`, which on a GPU is opaque: 128 bytes of the fields in `FIELDS`."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.hardware.tensor_maps import SWIZZLES, TENSOR_MAP_BYTES, VECTOR_BYTES, TensorMapGeometry
from cutlass_nb.ptx.types import DTYPES

# Fields have the names and values that `tensormap.replace` gives them. Arrays start with the contiguous axis.
FIELDS = np.dtype(
    [
        ("global_address", "i8"),
        ("global_stride", "u8", 5),  # in bytes, from the second axis on
        *((name, "u4", 5) for name in ("global_dim", "box_dim", "element_stride")),
        *((name, "u4") for name in ("rank", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode")),
    ]
)
_ELEMENTS = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32.ftz", "f64", "bf16", "tf32", "tf32.ftz")
_FROM_DRIVER = (0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12)  # `CUtensorMapDataType` numbers them in another order


class TiledMap(NamedTuple):
    """What a tensor map says, apart from its array's address. Axes are in NumPy's order."""

    geometry: TensorMapGeometry  # its `box` counts the elements that a copy moves
    strides: tuple[int, ...]  # as the geometry's, except that they may be 0
    steps: tuple[int, ...]  # a copy takes every nth element along each axis
    element: str  # a PTX type, perhaps with ".ftz"
    dtype: np.dtype  # in which elements are stored
    fills_nan: bool  # whether a load beyond the array gives NaN rather than zero


def encode_tensor_map(
    data_type: int,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
    steps: Sequence[int] = (1,) * 5,
    fills_nan: bool = False,
) -> bytes:
    """Returns the last 120 bytes of a tensor map; the array's address goes before them. Raises `Error` if invalid.

    The arguments follow `cuTensorMapEncodeTiled`, with the contiguous axis first. `data_type` is a
    `CUtensorMapDataType`, `shape` and `box` are in elements, and `strides` are in bytes and omit the first axis.
    `swizzle` is 0, 32, 64 or 128 bytes. A copy takes every `steps[i]`th element along axis i. With `fills_nan`, loads
    beyond the array give NaN, not zero.
    """
    if data_type not in _FROM_DRIVER or swizzle not in SWIZZLES or not 1 <= len(shape) <= 5:
        raise Error(f"Hopper's TMA has no map of {len(shape)} axes, data type {data_type} and swizzle {swizzle}.")
    record = np.zeros((), FIELDS)
    by_axis = {"global_dim": shape, "global_stride": strides, "box_dim": box, "element_stride": steps}
    for name, values in by_axis.items():
        record[name][: len(values)] = values
    record["rank"], record["elemtype"] = len(shape) - 1, _FROM_DRIVER[data_type]
    record["swizzle_mode"], record["fill_mode"] = SWIZZLES.index(swizzle), fills_nan
    decode_tensor_map(encoded := record.tobytes()[8:])
    return encoded


@functools.lru_cache(maxsize=64)
def decode_tensor_map(encoded: bytes) -> TiledMap:
    """Reads the last 120 bytes of a tensor map. Raises `Error`, with the reason, if they do not hold a valid one."""
    record = np.frombuffer(encoded.rjust(TENSOR_MAP_BYTES), FIELDS)[0]
    axes = int(record["rank"]) + 1
    if axes > 5 or record["elemtype"] >= len(_ELEMENTS) or record["swizzle_mode"] >= len(SWIZZLES):
        raise Error("Its rank, element type or swizzle is out of range.")
    if record["interleave_layout"]:
        raise Error("The emulator does not support interleaved tensor maps.")
    element = _ELEMENTS[record["elemtype"]]
    dtype = DTYPES[element.removeprefix("t").removesuffix(".ftz")]
    shape, box = (tuple(record[name][:axes][::-1].tolist()) for name in ("global_dim", "box_dim"))
    strides = *record["global_stride"][: axes - 1][::-1].tolist(), dtype.itemsize
    steps = *record["element_stride"][1:axes][::-1].tolist(), 1  # the contiguous axis has none
    if not all(1 <= step <= 8 for step in steps):
        raise Error(f"Its element strides must be 1 to 8, not {steps}.")
    moved = tuple(-(-size // step) for size, step in zip(box, steps, strict=True))
    nonzero = tuple(stride or VECTOR_BYTES for stride in strides)
    geometry = TensorMapGeometry(shape, nonzero, dtype.itemsize, moved, SWIZZLES[record["swizzle_mode"]])
    return TiledMap(geometry, strides, steps, element, dtype, bool(record["fill_mode"]))
