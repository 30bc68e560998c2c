"""The two ways to run a compiled kernel. Each binds a checked launch into a function of no arguments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from cutlass_nb import emulator
from cutlass_nb.errors import LaunchError
from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.runtime import arrays, device
from cutlass_nb.runtime.compiler import SOURCE_NAME, Compiled
from cutlass_nb.runtime.staging import staged

Dim3 = tuple[int, int, int]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Launch:
    grid: Dim3
    block: Dim3
    arguments: dict[str, Any]  # by name: the bytes of a value, or the array behind a pointer
    shared_mem: int

    @property
    def arrays(self) -> dict[str, arrays.Array]:
        return {name: value for name, value in self.arguments.items() if not isinstance(value, bytes)}


class Emulated:
    def __init__(self, compiled: Compiled, source: str) -> None:
        self._program = emulator.Program(compiled.ptx, compiled.entry, {SOURCE_NAME: source})

    def bind(self, launch: Launch) -> Callable[[], None]:
        return functools.partial(self._execute, self._program.run, launch)

    def profile(self, launch: Launch) -> emulator.Profile:
        return self._execute(self._program.profile, launch)

    @staticmethod
    def _execute(method: Callable[..., Result], launch: Launch) -> Result:
        with staged(launch.arrays, to_gpu=False) as places:
            pointers = {name: emulator.Pointer(buffer, offset, name) for name, (buffer, offset) in places.items()}
            return method(launch.grid, launch.block, list((launch.arguments | pointers).values()), launch.shared_mem)


class OnGpu:
    """A kernel loaded on the device that is current when this is made."""

    def __init__(self, compiled: Compiled, arch: Architecture) -> None:
        self._cuda = cuda = device.cupy().cuda
        self._ordinal = cuda.runtime.getDevice()
        gpu = device.current("gpu").arch
        native = arch.capability == gpu.capability
        if not native and (arch.suffix or arch.capability > gpu.capability):
            raise LaunchError(f"Code for {arch} cannot run on this {gpu} GPU. Leave arch out, or use the emulator.")
        cuda.runtime.free(0)  # makes the device's context current in this thread
        self._module = cuda.Module()
        self._module.load(compiled.cubin if native else compiled.ptx.encode())
        self._function = self._module.get_function(compiled.entry)
        opt_in = cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        cuda.driver.funcSetAttribute(self._function.ptr, opt_in, gpu.shared_bytes - compiled.static_shared_bytes)

    def bind(self, launch: Launch) -> Callable[[], None]:
        for name, array in launch.arrays.items():
            arrays.require_current_device(array, name)
        if on_host := {name: array for name, array in launch.arrays.items() if not arrays.on_gpu(array)}:
            return functools.partial(self._run_from_host, launch, on_host)
        return functools.partial(self._run, launch, self._values(launch.arguments))

    def _run_from_host(self, launch: Launch, on_host: dict[str, np.ndarray]) -> None:
        with staged(on_host, to_gpu=True) as places:
            copies = {name: buffer[offset:] for name, (buffer, offset) in places.items()}
            self._run(launch, self._values(launch.arguments | copies))
            try:
                self._cuda.get_current_stream().synchronize()
            except self._cuda.runtime.CUDARuntimeError as cause:
                raise self._failure(cause) from cause

    def _run(self, launch: Launch, values: tuple[Any, ...]) -> None:
        if self._cuda.runtime.getDevice() != self._ordinal:
            with self._cuda.Device(self._ordinal):
                return self._run(launch, values)
        try:
            self._function(launch.grid, launch.block, values, launch.shared_mem)  # on CuPy's current stream
        except self._cuda.driver.CUDADriverError as cause:
            raise self._failure(cause) from cause

    @staticmethod
    def _values(arguments: dict[str, Any]) -> tuple[Any, ...]:
        """CuPy passes a one-element NumPy array by value, whatever its size."""
        return tuple(
            np.frombuffer(value, f"V{len(value)}").copy() if isinstance(value, bytes) else value
            for value in arguments.values()
        )

    @staticmethod
    def _failure(cause: Exception) -> LaunchError:
        return LaunchError(f"The launch failed on the GPU: {cause}. With backend='emulator', a fault names its line.")
