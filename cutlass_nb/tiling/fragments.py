"""Element types of fragments, and conversions between them.

A fragment is what a block's threads hold in registers: an array shaped [thread, value]. A transformer is any function
from one fragment to another.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb import dtypes
from cutlass_nb.errors import Error


def element_type(name: Any) -> np.dtype:
    """The NumPy dtype for a numeric type or its name, such as "half" or "int4". One-bit elements are `bool`."""
    dtype = dtypes.resolve(name)
    if not (dtype.kind in "biufc" or dtype.type.__module__ == "ml_dtypes"):
        raise Error(f"Elements must be numbers, not {dtype}. Use a type such as 'float16', 'int4' or 'bin1'.")
    return dtype


def numbers(values: ArrayLike) -> np.ndarray:
    """Converts `values` to a NumPy array, and refuses anything that is not a rectangular array of numbers."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise Error(f"The values must form a rectangular array in host memory: {error}") from None
    return array.astype(element_type(array.dtype), copy=False)


def as_elements(values: ArrayLike, dtype: np.dtype) -> np.ndarray:
    """Converts `values` to `dtype`. Floating-point types round, but an integer type must hold every value exactly."""
    given = numbers(values)
    elements = Convert(dtype)(given)
    if given.dtype != dtype and (dtype == dtypes.BIT or dtypes.is_integer(dtype)):
        changed = _widened(elements) != _widened(given)
        if changed.any():
            raise Error(f"{given[changed][0]} is not a value of {dtype}. Pass the values through Convert first.")
    return elements


def _widened(array: np.ndarray) -> np.ndarray:
    """Widens an ml_dtypes array to int8 or float32, because ml_dtypes cannot cast between every two of its types.

    Any other array is returned as it is.
    """
    if array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.astype(np.int8 if dtypes.is_integer(array.dtype) else np.float32)


@dataclass(frozen=True)
class Copy:
    """The transformer that returns a fragment's values unchanged.

    Examples
    --------
    >>> cn.tiling.Copy()([[1, 2]]).tolist()
    [[1, 2]]
    """

    def __call__(self, fragment: ArrayLike) -> np.ndarray:
        return numbers(fragment).copy()


@dataclass(frozen=True)
class Convert:
    """The transformer that converts each value of a fragment to another type, as C++'s `static_cast` does.

    Integers wrap around. Floats round to nearest even, or toward zero if they become integers. C++ leaves a float
    outside the integer's range undefined; here it saturates, and NaN gives 0.

    Parameters
    ----------
    dtype : dtype or str
        The type to convert to.

    Examples
    --------
    >>> cn.tiling.Convert("int8")([-1.9, 300.0]).tolist()
    [-1, 127]
    """

    dtype: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", element_type(self.dtype))

    def __call__(self, fragment: ArrayLike) -> np.ndarray:
        values = _widened(numbers(fragment))
        if values.dtype.kind == "c" and self.dtype.kind != "c":
            raise Error(f"Complex values cannot be converted to {self.dtype}. Take their real part first.")
        with np.errstate(over="ignore", invalid="ignore"):
            if values.dtype.kind == "f" and dtypes.is_integer(self.dtype):
                least, greatest = dtypes.limits(self.dtype)
                wide = dtypes.widened(self.dtype)
                whole = np.nan_to_num(values.astype(np.float64)).clip(min=least)
                values = np.where(whole >= greatest, wide.type(greatest), whole.astype(wide))
            return values.astype(self.dtype)
