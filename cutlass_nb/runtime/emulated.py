"""The emulator back end."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

from cutlass_nb import emulator
from cutlass_nb.compiler.build import Build
from cutlass_nb.emulator.tensor_maps import encode_boxing
from cutlass_nb.runtime.launch import Launch
from cutlass_nb.runtime.staging import staged

Result = TypeVar("Result")


class Emulated:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._program = emulator.Program(build.ptx, build.entry, build.sources)

    def bind(self, launch: Launch) -> Callable[[], Any]:
        return functools.partial(self._execute, self._program.run, launch)

    def profile(self, launch: Launch, traced_block: int) -> emulator.Profile:
        profile = self._execute(functools.partial(self._program.profile, traced_block=traced_block), launch)
        spill_bytes = self._build.reported("bytes spill stores")
        return dataclasses.replace(profile, registers=self._build.registers, spill_bytes=spill_bytes)

    @staticmethod
    def _execute(method: Callable[..., Result], launch: Launch) -> Result:
        with staged(launch.arrays, to_gpu=False) as places:
            trailers = {name: encode_boxing(boxing) for name, boxing in launch.boxings.items()}
            pointers = {name: emulator.Pointer(*place, name, trailers.get(name, b"")) for name, place in places.items()}
            return method(launch.grid, launch.block, list((launch.arguments | pointers).values()), launch.shared_mem)
