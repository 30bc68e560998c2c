"""A kernel's C++ parameters, and the conversion of Python arguments to them.

PTX cannot tell a pointer from a `long long`, so the compiler is asked: `PROBE`, appended to the source, instantiates an
empty kernel on a description of the real one's parameters, and that kernel's mangled name spells the description out.
"""

import numbers
import re
import sys
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from cutlass_nb.errors import LaunchError
from cutlass_nb.hardware.tensor_maps import TENSOR_MAP_BYTES
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.tensor_map import TensorMap

# The C++ types that have a dtype. A pointer to any other type (void, char, uint4, a struct) takes any array.
_DTYPES = {
    "bool": np.bool_,
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "unsigned": np.uint32,
    "long": np.int64,
    "unsigned long": np.uint64,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "__half": np.float16,
    "__half2": np.float16,
    "__nv_bfloat16": ml_dtypes.bfloat16,
    "__nv_bfloat162": ml_dtypes.bfloat16,
    "float": np.float32,
    "float2": np.float32,
    "float3": np.float32,
    "float4": np.float32,
    "double": np.float64,
    "double2": np.float64,
}
_TYPE_NAMES = [None, *_DTYPES]
_QUALIFIERS = {"const", "volatile", "struct", "enum", "typename", "__restrict", "__restrict__", "__grid_constant__"}

# A parameter is described by 100 * its size (0 for a pointer) + the number of its type.
# Every name has a prefix, to stay clear of the user's macros.
PROBE = """
#line 1 "signature-probe"
struct __half; struct __half2; struct __nv_bfloat16; struct __nv_bfloat162;
template <int cn_n> struct cn_code { static constexpr int cn_v = cn_n; };
template <class cn_t> struct cn_type_of : cn_code<0> {};
template <class cn_t> struct cn_type_of<const cn_t> : cn_type_of<cn_t> {};
template <class cn_t> struct cn_type_of<volatile cn_t> : cn_type_of<cn_t> {};
template <class cn_t> struct cn_type_of<const volatile cn_t> : cn_type_of<cn_t> {};
%s
template <class cn_t> struct cn_describe : cn_code<sizeof(cn_t) * 100 + cn_type_of<cn_t>::cn_v> {};
template <class cn_t> struct cn_describe<cn_t*> : cn_type_of<cn_t> {};
template <class cn_t> struct cn_describe<cn_t&> : cn_type_of<cn_t> {};
template <int... cn_n> struct cn_list {};
template <class... cn_t> __device__ cn_list<cn_describe<cn_t>::cn_v...> cn_parameters(void (*)(cn_t...));
template <class cn_t> __global__ void cn_signature() {}
""" % "\n".join(  # noqa: UP031 - the braces of C++ would have to be doubled in an f-string
    f"template <> struct cn_type_of<{name}> : cn_code<{code}> {{}};" for code, name in enumerate(_DTYPES, start=1)
)


def probe_expression(kernel_name: str) -> str:
    return f"cn_signature<decltype(cn_parameters(&{kernel_name}))>"


def read_probe(mangled_name: str) -> tuple["Parameter", ...]:
    described = (divmod(int(number), 100) for number in re.findall(r"Li(\d+)E", mangled_name))
    return tuple(
        Parameter(f"argument {position}", _TYPE_NAMES[code], size or 8, is_pointer=size == 0)
        for position, (size, code) in enumerate(described, start=1)
    )


def with_names(parameters: tuple["Parameter", ...], source: str, kernel_name: str) -> tuple["Parameter", ...]:
    """Adds their names in C++, if the source plainly defines one such kernel, with as many parameters."""
    function = re.escape(kernel_name.partition("<")[0].strip().rpartition("::")[2])
    code = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", " ", source)
    lists = re.findall(rf"__global__[^{{;]*?\b{function}\s*\(([^{{;]*)\)\s*\{{", code)
    if len(lists) != 1 or re.search(r"[#(]|\.\.\.", lists[0]):
        return parameters
    declarations = re.sub(r"<[^<>]*(?:<[^<>]*>[^<>]*)*>|\[[^]]*]|=[^,]*", " ", lists[0]).split(",")
    if len(declarations) != len(parameters):
        return parameters
    return tuple(
        replace(parameter, name=f"{parameter.name} ({name})") if (name := _declared_name(text)) else parameter
        for parameter, text in zip(parameters, declarations, strict=True)
    )


