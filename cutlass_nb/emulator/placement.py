"""Gives a kernel's variables and arguments their addresses, and their contents at the start of a launch."""

import re
from collections.abc import Sequence

import numpy as np

from cutlass_nb.emulator.declarations import declared_shape, lacks_initialiser, source_name
from cutlass_nb.emulator.memory import SLOT_BITS, WINDOWS, Part, Pointer, Region, round_up, slot_base
from cutlass_nb.emulator.parser import Variable
from cutlass_nb.emulator.types import literal
from cutlass_nb.errors import LaunchError

LIBRARY_SCRATCH = "the shared memory of cooperative groups"
_FIRST_GLOBAL_SLOT = 4
_SHARED_GAP = 1024
_LOCAL_GAP = 64
_ADDRESS = re.compile(
    r"(?:(?P<mask>0[xX]\w+)\()?(?:generic\()?(?P<name>[A-Za-z_$][\w$]*)\)?(?:\+?(?P<offset>-?\d+))?\)?"
)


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
        self.has_dynamic_shared = any(variable.space == "shared" for variable in dynamic)

        # So do gaps between local arrays.
        self.local_parts: list[Part] = []
        local = [variable for variable in variables if variable.space == "local" and variable.size]
        gap = max([_LOCAL_GAP, *(variable.alignment for variable in local)])
        for position, variable in enumerate(local):
            self.addresses[variable] += position * gap
            self.sizes["local"] = self.addresses[variable] + variable.size
            name = "a local array" if variable.name.startswith("__local_depot") else variable.name
            self.local_parts.append(Part(name, self.addresses[variable], variable.size))

    def static_parts(self, source: str) -> list[Part]:
        parts = []
        for variable in self._shared:
            name = source_name(variable.name)
            shape = declared_shape(name, variable.size, source)
            title = LIBRARY_SCRATCH if name.startswith("%reserved") else f"the shared variable {name}"
            parts.append(Part(title, self.addresses[variable], variable.size, shape))
        return parts

    def check_constants(self, source: str) -> None:
        """Only host code could fill a `__constant__` that has no initialiser."""
        for variable in self.globals:
            name = source_name(variable.name)
            if variable.space == "const" and not variable.initial and lacks_initialiser(name, source):
                raise LaunchError(
                    f"The kernel reads the __constant__ variable {name}, which nothing fills: there is no "
                    "cudaMemcpyToSymbol here. Give it an initialiser, or make it a parameter of the kernel."
                )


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

    def commit(self) -> dict[str, np.ndarray]:
        """Copies the bytes that were stored to into the caller's buffers, and returns a mask of them by buffer."""
        masks = {}
        for slot, buffer in self._buffers.items():
            if (region := self.regions[slot]).stored is not None:
                masks[region.name] = region.stored[: region.size]
                np.copyto(buffer, region.data[0, : region.size], where=masks[region.name])
        return masks

    def _map(self, pointer: Pointer) -> int:
        slot = next((slot for slot, buffer in self._buffers.items() if buffer is pointer.buffer), None)
        if slot is None:
            slot = _FIRST_GLOBAL_SLOT + len(self.regions)
            self._buffers[slot] = pointer.buffer
            self.regions[slot] = Region(pointer.name, "global", pointer.buffer)
        return slot_base(slot) + pointer.offset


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
