"""Asks the compiler for a kernel's parameter types, which PTX does not keep: there, a pointer is a `long long`.

`PROBE` is appended to the source. It instantiates an empty kernel on a list of numbers that describe the real kernel's
parameters, and the numbers are read back from the empty kernel's mangled name.
"""

import re

from cutlass_nb import dtypes
from cutlass_nb.compiler.build import Parameter
from cutlass_nb.compiler.declarations import bare_name, kernels

# The types that the probe tells apart, numbered from 1. Any other (void, long4, a struct) has the number 0.
_INTEGER_VECTORS = "char2, uchar2, char4, uchar4, short2, ushort2, int2, uint2, int3, uint3, int4, uint4"
_CUDA_TYPES = (
    "bool, signed char, unsigned char, short, unsigned short, int, unsigned, long, unsigned long, long long, "
    "unsigned long long, __half, __half2, __nv_bfloat16, __nv_bfloat162, float, float2, float3, float4, double, "
    "double2, char, __nv_fp8_e4m3, __nv_fp8_e5m2, __nv_fp8_e8m0, __nv_fp8x2_e4m3, __nv_fp8x2_e5m2, __nv_fp8x4_e4m3, "
    f"__nv_fp8x4_e5m2, {_INTEGER_VECTORS}"
)
_CUTLASS_STRUCTS = ["half_t", "bfloat16_t", "tfloat32_t", "float_e4m3_t", "float_e5m2_t", "float_ue8m0_t"]
_TYPES = ["", *_CUDA_TYPES.split(", "), *(f"cutlass::{name}" for name in _CUTLASS_STRUCTS)]
_ENUM = 50  # is added to the number of an enum's underlying type

# A parameter is described by 100 * its size (0 for a pointer) + the number of its type. Every name has a prefix, to
# stay clear of the user's macros.
PROBE = f"""

#line 1 "signature-probe"
{" ".join(f"struct {name};" for name in _TYPES if name.startswith("__"))}
#ifdef CUTLASS_HOST_DEVICE
namespace cutlass {{ {" ".join(f"struct {name};" for name in _CUTLASS_STRUCTS)} }}
#define cn_types {", ".join(_TYPES[1:])}
#else
#define cn_types {_CUDA_TYPES}
#endif
#define cn_enum {_ENUM}
"""
PROBE += """
template <int cn_n> struct cn_code { enum : int { cn_v = cn_n }; };
template <int cn_n, class... cn_t> struct cn_find : cn_code<0> {};
template <int cn_n, class cn_t, class cn_u, class... cn_r>
struct cn_find<cn_n, cn_t, cn_u, cn_r...> : cn_find<cn_n + 1, cn_t, cn_r...> {};
template <int cn_n, class cn_t, class... cn_r> struct cn_find<cn_n, cn_t, cn_t, cn_r...> : cn_code<cn_n> {};
template <class cn_t, bool = __is_enum(cn_t)> struct cn_plain : cn_find<1, cn_t, cn_types> {};
template <class cn_t> struct cn_plain<cn_t, true> : cn_find<1 + cn_enum, __underlying_type(cn_t), cn_types> {};
template <class cn_t> struct cn_type_of : cn_plain<cn_t> {};
template <class cn_t> struct cn_type_of<const cn_t> : cn_plain<cn_t> {};
template <class cn_t> struct cn_type_of<volatile cn_t> : cn_plain<cn_t> {};
template <class cn_t> struct cn_type_of<const volatile cn_t> : cn_plain<cn_t> {};
template <class cn_t> struct cn_describe : cn_code<sizeof(cn_t) * 100 + cn_type_of<cn_t>::cn_v> {};
template <class cn_t> struct cn_describe<cn_t*> : cn_type_of<cn_t> {};
template <class cn_t> struct cn_describe<cn_t&> : cn_type_of<cn_t> {};
template <int... cn_n> struct cn_list {};
template <class... cn_t> __device__ cn_list<cn_describe<cn_t>::cn_v...> cn_parameters(void (*)(cn_t...));
template <class cn_t> __global__ void cn_signature() {}
"""


def expressions(name: str) -> list[str]:
    """The two C++ expressions whose mangled names NVRTC must report, to identify the kernel `name` and its types.

    The first is the kernel's address. The second names an empty kernel whose template arguments encode the types of the
    first one's parameters, for `parameters` to decode.
    """
    return [f"&{name}", f"cn_signature<decltype(cn_parameters(&{name}))>"]


def parameters(probe_symbol: str, source: str, name: str) -> tuple[Parameter, ...]:
    """The parameters of the kernel `name`, with their types decoded from `probe_symbol`.

    That is the mangled name of an empty helper kernel, whose template arguments are one integer for each parameter. The
    names are taken from `source`, if it defines just one kernel called `name`, with that many parameters.
    """
    descriptions = [int(number) for number in re.findall(r"Li(\d+)E", probe_symbol)]
    lists = [kernel.parameter_names for kernel in kernels(source) if bare_name(kernel.name) == bare_name(name)]
    names = lists[0] if [len(each) for each in lists] == [len(descriptions)] else [None] * len(descriptions)
    titles = (f"argument {i}" + f" ({name})" * bool(name) for i, name in enumerate(names, start=1))
    return tuple(map(_parameter, titles, descriptions))


def _parameter(name: str, description: int) -> Parameter:
    """The `Parameter` called `name` whose type is encoded in `description`.

    That is 100 times its size in bytes (0 for a pointer), plus the index in `_TYPES` of its type or of what it points
    to (0 if not listed). An enum has the index of its underlying type, plus 50.
    """
    size, number = divmod(description, 100)
    is_enum, type_name = number > _ENUM, _TYPES[number % _ENUM]
    spelling = f"enum : {type_name}" if is_enum else type_name
    if size:
        element = dtypes.from_cpp(type_name)
        return Parameter(name, spelling or f"{size}-byte value", size, element, False, any_sign=type_name == "char")
    if type_name in _INTEGER_VECTORS.split(", "):  # such pointers move data of any type, many bytes at a time
        return Parameter(name, "pointer", 8, None, True)
    element = None if spelling == "char" else dtypes.from_cpp(type_name)  # char* is the usual pointer to raw bytes
    return Parameter(name, f"{spelling}*" if spelling else "pointer", 8, element, True, any_sign=is_enum)
