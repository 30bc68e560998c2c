"""A program's device memory: one sparse file, which the program and the emulator both map.

Addresses are never reused, and allocations lie at least 4 MiB apart. So a use after free, or an overrun by less than
that, misses every live allocation, and the nearest one is most likely the one that was meant.
"""

import bisect
import hashlib
import mmap
import os
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from cutlass_nb.emulator.machine.lanes import extremes
from cutlass_nb.emulator.machine.memory import SLOT_BITS, Region
from cutlass_nb.layout.base import round_up
from cutlass_nb.programs.statuses import FailedCall, Status

START, SPAN = 32 << SLOT_BITS, 1 << SLOT_BITS  # addresses that Linux leaves free in a process
_GAP = 1 << 22
_FIRST_SLOT = 1 << 64 - SLOT_BITS  # allocations are numbered from here, above any `address >> SLOT_BITS`
_H100_BYTES = 80 << 30


class MemoryType(IntEnum):
    """The values of `cudaMemoryType`."""

    UNREGISTERED = 0
    PINNED = 1
    DEVICE = 2
    MANAGED = 3


@dataclass(eq=False)
class HeapBlock:
    """An allocation, or a `__device__` or `__constant__` variable. `name` says which, for messages."""

    name: str
    start: int
    size: int
    type: MemoryType
    space: str = "global"
    is_variable: bool = False
    freed: str = ""  # where it was freed, as in "at main.cu:12"; "" while it is live

    @property
    def end(self) -> int:
        return self.start + self.size

    def describe(self, address: int) -> str:
        return f"byte {address - self.start} of {self.name}" + f", which was freed {self.freed}" * bool(self.freed)


class Heap:
    """The allocations of one program. It holds as much as an H100, or half of this machine's memory if that is less."""

    def __init__(self) -> None:
        self.file = os.memfd_create("device memory")
        os.ftruncate(self.file, SPAN)
        self._mapping = mmap.mmap(self.file, SPAN)
        self._bytes = np.frombuffer(self._mapping, np.uint8)
        self.capacity = self.available = min(_H100_BYTES, os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 2)
        self.touched: dict[HeapBlock, bytes] = {}  # each block that a launch has used, with its digest from before
        self._blocks: list[HeapBlock] = []
        self._bounds: list[int] = []  # where the addresses begin that are nearest to each block

    def close(self) -> None:
        self._mapping.madvise(mmap.MADV_REMOVE)
        os.close(self.file)
        del self._mapping, self._bytes  # a process has room for only about a hundred such mappings

    def allocate(self, name: str, size: int, type: MemoryType, space: str = "") -> HeapBlock:
        """A new allocation of `size` zero bytes. Raises `FailedCall` if there is no room.

        `name` describes it in messages. Give `space`, "global" or "const", only for a `__device__` or `__constant__`
        variable.
        """
        start = round_up(self._blocks[-1].end if self._blocks else START, _GAP) + _GAP
        if size > self.available:
            room = f"{self.available / 2**30:.1f} GiB are free, of {self.capacity / 2**30:.1f} on the emulated GPU"
            raise FailedCall(f"it asks for {size / 2**30:,.1f} GiB, and {room}", Status.OUT_OF_MEMORY)
        if start + size > START + SPAN:
            raise FailedCall("the emulator never reuses an address, and has used them all", Status.OUT_OF_MEMORY)
        self.available -= size
        self._blocks.append(HeapBlock(name, start, size, type, space or "global", is_variable=bool(space)))
        self._bounds.append(start - _GAP // 2)
        return self._blocks[-1]

    def free(self, block: HeapBlock, where: str) -> None:
        self._mapping.madvise(mmap.MADV_REMOVE, block.start - START, round_up(block.size, mmap.PAGESIZE))
        self.available += block.size
        block.freed = where

    def allocations(self) -> list[HeapBlock]:
        """The memory that the program has allocated and not freed. Device variables are not listed."""
        return [block for block in self._blocks if not (block.freed or block.is_variable)]

    def nearest(self, address: int) -> HeapBlock | None:
        """The allocation, live or freed, that holds `address` or is next to it. None if it is not a device address.

        An address in a gap belongs to the allocation above if it is within 2 MiB of it, and otherwise to the one below.
        """
        index = bisect.bisect(self._bounds, address) - 1
        return self._blocks[index] if index >= 0 and address < START + SPAN else None

    def checked(self, address: int, size: int) -> np.ndarray:
        """A view of the `size` bytes at `address`. Raises `FailedCall` unless they lie in one live allocation."""
        if not (block := self.nearest(address)):
            raise FailedCall(f"{address:#x} is not in device memory. Check the direction and the order of arguments")
        if block.freed or not block.start <= address <= block.end - size:
            limit = "" if block.freed else f", which has {block.size} bytes"
            raise FailedCall(f"it is given {size} bytes at {block.describe(address)}{limit}")
        return self._bytes[address - START :][:size]

    def contents(self, block: HeapBlock) -> np.ndarray:
        return self._bytes[block.start - START :][: block.size]

    def digest(self, block: HeapBlock) -> bytes:
        return hashlib.sha256(self.contents(block).data).digest()

    # The emulator finds memory through these methods. It knows each allocation by a number, its slot.

    def slots(self, addresses: np.ndarray) -> np.ndarray:
        """The slot of each address: the number of the allocation in or near which it lies, as `region` takes it.

        If all lie in one allocation, the result may be a 1×1 array, to broadcast. An address outside the heap gives its
        top bits, `address >> SLOT_BITS`, by which the emulator numbers its other memory.
        """
        low, high = extremes(addresses)
        if (count := bisect.bisect(self._bounds, low)) and high < self._blocks[count - 1].end:
            return np.array([[_FIRST_SLOT + count - 1]])
        index = np.searchsorted(self._bounds, addresses, side="right") - 1
        return np.where((index >= 0) & (addresses < START + SPAN), _FIRST_SLOT + index, addresses >> SLOT_BITS)

    def region(self, slot: int) -> Region | None:
        """The memory of the allocation that `slots` numbered `slot`, or None if no live one has that number.

        It also records the allocation in `touched`, with a hash of its contents at first use, to tell later what a
        launch has changed.
        """
        if slot < _FIRST_SLOT or (block := self._blocks[slot - _FIRST_SLOT]).freed:
            return None
        if block not in self.touched:
            self.touched[block] = self.digest(block)
        contents = self.contents(block)
        contents.flags.writeable = block.space == "global"
        return Region(block.name, block.space, contents)

    def base(self, slot: int) -> int:
        return self._blocks[slot - _FIRST_SLOT].start

    def stray(self, address: int) -> str:
        """A clause to end an error message about a bad `address`, such as "which is byte 4096 of" an allocation.

        If the address is outside the heap, the clause says that it is not device memory.
        """
        block = self.nearest(address)
        advice = "which is not device memory. If it is the host's, copy the data with cudaMemcpy"
        return f"which is {block.describe(address)}" if block else advice
