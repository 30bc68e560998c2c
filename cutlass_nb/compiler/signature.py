"""Asks the compiler for a kernel's parameter types, which PTX does not keep: there, a pointer is a `long long`.

`PROBE` is appended to the source. It instantiates an empty kernel on a list of numbers that describe the real kernel's
parameters, and the numbers are read back from the empty kernel's mangled name.
"""

import re

from cutlass_nb.compiler.build import Parameter
from cutlass_nb.compiler.declarations import bare_name, kernels

# The types that the probe tells apart, numbered from 1. Any other (void, char, uint4, a struct) has the number 0.
_NAMES = (
    "bool, signed char, unsigned char, short, unsigned short, int, unsigned, long, unsigned long, long long, "
    "unsigned long long, __half, __half2, __nv_bfloat16, __nv_bfloat162, "
    "float, float2, float3, float4, double, double2"
)
_TYPES = _NAMES.split(", ")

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
    f"template <> struct cn_type_of<{name}> : cn_code<{code}> {{}};" for code, name in enumerate(_TYPES, start=1)
)


def expressions(name: str) -> list[str]:
    """The names for NVRTC to look up: the kernel called `name`, and the probe of its parameters."""
    return [f"&{name}", f"cn_signature<decltype(cn_parameters(&{name}))>"]


def parameters(probe_symbol: str, source: str, name: str) -> tuple[Parameter, ...]:
    """The parameters that the probe's mangled name describes, with their names if `source` plainly shows them."""
    described = [divmod(int(number), 100) for number in re.findall(r"Li(\d+)E", probe_symbol)]
    lists = [kernel.parameter_names for kernel in kernels(source) if bare_name(kernel.name) == bare_name(name)]
    names = lists[0] if [len(each) for each in lists] == [len(described)] else [None] * len(described)
    return tuple(
        Parameter(f"argument {i}" + f" ({name})" * bool(name), [None, *_TYPES][code], size or 8, is_pointer=not size)
        for i, ((size, code), name) in enumerate(zip(described, names, strict=True), start=1)
    )
