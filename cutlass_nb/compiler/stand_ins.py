"""In-memory headers that stand in for those of the standard library and the driver, which NVRTC cannot compile.

NVRTC has the device side of the C library built in, and libcu++ has much of the C++ library in `cuda::std`. A stand-in
gives them the names that code written for nvcc expects.
"""

import math
import re
from collections.abc import Mapping, Sequence

from cutlass_nb.compiler import diagnostics, nvrtc

_INTEGERS = [f"{sign}int{width}_t" for sign in ("", "u") for width in (8, 16, 32, 64, "ptr")]
_FLOAT_LIMITS = {"FLT_MAX": "0x1.fffffep127f", "FLT_MIN": "0x1p-126f", "FLT_EPSILON": "0x1p-23f"}
_FLOAT_LIMITS |= {"DBL_MAX": "0x1.fffffffffffffp1023", "DBL_MIN": "0x1p-1022", "DBL_EPSILON": "0x1p-52"}
_MATH_CONSTANTS = {
    **dict.fromkeys(("INFINITY", "HUGE_VALF"), "__builtin_bit_cast(float, 0x7f800000)"),
    **{"HUGE_VAL": "__builtin_bit_cast(double, 0x7ff0000000000000)", "NAN": "__builtin_bit_cast(float, 0x7fffffff)"},
    **{"M_PI": math.pi, "M_PI_2": math.pi / 2, "M_PI_4": math.pi / 4, "M_1_PI": 1 / math.pi, "M_2_PI": 2 / math.pi},
    **{"M_LN2": math.log(2), "M_LN10": math.log(10), "M_LOG10E": math.log10(math.e), "M_LOG2E": math.log2(math.e)},
    **{"M_E": math.e, "M_SQRT2": math.sqrt(2), "M_SQRT1_2": math.sqrt(0.5), "M_2_SQRTPI": 2 / math.sqrt(math.pi)},
}
_FUNCTIONS = (
    "abs fabs fmin fmax fma fmod sqrt cbrt hypot pow exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan "
    "atan2 sinh cosh tanh erf erfc floor ceil trunc round rint nearbyint copysign ldexp frexp isnan isinf isfinite"
)
_TEMPLATES = {  # by header; libcu++ has them all
    "algorithm": "min max clamp",
    "array": "array",
    "limits": "numeric_limits",
    "type_traits": (
        "is_same is_same_v is_integral is_integral_v is_floating_point is_floating_point_v is_signed is_signed_v "
        "is_unsigned is_unsigned_v is_arithmetic is_arithmetic_v is_pointer is_pointer_v conditional conditional_t "
        "enable_if enable_if_t decay decay_t remove_cv remove_cv_t remove_const remove_const_t remove_pointer "
        "remove_pointer_t make_unsigned make_unsigned_t integral_constant bool_constant true_type false_type"
    ),
    "utility": "pair make_pair swap integer_sequence make_integer_sequence index_sequence make_index_sequence",
}
_GRID_DEPENDENCIES = {
    "cudaGridDependencySynchronize": "wait",
    "cudaTriggerProgrammaticLaunchCompletion": "launch_dependents",
}
_SHORT_NAMES = {"uint": "unsigned", "ushort": "unsigned short", "ulong": "unsigned long"}


def _macros(values: Mapping[str, object]) -> str:
    return "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in values.items())


def _in_std(names: str, origin: str = "") -> str:
    return f"namespace std {{ {' '.join(f'using {origin}::{name};' for name in names.split())} }}\n"


