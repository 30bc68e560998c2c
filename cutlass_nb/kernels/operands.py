"""Turns what a user passes as a matrix into an array, and refuses what cannot be one."""

from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array


def as_array_of_numbers(value: Any, name: str) -> Array:
    """`value` as a NumPy or CuPy array. An array's memory is shared, not copied. `name` is for error messages."""
    if isinstance(value, np.ma.MaskedArray):
        raise Error(f"{name} is a masked array, and a kernel knows no masks. Pass its .filled(0).")
    try:
        matrix = arrays.view(value) if arrays.is_array(value) else np.asarray(value)
    except ValueError as cause:
        raise Error(f"{name} is not a matrix: {cause}") from None
    if matrix.dtype.kind in "OSUMm" or matrix.dtype.names:
        raise Error(f"{name} must be an array of numbers, not {type(value).__name__} of {matrix.dtype}.")
    arrays.require_current_device(matrix, name)
    return matrix


def as_matrix(value: Any, name: str, batched: bool = False) -> Array:
    """`value` as an array of numbers that has two dimensions or, if `batched`, two or three."""
    matrix = as_array_of_numbers(value, name)
    if matrix.ndim not in (2, 2 + batched):
        batch = ", or three for a batch" * batched
        raise Error(f"{name} must be a matrix, but its shape is {matrix.shape}. Reshape it to two dimensions{batch}.")
    return matrix


def may_overlap_itself(array: Array) -> bool:
    """Whether two elements of `array` may share an address, as after `broadcast_to`. True may be a false alarm."""
    reach = array.itemsize
    for step, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and step < reach:
            return bool(array.size)
        reach += (size - 1) * step
    return False


def require_values_fit(matrix: Array, dtype: np.dtype) -> None:
    """Raises unless `dtype` can hold every value of `matrix`. Floats may be rounded, but may not overflow."""
    if matrix.size == 0 or np.can_cast(matrix.dtype, dtype, "equiv"):
        return
    if matrix.dtype.kind == "c" and dtype.kind != "c":
        raise Error(f"The matrix holds complex numbers, so it cannot become {dtype}. Pack its .real or its .imag.")
    values = matrix.astype(dtypes.widened(matrix.dtype), copy=False)
    if dtypes.is_integer(dtype) or dtype == dtypes.BIT:
        _require_whole_and_in_range(values, dtype)
    elif dtype.kind in "fV":  # ml_dtypes' floats are of kind V
        _require_no_overflow(values, dtype)


def _require_no_overflow(values: Array, dtype: np.dtype) -> None:
    sizes = abs(values.astype(np.float64))
    greatest = float(arrays.module_of(sizes).where(sizes < np.inf, sizes, 0).max())
    with np.errstate(over="ignore"):
        if not np.isfinite(np.array(greatest).astype(dtype)):
            raise Error(f"The matrix holds values as large as {greatest:g}, which {dtype} cannot. Scale or clip it.")


def _require_whole_and_in_range(values: Array, dtype: np.dtype) -> None:
    if values.dtype.kind not in "biu" and (values != values.round()).any():
        raise Error(f"The matrix holds values that are not whole numbers, so it cannot become {dtype}. Round it first.")
    low, high = (0, 1) if dtype == dtypes.BIT else dtypes.limits(dtype)
    least, greatest = values.min().item(), values.max().item()
    if least < low or greatest > high:
        raise Error(
            f"The matrix holds {least} to {greatest}, but {dtype} only {low} to {high}. Scale or clip it first."
        )
