"""The version of CUDA that the package uses, and where its headers and CUTLASS's are installed."""

import importlib.util
import os
import sys
from importlib import metadata
from pathlib import Path

from cutlass_nb.errors import Error

CUDA_MAJOR, CUDA_MINOR = 13, 0  # pyproject.toml pins the wheels to match
OLDEST_DRIVER = 580  # that runs this version's code
_PIN = f"=={CUDA_MAJOR}.{CUDA_MINOR}.*"
INSTALL_NVRTC = f"pip install 'cuda-bindings{_PIN}' 'cuda-toolkit[nvrtc,cudart,cccl,crt]{_PIN}'"
INSTALL_NVCC = f"pip install 'cuda-toolkit[nvcc,curand,profiler]{_PIN}'"
INSTALL_CUPY = f"pip install cupy-cuda{CUDA_MAJOR}x"


def wheel_roots() -> list[Path]:
    """The folders in which NVIDIA's wheels have installed their parts of the toolkit."""
    wheels = importlib.util.find_spec("nvidia")
    return [Path(location, f"cu{CUDA_MAJOR}") for location in (wheels and wheels.submodule_search_locations) or ()]


def cuda_include_directories() -> tuple[Path, Path]:
    """The folders of CUDA's and CCCL's headers: in NVIDIA's wheels, the conda environment, or an installed toolkit."""
    installed = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    for root in [*wheel_roots(), *Path(sys.prefix).glob("targets/*"), installed]:
        if (root / "include" / "cuda_fp16.h").is_file() and (root / "include" / "cccl").is_dir():
            return root / "include", root / "include" / "cccl"
    raise Error(f"CUDA's headers are missing. Run: {INSTALL_NVRTC}")


def cutlass_options() -> tuple[str, ...]:
    """The compiler options with which a `Kernel` can include <cutlass/...>, <cute/...> and <cutlass_gemm.cuh>.

    The headers are those of the `nvidia-cutlass` wheel, which the `cutlass` extra installs.

    Examples
    --------
    >>> source = '''
    ... #include <cutlass/half.h>
    ... __global__ void halve(cutlass::half_t* x) { *x = *x / cutlass::half_t(2); }'''
    >>> x = np.float16([3])
    >>> cn.Kernel(source, "halve", options=cn.cutlass_options())(1, 1, (x,))
    >>> x.tolist()
    [1.5]
    """
    try:
        wheel = metadata.distribution("nvidia-cutlass")
    except metadata.PackageNotFoundError:
        if sys.platform == "darwin":
            raise Error("Compiling CUTLASS needs NVRTC, which NVIDIA does not make for macOS. Use Linux.") from None
        raise Error("CUTLASS's headers are missing. Run: pip install nvidia-cutlass==4.2.0.0") from None
    folders = wheel.locate_file("cutlass_library/source/include"), Path(__file__).with_name("include")
    return (*(f"-I{folder}" for folder in folders), "-default-device")


def package_version() -> str:
    """The version of cutlass_nb itself."""
    try:
        return metadata.version("cutlass-nb")
    except metadata.PackageNotFoundError:
        return "(not installed)"
