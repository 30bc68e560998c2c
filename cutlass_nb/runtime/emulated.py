"""The emulator back end."""

import functools
from collections.abc import Callable
from typing import TypeVar

from cutlass_nb import emulator
from cutlass_nb.runtime.compiler import SOURCE_NAME, Compiled
from cutlass_nb.runtime.launch import Launch
from cutlass_nb.runtime.staging import staged

Result = TypeVar("Result")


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
