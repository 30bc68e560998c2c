"""`Build`: what every source of kernels yields, and what both back ends launch."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from cutlass_nb.hardware.chips import Architecture


@dataclass(frozen=True)
class Parameter:
    """A kernel parameter.

    `name` is for messages, as in "argument 2 (y)". `type_name` is the C++ type of the value, or of what a pointer
    points to; it is None for `void` and for a struct. `size` is in bytes.
    """

    name: str
    type_name: str | None
    size: int
    is_pointer: bool

    def __str__(self) -> str:
        if self.is_pointer:
            return f"{self.type_name}*" if self.type_name else "pointer"
        return self.type_name or f"{self.size}-byte value"


@dataclass(frozen=True)
class Build:
    """One kernel, compiled for one architecture."""

    entry: str  # the kernel's symbol in the PTX and the cubin
    arch: Architecture
    ptx: str
    cubin: bytes | None  # without one, a GPU's driver compiles the PTX
    parameters: tuple[Parameter, ...]
    sources: Mapping[str, str]  # the text of the user's files by path, the main one first, to quote in messages
    log: str  # the compiler's warnings, and ptxas's report of registers, spills and shared memory

    @functools.cached_property
    def static_shared_bytes(self) -> int:
        return self.reported("bytes smem")

    @functools.cached_property
    def registers(self) -> int:
        return self.reported("registers")

    @functools.cached_property
    def entry_ptx(self) -> str:
        """The kernel's own part of the PTX: its parameters, its directives and its body."""
        return re.split(rf"\.entry\s+{re.escape(self.entry)}(?![\w$])", self.ptx)[-1].partition(".entry")[0]

    @functools.cached_property
    def block_limits(self) -> dict[str, tuple[int, ...]]:
        """The (x, y, z) of each launch constraint that the kernel declares, by its PTX directive.

        `maxntid` is the largest block, `reqntid` the only block, and `reqnctapercluster` the cluster.
        """
        limits = re.findall(r"\.(maxntid|reqntid|reqnctapercluster)\s+([\d, ]+)", self.entry_ptx.partition("{")[0])
        return {name: (*map(int, sizes.split(",")), 1, 1)[:3] for name, sizes in limits}

    def reported(self, unit: str) -> int:
        """The number before `unit`, such as "bytes spill stores", in ptxas's report on the kernel; 0 if it has none."""
        report = self.log.partition(f"Compiling entry function '{self.entry}'")[2].partition("Compiling entry")[0]
        return int(match[1]) if (match := re.search(rf"(\d+) {unit}", report)) else 0
