"""The state of the blocks that run side by side: registers, shared and local memory, barriers and checks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.barriers import Barriers
from cutlass_nb.emulator.clocks import Clocks
from cutlass_nb.emulator.lanes import compact
from cutlass_nb.emulator.memory import POISON, SLOT_BITS, WINDOWS, Access, DeviceMemory, Region, locate, round_up
from cutlass_nb.emulator.parser import Location
from cutlass_nb.emulator.profile import Finding, Profiler
from cutlass_nb.emulator.races import Hazard, RaceDetector
from cutlass_nb.errors import LaunchError
from cutlass_nb.hardware import WARP_SIZE

Dim3 = tuple[int, int, int]
Reader = Callable[["Batch"], np.ndarray]
Writer = Callable[["Batch", np.ndarray], None]
Action = Callable[["Batch"], None]


class Footprint(NamedTuple):
    """A plain load or store of `width` bytes at `base + offset`, as far as decoding can tell."""

    op: str
    base: object
    offset: int
    width: int


@dataclass(eq=False)
class Instruction:
    """A decoded statement. Sets of registers are integers, with a bit for each register's number."""

    site: int  # its position in the kernel
    opcode: str
    location: Location
    run: Action = field(init=False)
    guard: Reader | None = None
    gate: Reader | None = None  # tells which of the active lanes may run it now; the others wait
    target: int | None = None  # the site that it jumps to
    reads: int = 0
    writes: int = 0
    cost: int = 1  # time to emulate, in integer additions
    polls: bool = False  # its result may be what another thread is about to write
    orders_memory: bool = False  # no load or store may be moved across it
    footprint: Footprint | None = None
    neighbours: frozenset[int] = frozenset()  # distances to the accesses that ptxas may merge it with


@dataclass
class Launch:
    """What all the batches of a launch have in common."""

    instructions: Sequence[Instruction]
    grid: Dim3
    block: Dim3
    shared_bytes: int
    dynamic_shared_bytes: int
    local_bytes: int
    memory: DeviceMemory
    profiler: Profiler | None

    @property
    def threads(self) -> int:
        """The lanes of a block: its threads, made up to whole warps."""
        return round_up(math.prod(self.block), WARP_SIZE)


class Batch:
    def __init__(self, launch: Launch, blocks: range) -> None:
        self.launch = launch
        self.threads = launch.threads
        self.shape = (len(blocks), self.threads)
        self.block_ids = np.array(blocks)[:, None]
        self.thread_ids = np.arange(self.threads)[None]
        self.registers: dict[int, np.ndarray] = {}
        self.live = compact(self.thread_ids < math.prod(launch.block))

        # The scheduler sets these for each instruction.
        self.instruction = launch.instructions[0]
        self.active = self.live
        self.preserved = 0  # the registers in which idle lanes have values that they still need

        self.clocks = Clocks(self.threads)
        self.barriers = Barriers(self.clocks)
        self.barrier_sites: dict[int, np.ndarray] = {}  # where each lane last came to each barrier
        self._races = RaceDetector(launch.shared_bytes, self.clocks, self._report)
        self._regions = dict(launch.memory.regions)
        for space, size, owners in (
            ("shared", launch.shared_bytes, np.arange(len(blocks))[:, None]),
            ("local", launch.local_bytes, np.arange(math.prod(self.shape)).reshape(self.shape)),
        ):
            contents = np.full(size, POISON, np.uint8)
            self._regions[WINDOWS[space] >> SLOT_BITS] = Region(f"{space} memory", space, contents, owners)

    def set(self, number: int, values: np.ndarray) -> None:
        """Writes a register in the active lanes, and in the others too if they will never look."""
        if self.preserved >> number & 1 and number in self.registers:
            values = np.where(self.active, values, self.registers[number])
        self.registers[number] = values

    def accesses(
        self, space: str | None, addresses: np.ndarray, mask: np.ndarray, dtype: np.dtype, count: int
    ) -> Iterator[Access]:
        for region, offsets, lanes in locate(self._regions, space, addresses, mask):
            yield Access(region, offsets, lanes, dtype, count)

    def load(self, access: Access, op: str = "load", strong: bool = False) -> np.ndarray:
        if access.region.space == "shared":
            self._races.read(access, self.instruction.site, strong)
        self._count(access, op)
        return access.load()

    def store(self, access: Access, values: np.ndarray, op: str = "store", strong: bool = False) -> None:
        if access.region.space == "shared":
            self._races.write(access, self.instruction.site, strong, values)
        self._count(access, op)
        access.store(values)
        self.launch.memory.changes += 1

    def begin_atomic(self, access: Access) -> None:
        access.begin_write()
        if access.region.space == "shared":
            self._races.read(access, self.instruction.site, strong=True)
            self._races.write(access, self.instruction.site, strong=True, values=None)

    def describe(self, lane: tuple[int, int]) -> str:
        block = _coordinates(int(self.block_ids[lane[0], 0]), self.launch.grid)
        return f"thread {_coordinates(lane[1], self.launch.block)} of block {block}"

    def _count(self, access: Access, op: str) -> None:
        if profiler := self.launch.profiler:
            profiler.count(self.instruction.location, access, op, self.instruction.neighbours, self.shape)

    def _report(self, hazard: Hazard) -> None:
        here = self.instruction.location
        deed = f"{self.describe(hazard.lane)} {hazard.verb} byte {hazard.offset} of shared memory"
        if hazard.other_thread is None:
            lines = [here]
            message = f"Uninitialised read at {here}: {deed}, which nothing has written. Write it, then synchronise."
        else:
            there = self.launch.instructions[hazard.other_site].location
            lines = list(dict.fromkeys([there, here]))
            message = (
                f"Shared-memory race at {here}: {deed}, which thread "
                f"{_coordinates(hazard.other_thread, self.launch.block)} {hazard.other_verb} at {there}, and nothing "
                "orders the two. Put a __syncthreads() between them or, within a warp, a __syncwarp()."
            )
        message += "".join(line.quoted() for line in lines)
        if not self.launch.profiler:
            raise LaunchError(message)
        finding = Finding("uninitialised" if hazard.other_thread is None else "race", here.file, here.line, message)
        self.launch.profiler.findings.setdefault((finding.kind, frozenset(lines)), finding)


def _coordinates(index: int, extent: Dim3) -> Dim3:
    x, y, _ = extent
    return index % x, index // x % y, index // (x * y)
