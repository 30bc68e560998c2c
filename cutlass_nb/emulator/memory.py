"""The address space, and accesses to it, checked for bounds and alignment.

Generic addresses are cut into slots of 1 TiB with one region in the middle of each. So a stray address cannot land in
another array, and it still shows which array it strayed from.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.lanes import compact, extremes, first, spread, value_at

SLOT_BITS = 40
WIDEST_ACCESS = 16
POISON = 0xCD  # fills memory that nothing has written


def slot_base(slot: int) -> int:
    return (slot << SLOT_BITS) + (1 << SLOT_BITS - 1)


# Addresses in these spaces count from a window into the generic space. Global and constant addresses are generic.
WINDOWS = {"param": slot_base(1), "shared": slot_base(2), "local": slot_base(3)}


@dataclass(frozen=True, eq=False)
class Pointer:
    """A kernel argument that points `offset` bytes into `buffer`, a 1-D uint8 array. `name` is for messages.

    In a tensor map, the `trailer` follows the address.
    """

    buffer: np.ndarray
    offset: int
    name: str
    trailer: bytes = b""


class Fault(Exception):
    """A lane did something illegal. The scheduler adds who it was, and where in the source."""

    def __init__(self, lanes: np.ndarray, deed: str) -> None:
        self.lane = first(lanes)
        self.deed = deed


class Part(NamedTuple):
    """A variable in shared or local memory. `shape` is as declared, if the source shows it."""

    name: str
    start: int
    size: int
    shape: tuple[int, ...] = ()
    advice: str = ""  # for one who overruns it

    def element(self, offset: int) -> str:
        flat, indices = offset // (self.size // math.prod(self.shape)), ""
        for extent in self.shape[:0:-1]:
            flat, index = divmod(flat, extent)
            indices = f"[{index}]{indices}"
        return f"element [{flat}]{indices}"


class Region:
    """An array, or the parameters, or one copy of shared or local memory for each of several `owners`."""

    def __init__(self, name: str, space: str, contents: np.ndarray, owners: np.ndarray | None = None) -> None:
        self.name = name
        self.space = space
        self.size = len(contents)
        self.writable = contents.flags.writeable
        self.stored: np.ndarray | None = None  # for global memory, a mask of the bytes that have been stored to
        self.owners = owners
        self.stride = round_up(self.size, WIDEST_ACCESS)
        if owners is None and self.stride == self.size:
            self.data = contents[None]  # copied at the first store
        else:
            self.data = np.empty((1 if owners is None else owners.size, self.stride), np.uint8)
            self.data[:, : self.size] = contents
        self.parts: Sequence[Part] = ()  # if there are any, an access must lie within one

    def begin_write(self, lanes: np.ndarray) -> None:
        if not self.writable:
            raise Fault(lanes, f"writes to {self.name}, which is read-only")
        if self.owners is None and self.stored is None:
            self.data, self.stored = self.data.copy(), np.zeros(self.stride, bool)

    def mark_stored(self, index: np.ndarray, width: int) -> None:
        if self.stored is not None:
            self.stored.view(f"V{width}")[index] = np.void(b"\1" * width)

    def part_at(self, offset: int) -> "Part":
        """The variable nearest to an offset."""
        parts = self.parts or [Part(self.name, 0, self.size)]
        return min(parts, key=lambda part: max(part.start - offset, offset - part.start - part.size))

    def describe(self, offset: int) -> str:
        part = self.part_at(offset)
        within = offset - part.start
        return f"byte {within} of {part.name}" + (f" ({part.element(within)})" if part.shape else "")


class Access:
    """The lanes in `mask` each touch `count` elements of `dtype`, at their `offsets` into one region.

    Where `reach` is given, only that many of a lane's bytes need be in bounds.
    """

    def __init__(
        self,
        region: Region,
        offsets: np.ndarray,
        mask: np.ndarray,
        dtype: np.dtype,
        count: int,
        reach: np.ndarray | None = None,
    ) -> None:
        self.region = region
        self.mask = mask
        # Idle lanes go to the same local array as the others, which keeps the check of bounds quick.
        idle = value_at(offsets, first(mask)) if region.space == "local" else 0
        self.offsets = offsets if mask.size == 1 else np.where(mask, offsets, idle)
        self.width = dtype.itemsize * count
        self.start, last = extremes(self.offsets)
        self.end = last + self.width
        self._check(self.width if reach is None else reach)
        self._dtype, self._count = dtype, count
        self._within_copy = self.offsets >> self.width.bit_length() - 1

    @property
    def elements(self) -> np.ndarray:
        return self.region.data.view(self._dtype).reshape(-1, self._count)

    @functools.cached_property
    def index(self) -> np.ndarray:
        """Each lane's row of `elements`."""
        if self.region.owners is None:
            return self._within_copy
        return self._within_copy + self.region.owners * (self.region.stride // self.width)

    def load(self) -> np.ndarray:
        """The elements, as [block, thread, element]."""
        if self.region.space == "shared" and len(self._within_copy) == 1:  # every block reads the same places
            copies = self.elements.reshape(len(self.region.data), -1, self.elements.shape[1])
            return copies.take(self._within_copy[0], axis=1)
        return self.elements.take(self.index, axis=0)

    def store(self, values: np.ndarray) -> None:
        self.region.begin_write(self.mask)
        whole = f"V{self.width}"
        if self.region.space == "shared" and len(self._within_copy) == 1 and self.mask.size == 1:  # as in `load`
            copies = self.elements.view(whole).reshape(len(self.region.data), -1)
            places = spread(self._within_copy[0], (max(self._within_copy.shape[1], values.shape[1]),))
            copies[:, places] = np.ascontiguousarray(values).view(whole)[..., 0]
            return
        index, values = self.select(values)
        self.elements.view(whole)[index, 0] = np.ascontiguousarray(values).view(whole)[:, 0]
        self.region.mark_stored(index, self.width)

    def select(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `elements` that active lanes touch, beside those lanes' `values`."""
        shape = np.broadcast_shapes(self.index.shape, values.shape[:2])
        index = spread(self.index, shape).ravel()
        values = spread(values, (*shape, values.shape[2])).reshape(len(index), -1)
        if self.mask.size == 1:
            return index, values
        active = np.flatnonzero(spread(self.mask, shape))
        return index[active], values.take(active, axis=0)

    def _check(self, reach: np.ndarray | int) -> None:
        offsets, region = self.offsets, self.region
        if self.start < 0 or self.end > region.size or (len(region.parts) > 1 and not self._within_a_part()):
            outside = self.mask
            for part in region.parts or [region.part_at(0)]:
                outside = outside & ((offsets < part.start) | (offsets > part.start + part.size - reach))
            if outside.any():
                part = region.part_at(value_at(offsets, first(outside)))
                raise self._fault(outside, f"out of bounds: it has {part.size} bytes{part.advice}")
        if int(np.bitwise_or.reduce(offsets, axis=None)) % self.width:
            raise self._fault(offsets % self.width != 0, f"misaligned: the address must be a multiple of {self.width}")

    def _within_a_part(self) -> bool:
        return any(part.start <= self.start and self.end <= part.start + part.size for part in self.region.parts)

    def _fault(self, lanes: np.ndarray, problem: str) -> Fault:
        offset = value_at(self.offsets, first(lanes))
        return Fault(lanes, f"accesses {self.width} bytes at {self.region.describe(offset)}, which is {problem}")


def locate(
    regions: dict[int, Region], space: str | None, addresses: np.ndarray, mask: np.ndarray
) -> Iterator[tuple[Region, np.ndarray, np.ndarray]]:
    """Each region that the lanes in `mask` point into, with the offsets into it and the lanes concerned."""
    if space in WINDOWS:
        yield regions[WINDOWS[space] >> SLOT_BITS], addresses, mask
        return
    slots = addresses >> SLOT_BITS
    while True:
        lane = first(mask)
        slot = value_at(slots, lane)
        region = regions.get(slot)
        if region is None or (space and region.space in WINDOWS):
            address = value_at(addresses, lane) % 2**64
            cause = "through a null pointer" if slot == 0 else "out of bounds of every array that the kernel was given"
            raise Fault(mask, f"accesses address {address:#x}, {cause}")
        others = mask & (slots != slot)
        if not others.any():
            yield region, addresses - slot_base(slot), mask
            return
        yield region, addresses - slot_base(slot), compact(mask & ~others)
        mask = others


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
