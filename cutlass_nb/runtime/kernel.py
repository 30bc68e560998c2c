"""`Kernel`: CUDA C++ that is called like a `cupy.RawKernel`, with or without a GPU."""

import functools
import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from cutlass_nb.compiler.build import Build
from cutlass_nb.compiler.source import compile_kernel
from cutlass_nb.emulator import Profile
from cutlass_nb.errors import Error, LaunchError
from cutlass_nb.hardware import chips
from cutlass_nb.runtime import device
from cutlass_nb.runtime.arguments import convert
from cutlass_nb.runtime.emulated import Emulated
from cutlass_nb.runtime.gpu import OnGpu
from cutlass_nb.runtime.launch import Dim3, Launch
from cutlass_nb.runtime.tensor_map import TensorMap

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
        if not all(isinstance(text, str) and "\0" not in text for text in (source, name, *options)):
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
        return self._emulated.profile(launch, _block_number(trace, launch.grid))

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

    def _check(self, grid: Dimensions, block: Dimensions, args: Sequence[Any], shared_mem: int) -> Launch:
        compiled, arch = self._compiled(), self._arch()
        grid, block = _dim3("grid", grid, chips.MAX_GRID), _dim3("block", block, chips.MAX_BLOCK)
        if math.prod(block) > chips.MAX_THREADS_PER_BLOCK:
            raise LaunchError(
                f"block {block} has {math.prod(block)} threads; use at most {chips.MAX_THREADS_PER_BLOCK}."
            )
        self._check_block(block, compiled)
        self._check_cluster(grid, compiled.block_limits.get("reqnctapercluster", (1, 1, 1)))

        room = arch.shared_bytes - compiled.static_shared_bytes
        if not hasattr(shared_mem, "__index__") or not 0 <= shared_mem <= room:
            raise LaunchError(
                f"shared_mem is {shared_mem!r}. Use 0 to {room} bytes: {arch} gives a block {arch.shared_bytes}, "
                f"and {self.name} declares {compiled.static_shared_bytes} itself."
            )

        parameters = compiled.parameters
        if not isinstance(args, tuple | list) or len(args) != len(parameters):
            given = len(args) if isinstance(args, tuple | list) else f"a bare {type(args).__name__}"
            declared = ", ".join(map(str, parameters))
            raise LaunchError(f"{self.name}({declared}) takes a tuple of {len(parameters)} arguments, not {given}.")
        arguments = {parameter.name: convert(parameter, arg) for parameter, arg in zip(parameters, args, strict=True)}
        maps = {name: value for name, value in arguments.items() if isinstance(value, TensorMap)}
        arguments |= {name: value.memory for name, value in maps.items()}
        return Launch(grid, block, arguments, operator.index(shared_mem), {n: m.boxing for n, m in maps.items()})

    def _check_cluster(self, grid: Dim3, cluster: tuple[int, ...]) -> None:
        if math.prod(cluster) > chips.MAX_BLOCKS_PER_CLUSTER:
            raise LaunchError(f"The __cluster_dims__ are {cluster}; use at most {chips.MAX_BLOCKS_PER_CLUSTER} blocks.")
        if any(size % each for size, each in zip(grid, cluster, strict=True)):
            raise LaunchError(
                f"grid is {grid}, but must be a multiple of the __cluster_dims__ of {self.name}, {cluster}."
            )

    def _check_block(self, block: Dim3, compiled: Build) -> None:
        threads, limits = math.prod(block), compiled.block_limits
        if limits.get("reqntid", block) != block:
            raise LaunchError(f"block is {block}, but {self.name} declares that it must be {limits['reqntid']}.")
        if threads > (most := math.prod(limits.get("maxntid", block))):
            raise LaunchError(
                f"block {block} has {threads} threads, but the __launch_bounds__ of {self.name} allow at most {most}."
            )
        if threads > (most := chips.most_threads(compiled.registers)):
            raise LaunchError(
                f"block {block} has {threads} threads, but {self.name} uses {compiled.registers} registers a thread, "
                f"which leaves room for {most}. Use a smaller block, or declare __launch_bounds__({threads})."
            )


def _integers(value: Any) -> list[int]:
    """Empty unless `value` is an integer or a sequence of them."""
    try:
        return [operator.index(each) for each in (value if hasattr(value, "__len__") else [value])]
    except TypeError:
        return []


def _block_number(index: Any, grid: Dim3) -> int:
    sizes = grid if hasattr(index, "__len__") else (math.prod(grid),)
    position = _integers(index)
    if not 1 <= len(position) <= 3 or not all(0 <= each < size for each, size in zip(position, sizes, strict=False)):
        raise LaunchError(f"trace is {index!r}, which is no block of the grid {grid}. Give its number or its blockIdx.")
    return sum(each * math.prod(sizes[:axis]) for axis, each in enumerate(position))


def _dim3(name: str, value: Any, limits: Dim3) -> Dim3:
    sizes = _integers(value)
    if not 1 <= len(sizes) <= 3:
        raise LaunchError(f"{name} is {value!r}. Give one to three integers, as in (16, 16); divide with //, not /.")
    x, y, z = [*sizes, 1, 1][:3]
    if not all(1 <= size <= limit for size, limit in zip((x, y, z), limits, strict=True)):
        raise LaunchError(f"{name} is {(x, y, z)}. Each dimension must be at least 1 and at most {limits}.")
    return x, y, z
