"""Compiling against NVIDIA's own CUTLASS and CuTe, whose headers come in the `nvidia-cutlass` wheel."""

import sys
from importlib import metadata
from pathlib import Path

from cutlass_nb.errors import Error


def cutlass_options() -> tuple[str, ...]:
    """The `options` with which a `Kernel` can include <cutlass/...>, <cute/...> and our <cutlass_gemm.cuh>."""
    try:
        wheel = metadata.distribution("nvidia-cutlass")
    except metadata.PackageNotFoundError:
        if sys.platform == "darwin":
            raise Error("Compiling CUTLASS needs NVRTC, which NVIDIA does not make for macOS. Use Linux.") from None
        raise Error("CUTLASS's headers are missing. Run: pip install nvidia-cutlass==4.2.0.0") from None
    folders = wheel.locate_file("cutlass_library/source/include"), Path(__file__).with_name("include")
    return (*(f"-I{folder}" for folder in folders), "-default-device")
