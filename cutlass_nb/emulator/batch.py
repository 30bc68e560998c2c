"""The state of the blocks that run side by side: registers, shared and local memory, barriers and checks."""

import functools
import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cutlass_nb.emulator.barriers import Barriers
from cutlass_nb.emulator.clocks import Clocks
from cutlass_nb.emulator.clusters import Cluster
from cutlass_nb.emulator.copies import AgentGroups, CommitGroups
from cutlass_nb.emulator.handovers import Handovers
from cutlass_nb.emulator.hazards import report
from cutlass_nb.emulator.lanes import compact
from cutlass_nb.emulator.mbarriers import Mbarrier
from cutlass_nb.emulator.memory import POISON, SLOT_BITS, WINDOWS, Access, Part, Region, locate, round_up
from cutlass_nb.emulator.parser import Location, Statement
from cutlass_nb.emulator.placement import DeviceMemory
from cutlass_nb.emulator.products import Product
from cutlass_nb.emulator.profile import Finding, Profiler
from cutlass_nb.emulator.races import RaceDetector
from cutlass_nb.emulator.taint import Taint
from cutlass_nb.emulator.updates import check_update
from cutlass_nb.hardware import WARP_SIZE

Dim3 = tuple[int, int, int]
Reader = Callable[["Batch"], np.ndarray]
Writer = Callable[["Batch", np.ndarray], None]
Action = Callable[["Batch"], None]


