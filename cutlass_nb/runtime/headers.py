"""The headers that a compilation can see: CUDA's, stand-ins for the C library's, and the user's own."""

import functools
import importlib.util
import math
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from cutlass_nb.errors import Error

_INTEGERS = [f"{sign}int{width}_t" for sign in ("", "u") for width in (8, 16, 32, 64, "ptr")]
_CONSTANTS: dict[str, dict[str, object]] = {
    "float": {
        "FLT_MAX": "0x1.fffffep127f",
        "FLT_MIN": "0x1p-126f",
        "FLT_EPSILON": "0x1p-23f",
        "DBL_MAX": "0x1.fffffffffffffp1023",
        "DBL_MIN": "0x1p-1022",
        "DBL_EPSILON": "0x1p-52",
    },
    "math": {
        "INFINITY": "__int_as_float(0x7f800000)",
        "NAN": "__int_as_float(0x7fffffff)",
        "M_E": math.e,
        "M_PI": math.pi,
        "M_LN2": math.log(2),
        "M_LOG2E": math.log2(math.e),
        "M_SQRT2": math.sqrt(2),
        "M_SQRT1_2": math.sqrt(0.5),
    },
}
_C_LIBRARY = {
    **{
        header: "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in constants.items())
        for header, constants in _CONSTANTS.items()
    },
    "assert": "",
    "limits": "#include <cuda/std/climits>\n",
    "stddef": "",
    "stdint": "#include <cuda/std/cstdint>\n" + "".join(f"namespace std {{ using ::{name}; }}\n" for name in _INTEGERS),
    "stdio": "",
    "stdlib": "",
    "string": "",
}

# NVRTC has the device side of the C library built in, but not the headers that code written for nvcc includes for it.
STAND_INS = {
    spelling: "#pragma once\n" + text for name, text in _C_LIBRARY.items() for spelling in (f"{name}.h", f"c{name}")
}
# The driver's header is full of host functions, and a kernel needs only this of it.
STAND_INS["cuda.h"] = (
    "#pragma once\nstruct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; };\n"
    "typedef CUtensorMap_st CUtensorMap;\n"
)

_SEARCH_OPTION = re.compile(r"(?:^|\n)(?:-I|--include-path)[=\s]*([^\n]+)")
_PREINCLUDE_OPTION = re.compile(r"(?:^|\n)(?:-include|--pre-include)[=\s]*([^\n]+)")
_HEADER_NAME = re.compile(r"""(?:^[ \t]*\#[ \t]*(?:include|define[ \t]+\w+)|^-D\w+=)[ \t]*["<]([^">\n]+)[">]""", re.M)


@functools.cache
def cuda_include_directories() -> tuple[Path, Path]:
    """Where CUDA's and CCCL's headers are: in NVIDIA's wheels, the conda environment, or an installed toolkit."""
    wheels = importlib.util.find_spec("nvidia")
    roots = [Path(location, "cu13") for location in (wheels and wheels.submodule_search_locations) or ()]
    for root in [*roots, *Path(sys.prefix).glob("targets/*"), Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))]:
        if (root / "include" / "cuda_fp16.h").is_file() and (root / "include" / "cccl").is_dir():
            return root / "include", root / "include" / "cccl"
    raise Error("CUDA's headers are missing. Run: pip install 'cuda-toolkit[nvrtc,cudart,cccl,crt]==13.0.*'")


def user_headers(source: str, options: Sequence[str]) -> dict[str, str]:
    """The text, by path, of every header outside CUDA's that `source` may include, however indirectly.

    Conditionals are not evaluated, so this errs on the side of too many: it tells when a cached kernel is stale.
    """
    flags = "\n".join(options)
    search_path = _SEARCH_OPTION.findall(flags)
    pending = [(".", name) for name in _HEADER_NAME.findall(f"{source}\n{flags}") + _PREINCLUDE_OPTION.findall(flags)]
    found: dict[str, str] = {}
    while pending:
        beside, name = pending.pop()
        for folder in (beside, *search_path):
            path = os.path.abspath(os.path.join(folder, name))
            if path not in found and os.path.isfile(path):
                found[path] = Path(path).read_text(encoding="utf-8", errors="replace")
                pending += [(os.path.dirname(path), inner) for inner in _HEADER_NAME.findall(found[path])]
    return found
