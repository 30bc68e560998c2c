"""One table of element types, with their names in NumPy, C++, PTX, Triton, DLPack and TMA.

Each language has its own lookup, because they disagree: `int4` is four bits to NumPy and four ints to CUDA, and `uint`
is 64 bits to NumPy and 32 to C++. Names and widths need NumPy only; ml_dtypes is imported when a dtype is asked for.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from cutlass_nb.errors import Error


@dataclass(frozen=True)
class ElementType:
    """An element type, or a short vector of `lanes` such elements, such as `half2` or `f16x2`.

    `name` is NumPy's, and `bits` the width of one element. `cpp`, `ptx` and `triton` hold every spelling in that
    language, the usual one first. `dlpack` is the `DLDataTypeCode`, and `tma` the `CUtensorMapDataType` values.
    """

    name: str
    bits: int
    cpp: tuple[str, ...]
    ptx: tuple[str, ...]
    triton: tuple[str, ...]
    dlpack: int | None
    tma: tuple[int, ...]
    lanes: int = 1

    @property
    def total_bits(self) -> int:
        """The width of the whole vector; for a scalar, `bits`."""
        return self.bits * self.lanes

    @cached_property
    def dtype(self) -> np.dtype:
        """The dtype of a NumPy array that holds such elements."""
        return _numpy({"uint1": "bool", "tfloat32": "float32", "uint128": "V16"}.get(self.name, self.name))


def _row(name: str, bits: int, cpp: str, ptx: str, triton: str, dlpack: int | None, *tma: int) -> ElementType:
    """Builds an `ElementType`. `cpp`, `ptx` and `triton` each hold that language's names, separated by commas."""
    in_cpp, in_ptx, in_triton = (tuple(filter(None, names.split(", "))) for names in (cpp, ptx, triton))
    return ElementType(name, bits, in_cpp, in_ptx, in_triton, dlpack, tma)


TYPES = (
    _row("bool", 8, "bool", "pred", "i1, int1", 6),
    _row("uint1", 1, "uint1b_t, bin1_t", "b1", "", None),
    _row("int2", 2, "int2b_t", "s2", "i2", 0),
    _row("uint2", 2, "uint2b_t", "u2", "ui2", 1),
    _row("int4", 4, "int4b_t, int4_t", "s4", "i4", 0),
    _row("uint4", 4, "uint4b_t, uint4_t", "u4", "ui4", 1, 13, 14),
    _row("int8", 8, "int8_t, signed char, char, byte", "s8", "i8, si8", 0),
    _row("uint8", 8, "uint8_t, unsigned char, uchar", "u8, b8", "ui8", 1, 0),
    _row("int16", 16, "int16_t, short", "s16", "i16, si16", 0),
    _row("uint16", 16, "uint16_t, unsigned short, ushort", "u16, b16", "ui16", 1, 1),
    _row("int32", 32, "int32_t, int", "s32", "i32, si32", 0, 3),
    _row("uint32", 32, "uint32_t, unsigned, uint", "u32, b32", "ui32", 1, 2),
    _row("int64", 64, "int64_t, long, long long, longlong, ptrdiff_t", "s64", "i64, si64", 0, 5),
    _row(
        "uint64", 64, "uint64_t, unsigned long, unsigned long long, ulong, ulonglong, size_t", "u64, b64", "ui64", 1, 4
    ),
    _row("uint128", 128, "uint128_t, __uint128_t", "b128", "i128", None),
    _row("float4_e2m1fn", 4, "float_e2m1_t, __nv_fp4_e2m1", "e2m1", "f4E2M1FN", 17),
    _row("float6_e2m3fn", 6, "float_e2m3_t, __nv_fp6_e2m3", "e2m3", "f6E2M3FN", 15),
    _row("float6_e3m2fn", 6, "float_e3m2_t, __nv_fp6_e3m2", "e3m2", "f6E3M2FN", 16),
    _row("float8_e4m3fn", 8, "float_e4m3_t, __nv_fp8_e4m3", "e4m3", "f8E4M3FN, fp8e4nv, float8e4nv", 10),
    _row("float8_e5m2", 8, "float_e5m2_t, __nv_fp8_e5m2", "e5m2", "f8E5M2, fp8e5, float8e5", 12),
    _row("float8_e4m3fnuz", 8, "", "", "f8E4M3FNUZ, fp8e4b8, float8e4b8", 11),
    _row("float8_e5m2fnuz", 8, "", "", "f8E5M2FNUZ, fp8e5b16, float8e5b16", 13),
    _row("float8_e8m0fnu", 8, "float_ue8m0_t, __nv_fp8_e8m0", "ue8m0", "f8E8M0FNU", 14),
    _row("float16", 16, "half_t, __half, half, __nv_half, nv_half", "f16", "f16, fp16", 2, 6),
    _row("bfloat16", 16, "bfloat16_t, __nv_bfloat16, nv_bfloat16", "bf16", "bf16", 4, 9),
    _row("float32", 32, "float", "f32", "f32, fp32", 2, 7, 10),
    _row("tfloat32", 32, "tfloat32_t", "tf32", "tf32", None, 11, 12),
    _row("float64", 64, "double", "f64", "f64, fp64", 2, 8),
    _row("complex64", 64, "cuFloatComplex, cuComplex", "", "", 5),
    _row("complex128", 128, "cuDoubleComplex", "", "", 5),
)
_NAMES = {each.name: each for each in TYPES}
_CPP = {name: each for each in TYPES for name in each.cpp}
_PTX = {name: each for each in TYPES for name in each.ptx}
_TRITON = _NAMES | {name: each for each in TYPES for name in each.triton}
_CPP_VECTOR = re.compile(
    r"(u?(?:char|short|int|long|longlong)|float|double)([1-4])(?:_16a|_32a)?"
    r"|((?:__)?(?:nv_)?(?:half|bfloat16))(2)|(__nv_fp\d)x([24])(_e\dm\d)"
)

