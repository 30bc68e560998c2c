"""The emulator back end: runs a build's PTX on the CPU, directly on the memory of NumPy arrays."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from cutlass_nb import emulator
from cutlass_nb.compiler.build import Build
from cutlass_nb.compiler.from_ptx import with_own_lines
from cutlass_nb.emulator.machine.tensor_maps import encode_tensor_map
from cutlass_nb.runtime.arguments import ArrayReference
from cutlass_nb.runtime.launch import Launch
from cutlass_nb.runtime.staging import staged
from cutlass_nb.runtime.tensor_map import driver_fields


class Emulated:
    """A kernel whose PTX is decoded and ready to run in the emulator."""

    def __init__(self, build: Build) -> None:
        self._build, self._program = build, program_of(build)

    def bind(self, launch: Launch) -> Callable[[], Any]:
        """A function that performs `launch` each time that it is called."""
        return functools.partial(_execute, self._program.run, launch)

    def profile(self, launch: Launch, traced_block: int) -> emulator.Profile:
        """Performs `launch` and returns its profile, with ptxas's counts of registers and spills added.

        `traced_block` is the linear index of the one block whose every memory access is recorded.
        """
        profile = _execute(functools.partial(self._program.profile, traced_block=traced_block), launch)
        return with_resources(profile, self._build)


def program_of(build: Build, device: emulator.DeviceSetup | None = None) -> emulator.Program:
    """Decodes a build's PTX. If the build has no source text, messages quote the lines of the PTX itself.

    `device` is for a kernel of a whole program, whose memory lasts between launches.
    """
    ptx, sources = (build.ptx, build.sources) if build.sources else with_own_lines(build.ptx)
    return emulator.Program(ptx, build.entry, sources, device)


def with_resources(profile: emulator.Profile, build: Build) -> emulator.Profile:
    """Returns `profile` with the build's architecture, and ptxas's counts of registers and spills."""
    spill_bytes = build.reported("bytes spill stores")
    return dataclasses.replace(profile, registers=build.registers, spill_bytes=spill_bytes, arch=str(build.arch))


def _execute(method: Callable[..., Any], launch: Launch) -> Any:
    def encoded(part: bytes | ArrayReference) -> Any:
        if isinstance(part, bytes):
            return part
        buffer, offset = places[part.name]
        value: Any = emulator.Pointer(buffer, offset, part.name)
        if part.geometry:
            value = value, encode_tensor_map(*driver_fields(part.geometry, part.array.dtype), part.geometry.swizzle)
        return emulator.Pointer((value,), 0, f"the tensor map of {part.name}") if part.indirect else value

    with staged(launch.arrays, to_gpu=False) as places:
        args = [tuple(map(encoded, parts)) for parts in launch.arguments]
        return method(launch.grid, launch.block, args, launch.shared_mem, launch.cluster)
