"""What this machine has of what cutlass_nb can use, and how to get the rest."""

import ctypes
import importlib.util
import platform
import sys
import warnings
from importlib import metadata

from cutlass_nb.errors import Error
from cutlass_nb.runtime import Kernel, compiler, cutlass_options, device, headers

_EMPTY_KERNEL = "__global__ void nothing() {}"


def report() -> tuple[str, bool]:
    """A line for each part, and whether kernels run. A part that is missing says what to install."""
    checks = {
        "NVRTC": _nvrtc,
        "Driver": _driver,
        "CuPy": _cupy,
        "GPU": _gpu,
        "JupyterLab": jupyterlab,
        "CUTLASS": _cutlass,
        "Back end": _backend,
    }
    lines = [f"cutlass-nb {version()} on Python {platform.python_version()} ({sys.executable})", ""]
    lacking = set()
    for name, check in checks.items():
        try:
            lines.append(f"{name:<12}yes  {check()}")
        except Error as error:
            lines.append(f"{name:<12}no   {error}")
            lacking.add(name)
    return "\n".join(lines), "Back end" not in lacking


def version() -> str:
    try:
        return metadata.version("cutlass-nb")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def jupyterlab() -> str:
    if not importlib.util.find_spec("jupyterlab"):
        raise Error("JupyterLab is not installed. Run: pip install jupyterlab")
    return metadata.version("jupyterlab")


def _nvrtc() -> str:
    major, minor = compiler.nvrtc_version()
    return f"{major}.{minor}, with CUDA's headers in {headers.cuda_include_directories()[0]}"


def _driver() -> str:
    number = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except OSError:
        raise Error("No NVIDIA driver was found. Only a GPU needs one.") from None
    found = f"CUDA {number.value // 1000}.{number.value % 1000 // 10}"
    if number.value < 13000:
        raise Error(f"It is for {found}. A GPU needs one for CUDA 13: install version 580 or later.")
    return f"for {found}"


def _cupy() -> str:
    if not importlib.util.find_spec("cupy"):
        raise Error("Only a GPU needs it: pip install cupy-cuda13x")
    return device.cupy().__version__


def _gpu() -> str:
    if obstacle := device.gpu_obstacle():
        raise Error(f"{obstacle[0].upper()}{obstacle[1:]}.")
    runtime, chip = device.cupy().cuda.runtime, device.current("gpu")
    name = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
    return f"{name}, {chip.arch}, {chip.multiprocessors} multiprocessors"


def _cutlass() -> str:
    cutlass_options()
    return f"the headers of {metadata.version('nvidia-cutlass')}"


def _backend() -> str:
    try:
        _nvrtc()
    except Error:
        raise Error("Kernels cannot run without NVRTC. Layouts, conflicts and their pictures work.") from None
    with warnings.catch_warnings(action="ignore"):  # the line on the GPU gives the cause
        backend = device.choose_backend(None)
    Kernel(_EMPTY_KERNEL, "nothing", backend=backend)(1, 1, ())
    return f"Kernels run on the {'GPU' if backend == 'gpu' else backend}; one just did."
