"""The GPU back end: CuPy loads the cubin and supplies the device, the stream and the memory."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from cutlass_nb.compiler.build import Build
from cutlass_nb.errors import LaunchError
from cutlass_nb.runtime import arrays, device
from cutlass_nb.runtime.arguments import Argument, ArrayReference
from cutlass_nb.runtime.launch import Launch
from cutlass_nb.runtime.staging import staged
from cutlass_nb.runtime.tensor_map import encode


class OnGpu:
    """A kernel loaded on the device that is current when this is made."""

    def __init__(self, build: Build) -> None:
        self._cuda = cuda = device.cupy().cuda
        self._ordinal = cuda.runtime.getDevice()
        arch, gpu = build.arch, device.current("gpu").arch
        native = arch.capability == gpu.capability
        if not native and (arch.suffix or arch.capability > gpu.capability):
            raise LaunchError(f"Code for {arch} cannot run on this {gpu} GPU. Leave arch out, or use the emulator.")
        self._module = cuda.Module()
        self._module.load(build.cubin if native and build.cubin else build.ptx.encode())
        self._function = self._module.get_function(build.entry)
        opt_in = cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        static = cuda.driver.funcGetAttribute(cuda.driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self._function.ptr)
        cuda.driver.funcSetAttribute(self._function.ptr, opt_in, gpu.shared_bytes - static)
        # A kernel that itself waits for the one before it in the stream may be started early.
        self._starts_early = "griddepcontrol.wait" in build.entry_ptx

    def bind(self, launch: Launch) -> Callable[[], None]:
        for name, array in launch.arrays.items():
            arrays.require_current_device(array, name)
        if on_host := {name: array for name, array in launch.arrays.items() if not arrays.on_gpu(array)}:
            return functools.partial(self._run_from_host, launch, on_host)
        return self._launcher(launch, launch.arrays)

    def _run_from_host(self, launch: Launch, on_host: dict[str, np.ndarray]) -> None:
        with self._cuda.Device(self._ordinal), staged(on_host, to_gpu=True) as places:
            copies = {name: buffer[offset:] for name, (buffer, offset) in places.items()}
            run = self._launcher(launch, launch.arrays | copies)  # owns memory that the kernel reads until it ends
            run()
            try:
                self._cuda.get_current_stream().synchronize()
            except self._cuda.runtime.CUDARuntimeError as cause:
                raise _failure(cause) from cause

    def _launcher(self, launch: Launch, on_gpu: dict[str, Any]) -> Callable[[], None]:
        """All that can be prepared is prepared here, so that a launch costs little more than the driver's call."""
        from cuda.bindings import driver

        cuda, function = self._cuda, driver.CUfunction(self._function.ptr)
        parameters = _ParameterBlock(launch.arguments, on_gpu)

        @functools.lru_cache(maxsize=16)
        def configuration(stream: int) -> Any:
            early = driver.CUlaunchAttribute()
            early.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            early.value.programmaticStreamSerializationAllowed = 1
            cluster = driver.CUlaunchAttribute()
            cluster.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            size = cluster.value.clusterDim
            size.x, size.y, size.z = launch.cluster or (1, 1, 1)
            attributes = [early] * self._starts_early + [cluster] * (launch.cluster not in (None, (1, 1, 1)))
            config = driver.CUlaunchConfig()
            config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
            config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
            config.sharedMemBytes, config.hStream = launch.shared_mem, stream
            config.attrs, config.numAttrs = attributes or [early], len(attributes)
            return config

        def run_here() -> None:
            cuda.runtime.setDevice(self._ordinal)  # a new thread has no context until it says so
            config = configuration(cuda.get_current_stream().ptr)
            (status,) = driver.cuLaunchKernelEx(config, function, parameters.address, 0)
            if status != driver.CUresult.CUDA_SUCCESS:
                raise _failure(status.name)

        return device.stay_on_current(run_here)


class _ParameterBlock:
    """Arguments as the driver takes them: an array of pointers to their bytes."""

    def __init__(self, arguments: tuple[Argument, ...], on_gpu: dict[str, Any]) -> None:
        self._arrays = list(on_gpu.values())  # keeps them alive

        def encoded(part: bytes | ArrayReference) -> bytes:
            if isinstance(part, bytes):
                return part
            address = arrays.address(on_gpu[part.name])
            if part.geometry and not part.indirect:
                return encode(part.geometry, address)
            if part.geometry:
                self._arrays.append(arrays.move(np.frombuffer(encode(part.geometry, address), np.uint8), to_gpu=True))
                address = arrays.address(self._arrays[-1])
            return address.to_bytes(8, "little")

        self._values = [ctypes.create_string_buffer(b"".join(map(encoded, argument))) for argument in arguments]
        self._pointers = (ctypes.c_void_p * len(self._values))(*map(ctypes.addressof, self._values))
        self.address = ctypes.addressof(self._pointers)


def _failure(cause: object) -> LaunchError:
    return LaunchError(f"The launch failed on the GPU: {cause}. With backend='emulator', a fault names its line.")
