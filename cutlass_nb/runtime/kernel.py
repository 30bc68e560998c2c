"""`Kernel`: CUDA C++ that is called like a `cupy.RawKernel`, with or without a GPU."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from cutlass_nb.compiler.build import Build
from cutlass_nb.compiler.source import compile_kernel
from cutlass_nb.emulator import Profile
from cutlass_nb.errors import Error
from cutlass_nb.hardware import chips
from cutlass_nb.runtime import device
from cutlass_nb.runtime.emulated import Emulated
from cutlass_nb.runtime.gpu import OnGpu
from cutlass_nb.runtime.launch import Launch, block_number, checked_launch

Dimensions = int | Sequence[int]


class Kernel:
    """The `__global__` function `name` of some CUDA C++ `source`, compiled at once.

    `name` is C++, so it may have a namespace and template arguments. `options` go to NVRTC. `arch` defaults to the
    GPU's, or sm_90a when emulated. `backend` is "gpu", "emulator", or None for $CUTLASS_NB_BACKEND or else the best.
    """

    def __init__(
        self, source: str, name: str, options: Sequence[str] = (), arch: str | None = None, backend: str | None = None
    ) -> None:
        options = (options,) if isinstance(options, str) else tuple(options)
        if not all(isinstance(text, str) for text in (source, name, *options)):
            raise Error("A Kernel's source, name and options must be text, as in Kernel(path.read_text(), 'scale').")
        if not re.fullmatch(r"[\w:]+( *<.*>)?", name.strip()):
            raise Error(f"{name!r} is not the name of a kernel. Use a name like 'scale' or 'demo::scale<float, 4>'.")
        self.source = source.removeprefix("\ufeff")
        self.name = name.strip()
        self.options = options
        self.backend = device.choose_backend(backend)
        self._requested_arch = None if arch is None else chips.Architecture.parse(arch)
        self._builds: dict[chips.Architecture, Build] = {}
        self._loaded: dict[int, OnGpu] = {}
        self._compiled()

    def __repr__(self) -> str:
        return f"Kernel({self.name!r})"

    @property
    def arch(self) -> str:
        return str(self._arch())

    @property
    def ptx(self) -> str:
        return self._compiled().ptx

    @property
    def log(self) -> str:
        """The compiler's warnings, and ptxas's report of registers, spills and shared memory."""
        return self._compiled().log

    def __call__(self, grid: Dimensions, block: Dimensions, args: Sequence[Any], shared_mem: int = 0) -> None:
        """Launches the kernel. Arrays are updated in place; in the emulator, a bad address, race or deadlock raises."""
        self.bind(grid, block, args, shared_mem)()

    def bind(self, grid: Dimensions, block: Dimensions, args: Sequence[Any], shared_mem: int = 0) -> Callable[[], None]:
        """Checks and converts the arguments once, and returns a function that launches with them."""
        launch = self._check(grid, block, args, shared_mem)
        return (self._on_gpu() if self.backend == "gpu" else self._emulated).bind(launch)

    def profile(
        self, grid: Dimensions, block: Dimensions, args: Sequence[Any], shared_mem: int = 0, *, trace: Dimensions = 0
    ) -> Profile:
        """Launches the kernel in the emulator, whatever the back end, and counts its memory traffic by source line.

        `trace` is the block whose accesses are kept: its number, or its `blockIdx`.
        """
        launch = self._check(grid, block, args, shared_mem)
        return self._emulated.profile(launch, block_number(trace, launch.grid))

    def _arch(self) -> chips.Architecture:
        return self._requested_arch or device.current(self.backend).arch

    def _compiled(self) -> Build:
        if (arch := self._arch()) not in self._builds:
            self._builds[arch] = compile_kernel(self.source, self.name, self.options, arch)
        return self._builds[arch]

    @functools.cached_property
    def _emulated(self) -> Emulated:
        return Emulated(self._compiled())

    def _on_gpu(self) -> OnGpu:
        if (ordinal := device.cupy().cuda.runtime.getDevice()) not in self._loaded:
            self._loaded[ordinal] = OnGpu(self._compiled())
        return self._loaded[ordinal]

    def _check(self, grid: Any, block: Any, args: Any, shared_mem: Any, cluster: Any = None) -> Launch:
        return checked_launch(self._compiled(), self.name, grid, block, args, shared_mem, cluster)
