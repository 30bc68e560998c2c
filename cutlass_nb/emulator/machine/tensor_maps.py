"""The emulator's own encoding of a `CUtensorMap`: the array's address in 8 bytes, and then its geometry in 120."""

import functools
import struct

from cutlass_nb.errors import Error
from cutlass_nb.hardware.tensor_maps import Boxing

_AXES = 5
_FIELDS = struct.Struct("<4s3B5Q5Q5H23x")
_MARK = b"TMAP"


def encode_boxing(boxing: Boxing) -> bytes:
    """The 120 bytes of a tensor map that follow the array's address."""
    padding = (0,) * (_AXES - len(boxing.shape))
    sizes = [size for each in (boxing.shape, boxing.strides, boxing.box) for size in (*each, *padding)]
    return _FIELDS.pack(_MARK, len(boxing.shape), boxing.itemsize, boxing.swizzle, *sizes)


@functools.lru_cache(maxsize=64)
def decode_boxing(encoded: bytes) -> Boxing | None:
    """The geometry in the last 120 bytes of a tensor map, or None if they do not hold a valid one."""
    mark, axes, itemsize, swizzle, *sizes = _FIELDS.unpack(encoded)
    shape, strides, box = (tuple(sizes[start : start + axes]) for start in range(0, len(sizes), _AXES))
    try:
        return Boxing(shape, strides, itemsize, box, swizzle) if mark == _MARK else None
    except Error:
        return None
