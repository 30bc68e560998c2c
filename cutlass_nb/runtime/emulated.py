"""The emulator back end."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cutlass_nb import emulator
from cutlass_nb.emulator.tensor_maps import encode_boxing
from cutlass_nb.runtime.compiler import SOURCE_NAME, Compiled
from cutlass_nb.runtime.headers import user_headers
from cutlass_nb.runtime.launch import Launch
from cutlass_nb.runtime.staging import staged

Result = TypeVar("Result")


class Emulated:
    def __init__(self, compiled: Compiled, source: str, options: Sequence[str]) -> None:
        self._compiled = compiled
        self._program = emulator.Program(
            compiled.ptx, compiled.entry, {SOURCE_NAME: source, **user_headers(source, options)}
        )

    def bind(self, launch: Launch) -> Callable[[], Any]:
        return functools.partial(self._execute, self._program.run, launch)

    def profile(self, launch: Launch, traced_block: int) -> emulator.Profile:
        profile = self._execute(functools.partial(self._program.profile, traced_block=traced_block), launch)
        spill_bytes = self._compiled.reported("bytes spill stores")
        return dataclasses.replace(profile, registers=self._compiled.registers, spill_bytes=spill_bytes)

    @staticmethod
    def _execute(method: Callable[..., Result], launch: Launch) -> Result:
        with staged(launch.arrays, to_gpu=False) as places:
            trailers = {name: encode_boxing(boxing) for name, boxing in launch.boxings.items()}
            pointers = {name: emulator.Pointer(*place, name, trailers.get(name, b"")) for name, place in places.items()}
            return method(launch.grid, launch.block, list((launch.arguments | pointers).values()), launch.shared_mem)
