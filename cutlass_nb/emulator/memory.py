"""The address space, and accesses to it, checked for bounds and alignment.

Generic addresses are cut into slots of 1 TiB with one region in the middle of each. So a stray address cannot land in
another array, and it still shows which array it strayed from.
"""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.declarations import declared_shape, source_name
from cutlass_nb.emulator.lanes import compact, extremes, first, spread, value_at
from cutlass_nb.emulator.parser import Variable
from cutlass_nb.emulator.types import literal
from cutlass_nb.errors import LaunchError

SLOT_BITS = 40
WIDEST_ACCESS = 16
POISON = 0xCD  # fills memory that nothing has written


def slot_base(slot: int) -> int:
    return (slot << SLOT_BITS) + (1 << SLOT_BITS - 1)


# Addresses in these spaces count from a window into the generic space. Global and constant addresses are generic.
WINDOWS = {"param": slot_base(1), "shared": slot_base(2), "local": slot_base(3)}
_FIRST_GLOBAL_SLOT = 4
_SHARED_GAP = 1024
_ADDRESS = re.compile(
    r"(?:(?P<mask>0[xX]\w+)\()?(?:generic\()?(?P<name>[A-Za-z_$][\w$]*)\)?(?:\+?(?P<offset>-?\d+))?\)?"
)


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
    """A variable in shared memory. `shape` is as declared, if the source shows it."""

    name: str
    start: int
    size: int
    shape: tuple[int, ...] = ()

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
        self.written = False
        self.owners = owners
        self.stride = round_up(self.size, WIDEST_ACCESS)
        self.data = np.empty((1 if owners is None else owners.size, self.stride), np.uint8)
        self.data[:, : self.size] = contents
        self.parts: Sequence[Part] = ()  # if there are any, an access must lie within one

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
        self.offsets = offsets if mask.size == 1 else np.where(mask, offsets, 0)
        self.width = dtype.itemsize * count
        self.start, last = extremes(self.offsets)
        self.end = last + self.width
        self._check(self.width if reach is None else reach)
        self.elements = region.data.view(dtype).reshape(-1, count)
        self._within_copy = self.offsets >> self.width.bit_length() - 1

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
        self.begin_write()
        whole = f"V{self.width}"
        if self.region.space == "shared" and len(self._within_copy) == 1 and self.mask.size == 1:  # as in `load`
            copies = self.elements.view(whole).reshape(len(self.region.data), -1)
            places = spread(self._within_copy[0], (max(self._within_copy.shape[1], values.shape[1]),))
            copies[:, places] = np.ascontiguousarray(values).view(whole)[..., 0]
            return
        index, values = self.select(values)
        self.elements.view(whole)[index, 0] = np.ascontiguousarray(values).view(whole)[:, 0]

    def select(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `elements` that active lanes touch, beside those lanes' `values`."""
        shape = np.broadcast_shapes(self.index.shape, values.shape[:2])
        index = spread(self.index, shape).ravel()
        values = spread(values, (*shape, values.shape[2])).reshape(len(index), -1)
        if self.mask.size == 1:
            return index, values
        active = np.flatnonzero(spread(self.mask, shape))
        return index[active], values.take(active, axis=0)

    def begin_write(self) -> None:
        if not self.region.writable:
            raise Fault(self.mask, f"writes to {self.region.name}, which is read-only")
        self.region.written = True

    def _check(self, reach: np.ndarray | int) -> None:
        offsets, region = self.offsets, self.region
        if self.start < 0 or self.end > region.size or (len(region.parts) > 1 and not self._within_a_part()):
            outside = self.mask
            for part in region.parts or [region.part_at(0)]:
                outside = outside & ((offsets < part.start) | (offsets > part.start + part.size - reach))
            if outside.any():
                size = region.part_at(value_at(offsets, first(outside))).size
                raise self._fault(outside, f"out of bounds: it has {size} bytes")
        if int(np.bitwise_or.reduce(offsets, axis=None)) % self.width:
            raise self._fault(offsets % self.width != 0, f"misaligned: the address must be a multiple of {self.width}")

    def _within_a_part(self) -> bool:
        return any(part.start <= self.start and self.end <= part.start + part.size for part in self.region.parts)

    def _fault(self, lanes: np.ndarray, problem: str) -> Fault:
        offset = value_at(self.offsets, first(lanes))
        return Fault(lanes, f"accesses {self.width} bytes at {self.region.describe(offset)}, which is {problem}")


class Placement:
    """Where a kernel's variables lie, each in its own space."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.addresses: dict[Variable, int] = {}
        self.sizes = dict.fromkeys(WINDOWS, 0)
        self.parameters = [variable for variable in variables if variable.space == "param"]
        self.globals = [variable for variable in variables if variable.space not in WINDOWS]
        for slot, variable in enumerate(self.globals, _FIRST_GLOBAL_SLOT):
            self.addresses[variable] = slot_base(slot)
        for variable in variables:
            if variable.space in WINDOWS and variable.size:
                self.addresses[variable] = round_up(self.sizes[variable.space], variable.alignment)
                self.sizes[variable.space] = self.addresses[variable] + variable.size

        # Every extern __shared__ array starts at the same place, after the static ones.
        dynamic = [variable for variable in variables if variable not in self.addresses]
        self.dynamic_shared = round_up(self.sizes["shared"], max((each.alignment for each in dynamic), default=1))

        # A gap after each shared array catches overruns into the next, and leaves banks and alignment as they were.
        self._shared = [variable for variable in variables if variable.space == "shared" and variable.size]
        for position, variable in enumerate(self._shared):
            self.addresses[variable] += position * _SHARED_GAP
        self.dynamic_shared += len(self._shared) * _SHARED_GAP
        self.addresses |= dict.fromkeys(dynamic, self.dynamic_shared)

    def static_parts(self, source: str) -> list[Part]:
        parts = []
        for variable in self._shared:
            name = source_name(variable.name)
            shape = declared_shape(name, variable.size, source)
            parts.append(Part(f"the shared variable {name}", self.addresses[variable], variable.size, shape))
        return parts


class DeviceMemory:
    """What all the blocks of a launch see. It works on copies of the caller's buffers until `commit`."""

    def __init__(self, placement: Placement, args: Sequence[bytes | Pointer]) -> None:
        self.regions = {
            slot: _global_variable(v, placement) for slot, v in enumerate(placement.globals, _FIRST_GLOBAL_SLOT)
        }
        self.changes = 0  # grows whenever memory of any space may have changed
        self._buffers: dict[int, np.ndarray] = {}

        if len(args) != len(placement.parameters):
            raise LaunchError(f"The kernel takes {len(placement.parameters)} arguments but was given {len(args)}.")
        parameters = bytearray(placement.sizes["param"])
        for number, (parameter, arg) in enumerate(zip(placement.parameters, args, strict=True), 1):
            value = self._map(arg).to_bytes(8, "little") + arg.trailer if isinstance(arg, Pointer) else arg
            if len(value) != parameter.size:
                raise LaunchError(f"Argument {number} has {len(value)} bytes, but the kernel takes {parameter.size}.")
            start = placement.addresses[parameter]
            parameters[start : start + len(value)] = value
        contents = np.frombuffer(bytes(parameters), np.uint8)
        self.regions[WINDOWS["param"] >> SLOT_BITS] = Region("the kernel's parameters", "param", contents)

    def commit(self) -> None:
        for slot, buffer in self._buffers.items():
            if self.regions[slot].written:
                buffer[:] = self.regions[slot].data[0, : len(buffer)]

    def _map(self, pointer: Pointer) -> int:
        slot = next((slot for slot, buffer in self._buffers.items() if buffer is pointer.buffer), None)
        if slot is None:
            slot = _FIRST_GLOBAL_SLOT + len(self.regions)
            self._buffers[slot] = pointer.buffer
            self.regions[slot] = Region(pointer.name, "global", pointer.buffer)
        return slot_base(slot) + pointer.offset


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


def _initial_value(text: str, placement: Placement) -> str:
    """Works out an initialiser that is an address, `generic(x)+4`, or one byte of an address, `0xFF00(x)`."""
    if not (match := _ADDRESS.fullmatch(text)):
        return text
    address = next(placement.addresses[each] for each in placement.globals if each.name == match["name"])
    mask = int(match["mask"] or "-1", 0)
    return str((address + int(match["offset"] or 0) & mask) // (mask & -mask))


def _global_variable(variable: Variable, placement: Placement) -> Region:
    contents = np.zeros(variable.size, np.uint8)
    values = [literal(_initial_value(text, placement), variable.dtype)[0, 0] for text in variable.initial]
    contents.view(variable.dtype)[: len(values)] = values
    contents.flags.writeable = variable.space == "global"
    return Region(f"the variable {source_name(variable.name)}", variable.space, contents)
