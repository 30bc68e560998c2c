"""Predicate vectors: one bit for each of a thread's accesses, which says whether the access is in bounds."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout.base import ceil_div, integers
from cutlass_nb.tiling.fragments import as_elements
from cutlass_nb.tiling.vector import Vector


class PredicateVector:
    """Predicates packed into registers, as CUTLASS's tile iterators keep them. Supports indexing, `&` and `|`.

    Parameters
    ----------
    values : array_like of bool
        The predicates. The last axis is packed; earlier axes, such as threads, are kept.
    per_byte : int
        How many predicates go in each byte.
    start : int
        The first bit of each byte that is used.

    Examples
    --------
    >>> hex(cn.tiling.PredicateVector([1, 1, 0, 0, 1]).words[0])
    '0x103'
    """

    def __init__(self, values: ArrayLike, per_byte: int = 4, start: int = 0) -> None:
        self.values = np.atleast_1d(as_elements(values, dtypes.BIT))
        (self.per_byte,) = integers("per_byte", per_byte, 1, least=1)
        (self.start,) = integers("start", start, 1)
        if self.start + self.per_byte > 8:
            raise Error(f"{per_byte} predicates from bit {start} do not fit in a byte. Lower per_byte or start.")

    @property
    def words(self) -> np.ndarray:
        """The 32-bit registers that hold the predicates, as uint32 shaped [..., word]."""
        byte, place = divmod(np.arange(len(self)), self.per_byte)
        bits = np.zeros((*self.values.shape[:-1], 8 * ceil_div(len(self), self.per_byte)), dtypes.BIT)
        bits[..., 8 * byte + self.start + place] = self.values
        return Vector(bits).registers

    def is_zero(self) -> Any:
        """Whether every predicate is false: one boolean, or one for each thread if there are leading axes."""
        return ~self.values.any(axis=-1)

    def __len__(self) -> int:
        return self.values.shape[-1]

    def __getitem__(self, index: Any) -> Any:
        return self.values[..., index][()]

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        self.values[..., index] = as_elements(value, dtypes.BIT)

    def __and__(self, other: "PredicateVector") -> "PredicateVector":
        return self._combined(np.logical_and, other)

    def __or__(self, other: "PredicateVector") -> "PredicateVector":
        return self._combined(np.logical_or, other)

    def __repr__(self) -> str:
        return f"PredicateVector({np.array2string(self.values.astype(int), separator=', ')})"

    def _combined(self, function: np.ufunc, other: "PredicateVector") -> "PredicateVector":
        if not isinstance(other, PredicateVector) or other.values.shape != self.values.shape:
            raise Error(f"Predicates of shape {self.values.shape} combine only with a PredicateVector of that shape.")
        return PredicateVector(function(self.values, other.values), self.per_byte, self.start)