BIT = np.dtype(bool)
INT8 = np.dtype(np.int8)
INT32 = np.dtype(np.int32)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
_FROM_ML_DTYPES = {
    "INT4": "int4",
    "UINT4": "uint4",
    "BFLOAT16": "bfloat16",
    "E4M3": "float8_e4m3fn",
    "E5M2": "float8_e5m2",
}


def __getattr__(constant: str) -> np.dtype:
    """Makes the constants that need ml_dtypes, such as `BFLOAT16`, when they are first used."""
    if constant not in _FROM_ML_DTYPES:
        raise AttributeError(constant)
    return _NAMES[_FROM_ML_DTYPES[constant]].dtype


def from_cpp(name: str) -> ElementType | None:
    """The type that C++ means by `name`, or None. Namespaces and `const` are ignored, and case matters.

    >>> from_cpp("uint").bits, from_cpp("cutlass::half_t const").name, from_cpp("int4").total_bits, from_cpp("Q")
    (32, 'float16', 128, None)
    """
    words = [word for word in re.sub(r"\w*\s*::\s*", "", name).split() if word not in ("const", "volatile")]
    if len(words) > 1 and words != ["signed", "char"]:  # `signed short int` is `short`
        words = [word for word in words if word not in ("signed", "int")] or ["int"]
    name = " ".join(words)
    if vector := _CPP_VECTOR.fullmatch(name):
        scalar, lanes, *format = filter(None, vector.groups())
        return _vector(_CPP.get(scalar + "".join(format)), lanes)
    return _CPP.get(name)


@cache
def from_ptx(name: str) -> ElementType | None:
    """The type that PTX means by `name`, such as "s8", "b32" or the pair "f16x2", or None."""
    scalar, _, lanes = name.removeprefix(".").partition("x")
    return _vector(_PTX.get(scalar), lanes) if lanes in ("2", "4") else _PTX.get(name.removeprefix("."))


def from_triton(name: str) -> ElementType | None:
    """The type that Triton or MLIR means by `name`, such as "i8", "f8E4M3FN" or "tl.float16", or None."""
    return _TRITON.get(name.rpartition(".")[2])


def from_dsl(name: str) -> ElementType | None:
    """The type that the CuTe DSL means by `name`, such as "cutlass.Float16" or "Float8E4M3FN", or None."""
    name = name.rpartition(".")[2].lower().replace("boolean", "bool")
    return _NAMES.get(re.sub(r"(?<=\d)(?=e\d)", "_", name))


def from_numpy(dtype: Any) -> ElementType | None:
    """The type of a NumPy dtype's elements, or None if it is no number."""
    return _NAMES.get(np.dtype(dtype).name)


def from_dlpack(code: int, bits: int) -> ElementType | None:
    """The type that a `DLDataType` with this code and width stands for, or None."""
    return next((each for each in TYPES if (each.dlpack, each.bits) == (code, bits)), None)


