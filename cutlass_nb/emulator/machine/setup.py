"""What a whole program's launches share: memory that lasts from one to the next, at addresses that host code knows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cutlass_nb.emulator.machine.memory import Region
from cutlass_nb.ptx.operands import Variable


class LastingMemory(Protocol):
    """Allocations at addresses of their own choosing. Each has a slot number that no other memory has."""

    def slots(self, addresses: np.ndarray) -> np.ndarray:
        """The slot of each address: that of the nearest allocation, or the usual one if it is far from all."""

    def region(self, slot: int) -> Region | None:
        """A new region for the allocation in a slot, or None if there is no live one."""

    def base(self, slot: int) -> int:
        """The address of the allocation in a slot."""

    def stray(self, address: int) -> str:
        """The end of a sentence about an address that has no region, such as "which has been freed"."""


@dataclass
class DeviceSetup:
    """The device that a program's kernel runs on. Without one, a launch sees only its own arguments."""

    memory: LastingMemory
    address_of: Callable[[Variable], int]  # for `__device__` and `__constant__` variables
    multiprocessors: int
    grid_barrier: int = 0  # during a cooperative launch, the address of the 8 bytes through which the grid synchronises
