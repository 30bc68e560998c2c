"""Converts Python arguments to what a kernel's parameters need."""

import numbers
import sys
from typing import Any

import ml_dtypes
import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.compiler.build import Parameter
from cutlass_nb.errors import LaunchError
from cutlass_nb.hardware.tensor_maps import TENSOR_MAP_BYTES
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.tensor_map import TensorMap


def convert(parameter: Parameter, value: Any) -> Any:
    """The array that a pointer is to point to, or the bytes of a value."""
    if isinstance(value, TensorMap):
        if parameter.size != TENSOR_MAP_BYTES:
            raise _refuse(parameter, "got a tensor map. Declare it as `const __grid_constant__ CUtensorMap`.")
        return value
    if not parameter.is_pointer:
        return _value(parameter, value)
    return bytes(parameter.size) if value is None else _array(parameter, value)


def _array(parameter: Parameter, value: Any) -> Any:
    if not arrays.is_array(value):
        raise _refuse(parameter, f"got {type(value).__name__}. Pass a NumPy, CuPy or DLPack array, or None for null.")
    array = arrays.view(value)
    held = array.real.dtype if parameter.type_name in ("float2", "double2") else array.dtype  # these are cuComplex too
    if (wanted := _dtype(parameter)) is not None and held != wanted:
        raise _refuse(parameter, f"the array holds {array.dtype}. Convert it with .astype('{wanted}').")
    if array.dtype.hasobject or not array.dtype.isnative:
        raise _refuse(parameter, f"a kernel cannot read dtype {array.dtype}. Convert the array with .astype().")
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise _refuse(parameter, "the array is not contiguous, and a kernel sees no strides. Pass its .copy().")
    return array


def _value(parameter: Parameter, value: Any) -> bytes:
    dtype = _dtype(parameter)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if dtype is not None and dtype.itemsize == parameter.size:
        return _number(parameter, value, dtype)
    if isinstance(value, bytes | np.generic | np.ndarray):
        raw = value if isinstance(value, bytes) else value.tobytes()
        if len(raw) == parameter.size:
            return raw
        raise _refuse(
            parameter, f"got {len(raw)} bytes. For a struct, use np.dtype([...], align=True), as C++ pads it."
        )
    elif isinstance(value, int) and parameter.size in (1, 2, 4, 8):  # a char or an enum
        return _number(parameter, value, np.dtype(f"{'i' if value < 0 else 'u'}{parameter.size}"))
    raise _refuse(
        parameter, f"got {type(value).__name__}. Pass bytes or a NumPy value of exactly {parameter.size} bytes."
    )


def _number(parameter: Parameter, value: Any, dtype: np.dtype) -> bytes:
    if dtype.kind not in "biu":
        if not isinstance(value, numbers.Real | ml_dtypes.bfloat16):
            raise _refuse(parameter, f"got {type(value).__name__}. Pass a number.")
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise _refuse(parameter, "got an integer that no float can hold.")
        return np.array(float(value), dtype).tobytes()
    if not isinstance(value, numbers.Integral | np.bool_):
        raise _refuse(parameter, f"got {type(value).__name__}. Pass an integer.")
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not low <= int(value) <= high:
        raise _refuse(parameter, f"{value} is outside its range, {low} to {high}. Use a wider type in the kernel.")
    return np.array(int(value), dtype).tobytes()


def _refuse(parameter: Parameter, reason: str) -> LaunchError:
    return LaunchError(f"The kernel declares {parameter.name} as {parameter}, but {reason}")


def _dtype(parameter: Parameter) -> np.dtype | None:
    return element.dtype if (element := dtypes.from_cpp(parameter.type_name or "")) else None
