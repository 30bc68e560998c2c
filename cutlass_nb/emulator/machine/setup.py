"""What a whole program's launches share: memory that lasts from one to the next, at addresses that host code knows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cutlass_nb.emulator.machine.memory import Region
from cutlass_nb.ptx.operands import Variable


class DeviceHeap(Protocol):
    """A program's device allocations, as from `cudaMalloc`, which outlive a launch. A slot is the ID of one of them."""

    def slots(self, addresses: np.ndarray) -> np.ndarray:
        """The ID of the allocation that each address is in or near.

        An address that is far from all, such as one in shared memory, gives `address >> 40`: the number of its 1 TiB
        piece of the address space.
        """

    def region(self, slot: int) -> Region | None:
        """A new `Region` over the allocation in a slot, or None if there is none or it has been freed."""

    def base(self, slot: int) -> int:
        """The address of the allocation in a slot."""

    def stray(self, address: int) -> str:
        """Says why an address is in no allocation, to end an error message: "which has been freed", for example."""


@dataclass
class DeviceSetup:
    """The emulated GPU on which a whole program's kernels run. Without one, a launch sees only its own arguments."""

    memory: DeviceHeap
    address_of: Callable[[Variable], int]  # for `__device__` and `__constant__` variables
    multiprocessors: int
    grid_barrier: int = 0  # during a cooperative launch, the address of the 8 bytes through which the grid synchronises
