"""What is multiplied, and the answer that every contender has to give."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutlass_nb.kernels.packed import Packed, pack

_BITS = {"int8": 8, "int4": 4}


@dataclass(frozen=True)
class Problem:
    """D = alpha × A @ B, where A is m×k, B is k×n and both hold `dtype`."""

    dtype: str
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.dtype}, {self.m}×{self.n}×{self.k}"

    def rate(self, microseconds: float) -> float:
        """TOP/s, if it takes this long. A multiply-add is two operations."""
        return 2 * self.m * self.n * self.k / microseconds / 1e6

    @property
    def limit(self) -> int:
        """Elements lie in range(-limit, limit)."""
        return 1 << _BITS[self.dtype] - 1

    @property
    def interleave(self) -> int:
        """Elements in the 32 bytes that an interleaved layout keeps together."""
        return 256 // _BITS[self.dtype]

    @property
    def alpha(self) -> float:
        """A power of two that spreads D over the whole of `dtype`, so that saturation hides few wrong sums."""
        return 2.0 ** -round(math.log2(self.limit * math.sqrt(self.k)))


class Operands:
    """Uniformly random matrices for a problem, and their exact product. `xp` is the array module, CuPy or NumPy."""

    def __init__(self, problem: Problem, xp: Any) -> None:
        self.problem, self.xp = problem, xp
        random = np.random.default_rng(0)
        self.a, self.b = (
            xp.asarray(random.integers(-problem.limit, problem.limit, shape, dtype=np.int8))
            for shape in [(problem.m, problem.k), (problem.k, problem.n)]
        )
        # Every partial sum is an integer far below 2**53, so float64 is exact in any order.
        self._product = (self.a.astype(np.float64) @ self.b.astype(np.float64)).astype(np.int32)

    def expected(self, out_dtype: str) -> Any:
        """The product itself for int32; otherwise scaled in float32, rounded to even and saturated."""
        if out_dtype == "int32":
            return self._product
        scaled = self._product.astype(np.float32) * np.float32(self.problem.alpha)
        return self.xp.rint(scaled).clip(-self.problem.limit, self.problem.limit - 1).astype(np.int8)

    def interleaved(self) -> tuple[Packed, Packed]:
        """A and B as the interleaved kernels take them, ours and CUTLASS's alike."""
        dtype, interleave = self.problem.dtype, self.problem.interleave
        return (
            pack(self.a, f"ColumnMajorInterleaved<{interleave}>", dtype=dtype),
            pack(self.b, f"RowMajorInterleaved<{interleave}>", dtype=dtype, reorder=True),
        )
