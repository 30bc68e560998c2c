"""Elements narrower than a byte, packed together with the first in the lowest bits."""

from typing import Any

import numpy as np


def pack_bits(values: Any, bits: int) -> Any:
    """The low `bits` bits of each of a flat NumPy or CuPy array of bytes, as uint8. The last byte is zero-filled."""
    per_byte = 8 // bits
    packed = values[::per_byte].view(np.uint8) & (2**bits - 1)
    for place in range(1, per_byte):
        part = values[place::per_byte].view(np.uint8) & (2**bits - 1)
        packed[: part.size] |= part << (place * bits)
    return packed


def unpack_bits(packed: Any, bits: int, signed: bool) -> Any:
    """The elements in a flat uint8 array, each widened to int8 or uint8."""
    per_byte = 8 // bits
    values = packed.repeat(per_byte)
    for place in range(per_byte):  # move each element to the top of its byte; the shift back extends the sign
        values[place::per_byte] <<= 8 - bits * (place + 1)
    return values.view(np.int8 if signed else np.uint8) >> (8 - bits)