def resolve(spelling: Any) -> np.dtype:
    """The dtype that a NumPy or PyTorch type, or a name such as "int4", "s8" or "cutlass::half_t", stands for."""
    name = spelling
    if isinstance(spelling, str) or type(spelling).__module__ == "torch":
        name = _bare(spelling)
        found = _named(name)
        if found and name not in ("u2", "s2", "i1", "i2", "i4", "i8") and found.name != "tfloat32":
            return found.dtype  # the names left out are NumPy's own codes, in which the digit counts bytes
    try:
        dtype = _numpy(name)
    except (TypeError, ValueError, SyntaxError):
        raise Error(f"{spelling!r} is not an element type. Use a dtype, or a name such as 'int8' or 'int4'.") from None
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def width(element: Any) -> int:
    """The bits in an element that a Python caller gives as a number of bits, a dtype, or a name in any language.

    >>> width("half"), width(np.int8), width("f8E4M3FN"), width("int4"), width(32)
    (16, 8, 8, 4, 32)
    """
    if isinstance(element, str) and re.fullmatch(r"\s*[0-9]{1,9}\s*", element):
        element = int(element)
    if isinstance(element, int | np.integer):
        if not 1 <= element <= 1024:
            raise Error(f"An element has 1 to 1024 bits, not {element}.")
        return int(element)
    if isinstance(element, str) or type(element).__module__ == "torch":
        name = _bare(element)
    else:
        name = "" if element is None else resolve(element).name
    if match := re.fullmatch(r"(?:float\d?|fp?\d)?_?u?e(\d)m(\d)(?:b11)?(?:fn)?(?:uz?)?", name):
        return min(1 + int(match[1]) + int(match[2]), 8)  # a sign, unless that would make 9
    if isinstance(element, str) and re.fullmatch(r"(?:float|double|half)[1-4]|u?int[1-3]|\w+x[24](?:_e\dm\d)?", name):
        raise Error(f"{element} is a vector. Name the type of one element, or give its width in bits.")
    if name in ("f2", "f4"):
        raise Error(f"{element!r} counts bytes in NumPy and bits elsewhere. Write a name such as 'float16'.")
    if match := re.fullmatch(r"(?:[bt]?float|[bt]?fp?|u?int|[su]?i|[sub]|bin)(\d{1,3})b?", name):
        return width(int(match[1]))
    if found := _named(name):
        return found.bits
    with suppress(TypeError, ValueError, SyntaxError):
        if (dtype := np.dtype(name)).kind in "biufc":
            return dtype.itemsize * 8
    raise Error(f"{element!r} is not an element type. Use a dtype, a name such as 'half_t', or a width in bits.")


def bits(dtype: np.dtype) -> int:
    """The width of an element in a packed buffer. (In a NumPy array, an int4 or a bool takes a whole byte.)"""
    return 1 if dtype == BIT else 4 if _is_nibble(dtype) else dtype.itemsize * 8


def widened(dtype: np.dtype) -> np.dtype:
    """Returns the dtype in which to compute on such elements: int8 for int4, uint8 for uint4, and else the same."""
    return np.dtype(dtype.name.replace("4", "8")) if _is_nibble(dtype) else dtype


def is_integer(dtype: np.dtype) -> bool:
    """Whether `dtype` is one of NumPy's integers, or a 4-bit one."""
    return dtype.kind in "iu" or _is_nibble(dtype)


def limits(dtype: np.dtype) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    least = 0 if dtype.name.startswith("u") else -(2 ** (bits(dtype) - 1))
    return least, least + 2 ** bits(dtype) - 1


def _is_nibble(dtype: np.dtype) -> bool:
    """Whether `dtype` is int4 or uint4."""
    return dtype.type.__name__ in ("int4", "uint4")


def _vector(element: ElementType | None, lanes: str) -> ElementType | None:
    """The vector type of `lanes` such elements, or None if the element type is unknown."""
    return element and replace(element, lanes=int(lanes))


def _bare(spelling: Any) -> str:
    """Returns a type's name in lower case, with no namespace, `__nv_` or `_t`: "half" for `cutlass::half_t`."""
    name = re.split(r"[:.]", str(spelling))[-1].strip().lower()
    return name.removeprefix("__").removeprefix("nv_").removesuffix("_t")


def _named(name: str) -> ElementType | None:
    """Returns the scalar type that any language calls `name` (which has no namespace, `__nv_` or `_t`), or None."""
    in_cpp = (_CPP.get(spelling) for spelling in (name, f"{name}_t", f"__nv_{name}"))
    return _TRITON.get(name) or _PTX.get(name) or from_dsl(name) or next(filter(None, in_cpp), None)


def _numpy(name: Any) -> np.dtype:
    """`np.dtype(name)`, importing ml_dtypes only for a name that NumPy does not know by itself."""
    with suppress(TypeError):
        return np.dtype(name)
    import ml_dtypes  # noqa: F401 - teaches NumPy the names of the narrow types

    return np.dtype(name)