_C_LIBRARY = {
    "assert": "",
    "float": _macros(_FLOAT_LIMITS),
    "inttypes": "#include <stdint.h>\n",
    "limits": "#include <cuda/std/climits>\n",
    "math": _macros(_MATH_CONSTANTS) + _in_std(_FUNCTIONS),
    "stddef": _in_std("size_t ptrdiff_t"),
    "stdint": "#include <cuda/std/cstdint>\n" + _in_std(" ".join([*_INTEGERS, "size_t"])),
    "stdio": _in_std("size_t printf"),
    "stdlib": _in_std("size_t abs"),
    "string": _in_std("size_t memcpy memset"),
}
_CUB = {
    "block": "adjacent_difference discontinuity exchange histogram load merge_sort radix_sort reduce scan store",
    "warp": "exchange load merge_sort reduce scan store",
}
_OTHERS = {
    **{
        header: f"#include <cuda/std/{header.replace('algorithm', '__algorithm_')}>\n" + _in_std(names, "::cuda::std")
        for header, names in _TEMPLATES.items()
    },
    "sys/types.h": "".join(f"typedef {type} {name};\n" for name, type in _SHORT_NAMES.items()),
    "grid_dependencies.h": "".join(
        f'__device__ inline void {name}() {{ asm volatile("griddepcontrol.{action};" ::: "memory"); }}\n'
        for name, action in _GRID_DEPENDENCIES.items()
    ),
    # The driver's header is full of host functions, and a kernel needs only this of it.
    "cuda.h": "typedef struct alignas(128) CUtensorMap_st { unsigned long long opaque[16]; } CUtensorMap;\n",
    # These exist, but are full of host code.
    "cub/cub.cuh": "".join(f"#include <cub/{of}/{of}_{name}.cuh>\n" for of in _CUB for name in _CUB[of].split()),
    **dict.fromkeys(("cudaTypedefs.h", "thrust/device_vector.h", "thrust/host_vector.h"), "#include <cuda.h>\n"),
}

_SPELLINGS = {spelling: text for name, text in _C_LIBRARY.items() for spelling in (f"{name}.h", f"c{name}")}
STAND_INS = {name: f"#pragma once\n{text}" for name, text in (_SPELLINGS | _OTHERS).items()}

# The header for each name that code written for nvcc often gets without including one.
IMPLIED = {
    **dict.fromkeys(_FLOAT_LIMITS, "float.h"),
    **dict.fromkeys(_MATH_CONSTANTS, "math.h"),
    **dict.fromkeys(("INT_MAX", "INT_MIN", "UINT_MAX", "LLONG_MAX", "LLONG_MIN", "CHAR_BIT"), "limits.h"),
    **dict.fromkeys(_INTEGERS, "stdint.h"),
    **{f"std::{name}": "cstdint" for name in (*_INTEGERS, "size_t")},
    **{f"std::{name}": "cmath" for name in _FUNCTIONS.split()},
    **{f"std::{name}": header for header, names in _TEMPLATES.items() for name in names.split()},
    **dict.fromkeys(_SHORT_NAMES, "sys/types.h"),
    **dict.fromkeys(("half", "__half", "half2", "__half2"), "cuda_fp16.h"),  # by way of cuBLAS's or PyTorch's headers
    **dict.fromkeys(("nv_bfloat16", "__nv_bfloat16", "nv_bfloat162", "__nv_bfloat162"), "cuda_bf16.h"),
    **dict.fromkeys(_GRID_DEPENDENCIES, "grid_dependencies.h"),
}

_LIBCUDACXX = (
    "type_traits utility limits cstddef array tuple optional bit functional numeric cmath complex __algorithm_"
)

# Headers that hold nothing for device code: the rest of the standard library, the system's, and host libraries'.
_HOST_HEADERS = re.compile(
    r"[a-z_]+|(?:ctype|errno|signal|time|stdarg|stdbool|memory|malloc|unistd|fcntl|dirent|getopt|glob|pthread|dlfcn|omp|mpi"
    r"|windows|Python|nccl|nvml|cuda_profiler_api|nvToolsExt|cu(?:blas|dnn|fft|rand|solver|sparse)\w*|helper_\w+)\.h"
    r"|(?:sys|bits|arpa|netinet|linux|GL|torch|ATen|c10|pybind11|nvtx3|gtest|boost|opencv2)/.*"
)


def is_host_header(name: str) -> bool:
    """Whether `name` is a header that kernels can do without, such as "iostream", "unistd.h" or "torch/extension.h".

    These are known to define no macro that a kernel's `#if` would test, so one that is missing can be left out.
    """
    return bool(_HOST_HEADERS.fullmatch(name))


def from_libcudacxx(names: Sequence[str], options: Sequence[str]) -> list[str]:
    """Lines of C++ that declare in `std` those of `names` that `cuda::std` has.

    To find out which those are, it runs NVRTC once, with `options`.
    """
    if not names:
        return []
    includes = [f"#include <cuda/std/{header}>" for header in _LIBCUDACXX.split()]
    lines = [_in_std(name, "::cuda::std").strip() for name in names]
    output = nvrtc.run("\n".join([*includes, "#line 1", *lines]), STAND_INS, options, [])
    absent = {each.line for each in diagnostics.errors_in(output.log)}
    present = [line for number, line in enumerate(lines, start=1) if number not in absent]
    return includes * bool(present) + present