@dataclass(eq=False)
class Instruction:
    """A decoded statement. Sets of registers are integers, with a bit for each register's number."""

    site: int  # its position in the kernel
    opcode: str
    location: Location
    run: Action = field(init=False)
    statement: Statement = field(init=False)
    guard: Reader | None = None
    gate: Reader | None = None  # tells which of the active lanes may run it now; the others wait
    target: int | None = None  # the site that it jumps to
    product: Product | None = None  # what an `mma` computes, if it can be joined with its neighbours
    reads: int = 0
    writes: int = 0
    cost: int = 1  # time to emulate, in integer additions
    polls: bool = False  # its result may be what another thread is about to write
    orders_memory: bool = False  # no load or store may be moved across it
    asynchronous: bool = False  # it starts, or waits for, accesses that outlast an instruction
    bulk: bool = False  # the same, for those of TMA and wgmma
    between_blocks: bool = False  # it may order memory between blocks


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
    printed: int = field(default=0, init=False)  # characters
    printed_hash: int = field(default=0, init=False)
    clock: int = field(default=0, init=False)
    unwritten_reads: dict[tuple[str, frozenset[Location]], Finding] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)  # by file name
    shared_parts: Sequence[Part] = ()
    local_parts: Sequence[Part] = ()
    unchecked_updates: set[int] = field(default_factory=set)  # sites of `x[i] += y`; for speed, each is checked once
    trial_filling: bytes = b""  # in a repeat that reports nothing, what shared memory starts with
    cluster: Dim3 = (1, 1, 1)

    @functools.cached_property
    def has_copies(self) -> bool:
        return any(instruction.asynchronous for instruction in self.instructions)

    @functools.cached_property
    def has_bulk(self) -> bool:
        return any(instruction.bulk for instruction in self.instructions)

    @functools.cached_property
    def maps_addresses(self) -> bool:
        return any(instruction.opcode.startswith("mapa") for instruction in self.instructions)

    @functools.cached_property
    def handovers(self) -> Handovers | None:
        possible = self.clusters > 1 and any(instruction.between_blocks for instruction in self.instructions)
        return Handovers(self.clusters, self.threads) if possible else None

    def describe(self, cluster: int | None, lane: int) -> str:
        rank, thread = divmod(lane, self.block_lanes)
        where = "" if cluster is None else f" of block {_coordinates(int(self.block_id(cluster, rank)), self.grid)}"
        return f"thread {_coordinates(thread, self.block)}{where}"

    def block_id(self, cluster: Any, rank: Any) -> Any:
        """A block's number in the grid, given its cluster's number and its own in that. They may be arrays."""
        corner, within = _coordinates(cluster, self.cluster_grid), _coordinates(rank, self.cluster)
        x, y, z = (first * size + step for first, size, step in zip(corner, self.cluster, within, strict=True))
        return x + self.grid[0] * (y + self.grid[1] * z)

    @property
    def cluster_size(self) -> int:
        return math.prod(self.cluster)

    @property
    def cluster_grid(self) -> Dim3:
        x, y, z = (size // each for size, each in zip(self.grid, self.cluster, strict=True))
        return x, y, z

    @property
    def clusters(self) -> int:
        return math.prod(self.cluster_grid)

    @property
    def block_lanes(self) -> int:
        """A block's threads, made up to whole warps."""
        return round_up(math.prod(self.block), WARP_SIZE)

    @property
    def threads(self) -> int:
        """The lanes in a row of a batch: those of a block, or of all the blocks of a cluster."""
        return self.block_lanes * self.cluster_size


class Batch:
    def __init__(self, launch: Launch, blocks: range) -> None:
        self.launch = launch
        self.threads = launch.threads
        self.shape = (len(blocks), self.threads)
        self.clocks = Clocks(self.threads, launch.has_copies, launch.has_bulk)
        # Blocks lie a gap apart, and so that banks and swizzles are the same in each.
        size, stride = launch.cluster_size, round_up(launch.shared_bytes, 1024) + 1024
        self.cluster = Cluster(self.clocks, size, stride)
        self.cluster_ids = np.array(blocks)[:, None]
        self.block_ids = launch.block_id(self.cluster_ids, self.cluster.ranks)
        self.thread_ids = np.arange(self.threads)[None] % launch.block_lanes
        self.registers: dict[int, np.ndarray] = {}
        self.matrices: dict[tuple[object, ...], tuple[np.ndarray, list[np.ndarray]]] = {}  # unpacked for `mma`
        self.live = compact(self.thread_ids < math.prod(launch.block))

        # The scheduler sets these for each instruction.
        self.instruction = launch.instructions[0]
        self.active = self.live
        self.preserved = 0  # the registers in which idle lanes have values that they still need

        self.barriers = Barriers(self.clocks, self.cluster)
        self.barrier_sites: dict[int, np.ndarray] = {}  # where each lane last came to each barrier
        self.departures: dict[tuple[int, int], np.ndarray] = {}  # lanes, by a branch and the barriers that it cut off
        self.copies = CommitGroups(self.clocks)
        lanes = np.arange(self.threads)
        self.stores = AgentGroups(self.clocks, self.clocks.store_agents + lanes)
        self.products = AgentGroups(self.clocks, self.clocks.wgmma_agent(lanes - self.thread_ids[0] % (4 * WARP_SIZE)))
        self.mbarriers: dict[int, Mbarrier] = {}  # by address
        shared_bytes = (size - 1) * stride + launch.shared_bytes
        self.races = RaceDetector(shared_bytes, self.clocks, functools.partial(report, weakref.proxy(self)))
        self._regions = dict(launch.memory.regions)
        for space, length, owners in (
            ("shared", shared_bytes, np.arange(len(blocks))[:, None]),
            ("local", launch.local_bytes, np.arange(math.prod(self.shape)).reshape(self.shape)),
        ):
            contents = np.full(length, POISON, np.uint8)
            self._regions[WINDOWS[space] >> SLOT_BITS] = Region(f"{space} memory", space, contents, owners)
        self._regions[WINDOWS["local"] >> SLOT_BITS].parts = launch.local_parts
        self.shared = self._regions[WINDOWS["shared"] >> SLOT_BITS]
        self.shared.parts = [
            part._replace(name=part.name + f" of rank {rank}" * (size > 1), start=rank * stride + part.start)
            for rank in range(size)
            for part in launch.shared_parts
        ]
        self._maps_addresses = size > 1 or launch.maps_addresses
        self.taint = Taint() if launch.trial_filling else None
        if launch.trial_filling:
            self.shared.data[:] = np.resize(np.frombuffer(launch.trial_filling, np.uint8), self.shared.stride)

    def set(self, number: int, values: np.ndarray) -> None:
        """Writes a register in the active lanes, and in the others too if they will never look."""
        if self.preserved >> number & 1 and number in self.registers:
            values = np.where(self.active, values, self.registers[number])
        self.registers[number] = values

    def accesses(
        self,
        space: str | None,
        addresses: np.ndarray,
        mask: np.ndarray,
        dtype: np.dtype,
        count: int,
        reach: np.ndarray | None = None,
    ) -> Iterator[Access]:
        for region, offsets, lanes in locate(self._regions, space, addresses, mask):
            if self._maps_addresses and region is self.shared:
                offsets = self.cluster.resolve(offsets, lanes, self.live, self.instruction.site)
            yield Access(region, offsets, lanes, dtype, count, reach)

    def load(self, access: Access, op: str = "load", strong: bool = False) -> np.ndarray:
        if access.region.space == "shared":
            self.races.read(access, self.instruction.site, strong)
            if self.taint and (unwritten := self.races.unwritten(access)).any():
                self.taint.loaded = unwritten
        elif self.launch.handovers:
            self._check_handover(access, strong, None)
        self._count(access, op)
        return access.load()

    def store(self, access: Access, values: np.ndarray, op: str = "store", strong: bool = False) -> None:
        if access.region.space == "shared":
            self.races.write(access, self.instruction.site, strong, values, self.instruction.asynchronous)
        elif self.launch.handovers and not strong:
            self._check_handover(access, strong, values)
        if self.instruction.site in self.launch.unchecked_updates:
            self.launch.unchecked_updates.remove(self.instruction.site)
            check_update(self, access, values)
        self._count(access, op, values)
        access.store(values)
        self.launch.memory.changes += 1

    def begin_atomic(self, access: Access) -> None:
        access.region.begin_write(access.mask)
        if access.region.space == "shared":
            self.races.read(access, self.instruction.site, strong=True)
            self.races.write(access, self.instruction.site, strong=True, values=None)
        elif self.launch.handovers:
            self._check_handover(access, True, None)

    def fence(self) -> None:
        """The active lanes release what they know, and acquire what others have released."""
        released = self.clocks.fence(self.active)
        if handovers := self.launch.handovers:
            handovers.release(self, released)

    def describe(self, lane: tuple[int, int]) -> str:
        return self.launch.describe(int(self.cluster_ids[lane[0], 0]), lane[1])

    def _check_handover(self, access: Access, strong: bool, values: np.ndarray | None) -> None:
        if access.region.space != "global" or not (handovers := self.launch.handovers):
            return
        if strong or self.instruction.polls:
            handovers.acquire(self)
        elif hazard := handovers.check(self, access, values):
            report(self, hazard)

    def _count(self, access: Access, op: str, stored: np.ndarray | None = None) -> None:
        if profiler := self.launch.profiler:
            profiler.count(self, access, op, stored)


def _coordinates(index: int, extent: Dim3) -> Dim3:
    x, y, _ = extent
    return index % x, index // x % y, index // (x * y)
