"""Lays out a kernel's variables and arguments in the emulated address space."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cutlass_nb.emulator.machine.declarations import declared_shape, lacks_initialiser, source_name
from cutlass_nb.emulator.machine.lanes import first, split_by_value, value_at
from cutlass_nb.emulator.machine.memory import SLOT_BITS, SLOTS, WINDOWS, Allocation, Fault, Region, slot_base
from cutlass_nb.emulator.machine.setup import DeviceSetup
from cutlass_nb.errors import LaunchError
from cutlass_nb.layout.base import round_up
from cutlass_nb.ptx.operands import Address, Variable
from cutlass_nb.ptx.types import Number, constant

LIBRARY_SCRATCH = "the shared memory of cooperative groups"
_FIRST_GLOBAL_SLOT = 4
_SHARED_GAP = 1024
_LOCAL_GAP = 64


@dataclass(frozen=True, eq=False)
class Pointer:
    """A kernel argument that points `offset` bytes into `buffer`. Messages call that memory `name`.

    The buffer is a 1-D uint8 array, and pointers into the same array object alias. It may also be a tuple of bytes and
    pointers, which stands for read-only memory that holds them end to end, such as a tensor map.
    """

    buffer: "np.ndarray | tuple[Argument, ...]"
    offset: int
    name: str


Argument = bytes | Pointer | tuple["Argument", ...]  # a tuple is a struct: its pieces, end to end


class Placement:
    """The address of each of a kernel's variables within its own state space, and the total size of each space.

    `sources` is the kernel's source text by file, from which messages get the names and shapes of arrays. When a whole
    program is run, its `device` holds the global and constant variables; otherwise each launch has them afresh.
    """

    def __init__(self, variables: Sequence[Variable], sources: Mapping[str, str], device: DeviceSetup | None) -> None:
        source, self.device = "\n".join(sources.values()), device
        self.addresses: dict[Variable, int] = {}
        self.sizes = dict.fromkeys(WINDOWS, 0)
        self.parameters = [variable for variable in variables if variable.space == "param"]
        self.globals = [variable for variable in variables if variable.space not in WINDOWS]
        if device:
            self.addresses, self.globals = {each: device.address_of(each) for each in self.globals}, []
        for slot, variable in enumerate(self.globals, _FIRST_GLOBAL_SLOT):
            self.addresses[variable] = slot_base(slot)
        for variable in variables:
            if variable.space in WINDOWS and variable.size:
                self.addresses[variable] = round_up(self.sizes[variable.space], variable.alignment)
                self.sizes[variable.space] = self.addresses[variable] + variable.size

        # Every extern __shared__ array starts at the same place, after the static ones.
        dynamic = [variable for variable in variables if variable not in self.addresses]
        self._dynamic_start = round_up(self.sizes["shared"], max((each.alignment for each in dynamic), default=1))

        # A gap after each shared array catches overruns into the next, and leaves banks and alignment as they were.
        shared = [variable for variable in variables if variable.space == "shared" and variable.size]
        self._static_shared = []
        for position, variable in enumerate(shared):
            self.addresses[variable] += position * _SHARED_GAP
            name = source_name(variable.name)
            title = LIBRARY_SCRATCH if name.startswith("%reserved") else f"the shared variable {name}"
            shape = declared_shape(name, variable.size, source)
            self._static_shared.append(Allocation(title, self.addresses[variable], variable.size, shape))
        self._dynamic_start += len(shared) * _SHARED_GAP
        self.addresses |= dict.fromkeys(dynamic, int(self._dynamic_start))
        self._has_dynamic_shared = any(variable.space == "shared" for variable in dynamic)

        # So do gaps between local arrays.
        self.local_variables = []
        local = [variable for variable in variables if variable.space == "local" and variable.size]
        gap = max([_LOCAL_GAP, *(variable.alignment for variable in local)])
        for position, variable in enumerate(local):
            self.addresses[variable] += position * gap
            self.sizes["local"] = self.addresses[variable] + variable.size
            name = "a local array" if variable.name.startswith("__local_depot") else variable.name
            self.local_variables.append(Allocation(name, self.addresses[variable], variable.size))

        for name in (source_name(each.name) for each in self.globals if each.space == "const" and not each.initial):
            if lacks_initialiser(name, source):
                raise LaunchError(
                    f"The kernel reads the __constant__ variable {name}, which nothing fills: there is no "
                    "cudaMemcpyToSymbol here. Give it an initialiser, or make it a parameter of the kernel."
                )

    def shared_variables(self, dynamic_bytes: int) -> list[Allocation]:
        """Everything in a block's shared memory, for a launch that asks for `dynamic_bytes` of dynamic memory."""
        advice = ". Its size is the launch's shared_mem, which counts bytes"
        dynamic = Allocation("dynamic shared memory", self._dynamic_start, dynamic_bytes, advice=advice)
        return self._static_shared + [dynamic] * bool(dynamic_bytes or self._has_dynamic_shared)


def initial_contents(variable: Variable, address_of: Callable[[str], int]) -> np.ndarray:
    """The bytes that a `__device__` or `__constant__` variable starts with, from its initialiser or else zeros.

    `address_of` gives the address of another variable, by name, for an initialiser that points to one.
    """

    def value(initial: Number | Address) -> Number:
        if not isinstance(initial, Address):
            return initial
        return (address_of(str(initial.base)) + initial.offset & initial.mask) // (initial.mask & -initial.mask)

    contents = np.zeros(variable.size, np.uint8)
    values = [constant(value(each), variable.dtype)[0, 0] for each in variable.initial]
    contents.view(variable.dtype)[: len(values)] = values
    contents.flags.writeable = variable.space == "global"
    return contents