def _declared_name(declaration: str) -> str | None:
    words = [word for word in re.findall(r"[\w:]+", declaration) if word not in _QUALIFIERS]
    return words[-1] if len(words) > 1 and words[-1].isidentifier() and words[-1] not in (*_DTYPES, "char") else None


@dataclass(frozen=True)
class Parameter:
    name: str
    type_name: str | None  # of the value, or of what it points to; None where NumPy has no such type
    size: int
    is_pointer: bool

    def __str__(self) -> str:
        if self.is_pointer:
            return f"{self.type_name}*" if self.type_name else "pointer"
        return self.type_name or f"{self.size}-byte value"

    def convert(self, value: Any) -> Any:
        """The array that a pointer is to point to, or the bytes of a value."""
        if isinstance(value, TensorMap):
            if self.size != TENSOR_MAP_BYTES:
                raise self._refuse("got a tensor map. Declare it as `const __grid_constant__ CUtensorMap`.")
            return value
        if not self.is_pointer:
            return self._value(value)
        return bytes(self.size) if value is None else self._array(value)

    def _array(self, value: Any) -> Any:
        if not arrays.is_array(value):
            raise self._refuse(f"got {type(value).__name__}. Pass a NumPy, CuPy or DLPack array, or None for null.")
        array = arrays.view(value)
        held = array.real.dtype if self.type_name in ("float2", "double2") else array.dtype  # these are cuComplex too
        if self.type_name and held != (wanted := np.dtype(_DTYPES[self.type_name])):
            raise self._refuse(f"the array holds {array.dtype}. Convert it with .astype('{wanted}').")
        if array.dtype.hasobject or not array.dtype.isnative:
            raise self._refuse(f"a kernel cannot read dtype {array.dtype}. Convert the array with .astype().")
        if not (array.flags.c_contiguous or array.flags.f_contiguous):
            raise self._refuse("the array is not contiguous, and a kernel sees no strides. Pass its .copy().")
        return array

    def _value(self, value: Any) -> bytes:
        dtype = np.dtype(_DTYPES[self.type_name]) if self.type_name else None
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if dtype is not None and dtype.itemsize == self.size:
            return self._number(value, dtype)
        if isinstance(value, bytes | np.generic | np.ndarray):
            raw = value if isinstance(value, bytes) else value.tobytes()
            if len(raw) == self.size:
                return raw
            raise self._refuse(f"got {len(raw)} bytes. For a struct, use np.dtype([...], align=True), as C++ pads it.")
        elif isinstance(value, int) and self.size in (1, 2, 4, 8):  # a char or an enum
            return self._number(value, np.dtype(f"{'i' if value < 0 else 'u'}{self.size}"))
        raise self._refuse(f"got {type(value).__name__}. Pass bytes or a NumPy value of exactly {self.size} bytes.")

    def _number(self, value: Any, dtype: np.dtype) -> bytes:
        if dtype.kind not in "biu":
            if not isinstance(value, numbers.Real | ml_dtypes.bfloat16):
                raise self._refuse(f"got {type(value).__name__}. Pass a number.")
            if isinstance(value, int) and abs(value) > sys.float_info.max:
                raise self._refuse("got an integer that no float can hold.")
            return np.array(float(value), dtype).tobytes()
        if not isinstance(value, numbers.Integral | np.bool_):
            raise self._refuse(f"got {type(value).__name__}. Pass an integer.")
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= int(value) <= high:
            raise self._refuse(f"{value} is outside its range, {low} to {high}. Use a wider type in the kernel.")
        return np.array(int(value), dtype).tobytes()

    def _refuse(self, reason: str) -> LaunchError:
        return LaunchError(f"The kernel declares {self.name} as {self}, but {reason}")
