"""Packing of elements that are narrower than a byte. The first element goes in a byte's lowest bits."""

from typing import Any

import numpy as np


def pack_bits(values: Any, bits: int) -> Any:
    """Packs the low `bits` bits of each byte of a flat NumPy or CuPy array into uint8, zero-filling the last byte."""
    per_byte = 8 // bits
    packed = values[::per_byte].view(np.uint8) & (2**bits - 1)
    for place in range(1, per_byte):
        part = values[place::per_byte].view(np.uint8) & (2**bits - 1)
        packed[: part.size] |= part << (place * bits)
    return packed


def unpack_bits(packed: Any, bits: int, signed: bool) -> Any:
    """Unpacks the `bits`-bit elements of a flat uint8 array, widening each to int8 if `signed`, or else to uint8."""
    per_byte = 8 // bits
    values = packed.repeat(per_byte)
    for place in range(per_byte):  # move each element to the top of its byte; the shift back extends the sign
        values[place::per_byte] <<= 8 - bits * (place + 1)
    return values.view(np.int8 if signed else np.uint8) >> (8 - bits)