class DeviceMemory:
    """The memory that all the blocks of a launch see: its arrays, global and constant variables, and parameters.

    `regions` has them by slot, the index of a 1 TiB piece of the address space. The caller's arrays do not change until
    `commit`, so a launch that fails leaves them as they were.
    """

    def __init__(self, placement: Placement, args: Sequence[Argument]) -> None:
        by_name = {each.name: placement.addresses[each] for each in placement.globals}
        self._heap = placement.device.memory if placement.device else None
        self.regions: dict[int, Region] = {}
        for slot, each in enumerate(placement.globals, _FIRST_GLOBAL_SLOT):
            contents = initial_contents(each, by_name.__getitem__)
            self.regions[slot] = Region(f"the variable {source_name(each.name)}", each.space, contents)
        self.changes = 0  # grows whenever memory of any space may have changed
        self._slots: dict[int, int] = {}  # by the id of a pointer's buffer

        if len(args) != len(placement.parameters):
            raise LaunchError(f"The kernel takes {len(placement.parameters)} arguments but was given {len(args)}.")
        parameters = bytearray(placement.sizes["param"])
        for number, (parameter, value) in enumerate(zip(placement.parameters, map(self._bytes, args), strict=True), 1):
            if len(value) != parameter.size:
                raise LaunchError(f"Argument {number} has {len(value)} bytes, but the kernel takes {parameter.size}.")
            start = placement.addresses[parameter]
            parameters[start : start + len(value)] = value
        contents = np.frombuffer(bytes(parameters), np.uint8)
        self.regions[SLOTS["param"]] = Region("the kernel's parameters", "param", contents)

    def parameter(self, offset: int, dtype: np.dtype, count: int) -> np.ndarray:
        """Reads `count` elements at a byte `offset` in the kernel's parameters, with shape [1, 1, count]."""
        return np.frombuffer(self.regions[SLOTS["param"]].data, dtype, count, offset)[None, None]

    def slots(self, addresses: np.ndarray) -> np.ndarray:
        """For each generic address, the slot (key of `regions`) of the array or variable that it is in or near."""
        return self._heap.slots(addresses) if self._heap else addresses >> SLOT_BITS

    def find(self, slot: int) -> tuple[Region | None, int]:
        """The region of memory in a slot of the address space, or None, and the generic address of its first byte."""
        if self._heap and slot > _FIRST_GLOBAL_SLOT:
            if slot not in self.regions and (region := self._heap.region(slot)):
                self.regions[slot] = region
            return (self.regions[slot], self._heap.base(slot)) if slot in self.regions else (None, 0)
        return self.regions.get(slot), slot_base(slot)

    def locate(
        self, own: Mapping[int, Region], space: str | None, addresses: np.ndarray, mask: np.ndarray
    ) -> Iterator[tuple[Region, np.ndarray, np.ndarray]]:
        """Yields each region that the lanes in `mask` point into, the offsets into it, and a mask of those lanes.

        `addresses` are in the state `space`, or generic if it is None. `own` has a batch's shared and local memory, by
        slot. Raises `Fault` for an address that is in no region.
        """
        if space in WINDOWS:
            yield own.get(SLOTS[space]) or self.regions[SLOTS[space]], addresses, mask
            return
        for slot, lanes in split_by_value(self.slots(addresses), mask):
            region, base = (own[slot], slot_base(slot)) if slot in own else self.find(slot)
            if region is None or (space and region.space in WINDOWS):
                address = value_at(addresses, first(lanes)) % 2**64
                cause = "out of bounds of every array that the kernel was given"
                if region:
                    cause = f"which is in {region.name}, with an instruction for {space} memory"
                elif slot == 0 and not (self._heap and address >= 1 << 20):
                    cause = "through a null pointer"
                    cause += ", or a shared or 32-bit address used as a pointer" * bool(address)
                elif self._heap:
                    cause = self._heap.stray(address)
                raise Fault(lanes, f"accesses address {address:#x}, {cause}", "address")
            yield region, addresses - base, lanes

    def commit(self) -> None:
        """Copies the bytes that were stored to, and no others, into the caller's arrays."""
        for region in self.regions.values():
            region.commit()

    def _bytes(self, argument: Argument) -> bytes:
        """The bytes of an argument in the kernel's parameters. A `Pointer` becomes an 8-byte address.

        A buffer is added to `regions`, and so gets its address, the first time that a pointer to it is seen.
        """
        if not isinstance(argument, Pointer):
            return b"".join(map(self._bytes, argument)) if isinstance(argument, tuple) else argument
        if id(buffer := argument.buffer) not in self._slots:
            contents = np.frombuffer(self._bytes(buffer), np.uint8) if isinstance(buffer, tuple) else buffer
            slot = self._slots[id(buffer)] = _FIRST_GLOBAL_SLOT + len(self.regions)
            self.regions[slot] = Region(argument.name, "global", contents)
        return (slot_base(self._slots[id(buffer)]) + argument.offset).to_bytes(8, "little")
