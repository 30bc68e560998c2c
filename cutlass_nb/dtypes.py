"""Element types: NumPy's, and the narrow ones of ml_dtypes, under the names that people use for them."""

import re
from contextlib import suppress
from typing import Any

import ml_dtypes
import numpy as np

from cutlass_nb.errors import Error

BIT = np.dtype(bool)
INT4 = np.dtype(ml_dtypes.int4)
UINT4 = np.dtype(ml_dtypes.uint4)
INT8 = np.dtype(np.int8)
INT32 = np.dtype(np.int32)
FLOAT16 = np.dtype(np.float16)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT32 = np.dtype(np.float32)

# PTX's and CUTLASS's names. NumPy would read some of them differently: to it, "u8" and "f16" count bytes.
_ALIASES = {
    **{f"s{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"{prefix}{bits}": f"float{bits}" for prefix in ("f", "fp") for bits in (16, 32, 64)},
    "int4b": "int4",
    "uint4b": "uint4",
    "bf16": "bfloat16",
    "float": "float32",
    "int": "int32",
}


def resolve(spelling: Any) -> np.dtype:
    """The dtype that a NumPy or PyTorch type, or a name such as "int4", "s8" or "cutlass::half_t", stands for."""
    name = spelling
    if isinstance(spelling, str) or type(spelling).__module__ == "torch":
        name = str(spelling).strip().lower().removeprefix("torch.").removeprefix("cutlass::").removesuffix("_t")
        name = _ALIASES.get(name, name)
    try:
        return np.dtype(name).newbyteorder("=") if not np.dtype(name).isnative else np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        raise Error(f"{spelling!r} is not an element type. Use a dtype, or a name such as 'int8' or 'int4'.") from None


def bits(dtype: np.dtype) -> int:
    """The width of an element in a packed buffer. (In a NumPy array, an int4 or a bool takes a whole byte.)"""
    return {BIT: 1, INT4: 4, UINT4: 4}.get(dtype, dtype.itemsize * 8)


def widened(dtype: np.dtype) -> np.dtype:
    """The type to compute with: a 4-bit integer widened to a byte, any other type itself."""
    return {INT4: INT8, UINT4: np.dtype(np.uint8)}.get(dtype, dtype)


def is_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" or dtype in (INT4, UINT4)


def limits(dtype: np.dtype) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    info = ml_dtypes.iinfo(dtype)
    return int(info.min), int(info.max)


def width(element: Any) -> int:
    """The bits in an element that is given as a number of bits, a dtype, or the name of a type in C++ or MLIR."""
    if isinstance(element, str) and re.fullmatch(r"\s*[0-9]{1,9}\s*", element):
        element = int(element)
    if isinstance(element, int | np.integer):
        if not 1 <= element <= 1024:
            raise Error(f"An element has 1 to 1024 bits, not {element}.")
        return int(element)
    if isinstance(element, str) or type(element).__module__ == "torch":
        name = re.split(r"[:.]", str(element))[-1].strip().lower().removeprefix("__").removeprefix("nv_")
    else:
        name = "" if element is None else resolve(element).name
    if match := re.fullmatch(r"(?:float\d?|fp?\d)?_?u?e(\d)m(\d)(?:_t|b11)?(?:fn)?(?:uz?)?", name):
        return min(1 + int(match[1]) + int(match[2]), 8)  # a sign, unless that would make 9
    if isinstance(element, str) and re.fullmatch(r"(?:float|double|half)[1-4]|u?int[1-3]|\w+x[24](?:_e\dm\d)?", name):
        raise Error(f"{element} is a vector. Name the type of one element, or give its width in bits.")
    if name in ("f2", "f4"):
        raise Error(f"{element!r} counts bytes in NumPy and bits elsewhere. Write a name such as 'float16'.")
    if match := re.fullmatch(r"(?:[bt]?float|[bt]?fp?|u?int|[su]?i|[sub]|bin)(\d{1,3})(?:b?_t|b)?", name):
        return width(int(match[1]))
    with suppress(Error):
        if (dtype := resolve({"char": "s8"}.get(name, name))).kind in "biufc":
            return dtype.itemsize * 8
    raise Error(f"{element!r} is not an element type. Use a dtype, a name such as 'half_t', or a width in bits.")
