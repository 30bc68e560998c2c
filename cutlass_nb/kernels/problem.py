"""What a GEMM is asked to compute, apart from the values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.kernels.aligned import is_column_major

MAX_DIMENSION = 2**31 - 2**12  # kernels index rows and columns with int, and round them up to whole tiles


@dataclass(frozen=True)
class Problem:
    """D (m×n) = alpha * A (m×k) @ B (k×n) + beta * C."""

    m: int
    n: int
    k: int
    element: np.dtype  # of A and B
    element_c: np.dtype | None  # None if beta is zero
    element_d: np.dtype
    alpha: float
    beta: float
    batch: int | None = None  # how many such products, if any operand has three dimensions
    column_major: frozenset[str] = frozenset("B")  # which of "A", "B" and "D" are
    interleaved: bool = False  # whether any of them is

    @classmethod
    def of(cls, a: Any, b: Any, c: Any, out: Any, alpha: Any, beta: Any, out_dtype: Any) -> "Problem":
        """Checks that the operands, each anything with a shape and a dtype, fit together."""
        (m, k), (rows, n) = a.shape[-2:], b.shape[-2:]
        if rows != k:
            hint = "; did you mean b.T?" if n == k else "; did you mean a.T?" if rows == m else "."
            raise Error(f"B has {rows} rows but A has {k} columns. gemm(a, b) takes A as M×K and B as K×N{hint}")
        if max(m, n, k) > MAX_DIMENSION:
            raise Error(f"The problem is {m}×{n}×{k}, and no dimension may exceed {MAX_DIMENSION:,}. Split it.")
        counts = {matrix.shape[0] for matrix in (a, b, c) if matrix is not None and len(matrix.shape) == 3}
        if len(counts - {1}) > 1:
            raise Error(f"The operands are batches of {sorted(counts)} matrices. Make them alike, or 1 to share one.")
        batch = next(iter(counts - {1} or counts), None)
        shape = (m, n) if batch is None else (batch, m, n)
        for name, given, wanted in [("C", c, (m, n)), ("out", out, shape)]:
            if given is not None and given.shape[-2 if name == "C" else 0 :] != wanted:
                raise Error(f"{name} has shape {given.shape}, but A @ B has shape {shape}. Make them the same.")

        element = dtypes.resolve(a.dtype)
        if dtypes.resolve(b.dtype) != element:
            raise Error(
                f"A holds {a.dtype} but B holds {b.dtype}. Convert one with .astype(), or with cn.pack(dtype=)."
            )
        usual = dtypes.INT32 if _is_integral(element) else element
        default = usual if out is None else out.dtype
        element_d = dtypes.resolve(default if out_dtype is None else out_dtype)
        if out is not None and dtypes.resolve(out.dtype) != element_d:
            raise Error(f"out holds {out.dtype} but out_dtype is {element_d}. Leave out_dtype out, or make them agree.")

        alpha, beta = _scale("alpha", alpha), _scale("beta", int(c is not None) if beta is None else beta)
        if c is None and beta != 0:
            raise Error(f"beta is {beta:g}, but there is no C to scale. Pass c, or leave beta out.")
        element_c = dtypes.resolve(c.dtype) if beta != 0 else None
        stored = {"A": a, "B": b, "D": out}
        column_major = frozenset(name for name, matrix in stored.items() if is_column_major(matrix, name == "B"))
        interleaved = any(hasattr(getattr(matrix, "layout", None), "interleave") for matrix in stored.values())
        return cls(m, n, k, element, element_c, element_d, alpha, beta, batch, column_major, interleaved)

    def __str__(self) -> str:
        return ("" if self.batch is None else f"{self.batch} of ") + f"{self.m}×{self.n}×{self.k}"

    @property
    def count(self) -> int:
        return 1 if self.batch is None else self.batch

    @property
    def shape(self) -> tuple[int, ...]:
        """That of D."""
        return (self.m, self.n) if self.batch is None else (self.batch, self.m, self.n)

    def with_row_major_d(self) -> "Problem":
        """Itself, or else the same memory read as Dᵀ = Bᵀ @ Aᵀ."""
        if "D" not in self.column_major:
            return self
        flipped = {new for old, new in ("AB", "BA") if old not in self.column_major}
        return replace(self, m=self.n, n=self.m, column_major=frozenset(flipped))

    def element_of(self, operand: str) -> np.dtype:
        """The type of "A", "B", "C" or "D". A C that is never read counts as D's type."""
        if operand in ("A", "B"):
            return self.element
        return self.element_c if operand == "C" and self.element_c is not None else self.element_d

    @property
    def is_integral(self) -> bool:
        """Whether A and B hold integers or bits, so that the accumulators are int32."""
        return _is_integral(self.element)

    @property
    def is_exact(self) -> bool:
        """Whether everything is an integer, so that scaling need not round."""
        integers = all(_is_integral(self.element_of(operand)) for operand in "ACD")
        scales = (self.alpha, self.beta)
        return integers and all(x.is_integer() and abs(x) < 2**31 for x in scales)


def _is_integral(element: np.dtype) -> bool:
    return dtypes.is_integer(element) or element == dtypes.BIT


def _scale(name: str, value: Any) -> float:
    number = value.item() if getattr(value, "shape", None) == () else value
    if not isinstance(number, int | float) or not abs(number) <= float(np.finfo(np.float32).max):
        raise Error(f"{name} must be one finite real number within the range of float32, not {value!r}.")
    return float(number) + 0.0  # -0.0 becomes 0.0
