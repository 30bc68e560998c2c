"""Packing of elements into 32-bit registers, as in CUTLASS 1.x's `Vector`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout.base import ceil_div, integers
from cutlass_nb.tiling.fragments import as_elements, element_type, numbers
from cutlass_nb.tiling.packing import pack_bits, unpack_bits

REGISTER = np.dtype(np.uint32)
REGISTER_BITS = 32


class Vector:
    """Elements packed side by side into 32-bit registers, the first in the lowest bits.

    Parameters
    ----------
    values : array_like
        The elements. The last axis is packed; earlier axes, such as a fragment's threads, are kept.
    dtype : dtype or str, optional
        The element type, such as "half", "int4" or "bin1". By default, that of `values`.

    Examples
    --------
    >>> hex(cn.tiling.Vector([1, -1, 7, -8], "int4").registers[0])
    '0x87f1'
    """

    def __init__(self, values: ArrayLike, dtype: Any = None) -> None:
        given = np.atleast_1d(numbers(values))
        self.values = as_elements(given, given.dtype if dtype is None else element_type(dtype))

    @classmethod
    def from_registers(cls, registers: ArrayLike, dtype: Any, lanes: int | None = None) -> "Vector":
        """Unpacks a vector of `dtype` from 32-bit registers. `lanes` is its number of elements; by default, all."""
        dtype = element_type(dtype)
        bits = dtypes.bits(dtype)
        words = np.ascontiguousarray(as_elements(registers, REGISTER))
        held, left_over = divmod(words.shape[-1] * REGISTER_BITS, bits)
        (lanes,) = integers("lanes", held if lanes is None else lanes, 1)
        if left_over or lanes > held:
            raise Error(f"{words.shape[-1]} registers hold {held} whole elements of {dtype}. Give more registers.")
        if bits >= 8:
            values = words.view(dtype)
        else:
            values = unpack_bits(words.ravel().view(np.uint8), bits, signed=dtype == dtypes.INT4)
        return cls(values.reshape(*words.shape[:-1], held)[..., :lanes], dtype)

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def lanes(self) -> int:
        """The number of elements in one vector."""
        return self.values.shape[-1]

    @property
    def nbytes(self) -> int:
        """The bytes that one vector takes on a GPU."""
        return ceil_div(self.lanes * dtypes.bits(self.dtype), 8)

    @property
    def registers(self) -> np.ndarray:
        """The packed registers, as uint32 shaped [..., register]. Bits that no element uses are 0."""
        bits, leading = dtypes.bits(self.dtype), self.values.shape[:-1]
        count = ceil_div(self.lanes * bits, REGISTER_BITS)
        padded = np.zeros((*leading, count * REGISTER_BITS // bits), self.dtype)
        padded[..., : self.lanes] = self.values
        packed = padded.ravel() if bits >= 8 else pack_bits(padded.ravel(), bits)
        return packed.view(REGISTER).reshape(*leading, count)

    def __getitem__(self, lane: Any) -> Any:
        return self.values[..., lane][()]

    def __repr__(self) -> str:
        return f"Vector({np.array2string(self.values, separator=', ')}, {self.dtype.name!r})"
