"""What is multiplied."""

import math
from dataclasses import dataclass

_BITS = {"int8": 8, "int4": 4}


@dataclass(frozen=True)
class Problem:
    """D = alpha × A @ B, where A is m×k, B is k×n and both hold `dtype`. A network's layer has a `name`."""

    dtype: str
    m: int
    n: int
    k: int
    name: str = ""

    def __str__(self) -> str:
        return f"{self.dtype}, {self.shape}"

    @property
    def shape(self) -> str:
        return f"{self.m}×{self.n}×{self.k}"

    def rate(self, microseconds: float) -> float:
        """TOP/s, if it takes this long. A multiply-add is two operations."""
        return 2 * self.m * self.n * self.k / microseconds / 1e6

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def limit(self) -> int:
        """Integer elements lie in range(-limit, limit)."""
        return 1 << _BITS[self.dtype] - 1

    @property
    def interleave(self) -> int:
        """Elements in the 32 bytes that an interleaved layout keeps together."""
        return 256 // _BITS[self.dtype]

    def alpha(self, out_dtype: str) -> float:
        """For narrow integers, a power of two that spreads D over its type, so that saturation hides few wrong sums."""
        return 2.0 ** -round(math.log2(self.limit * math.sqrt(self.k))) if out_dtype in _BITS else 1.0
