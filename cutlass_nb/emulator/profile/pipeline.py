"""A bounded record of one block's pipeline: what fills and reads its shared memory, and its mbarriers' phases."""

from dataclasses import dataclass, field, replace

import numpy as np

from cutlass_nb.emulator.checks.ordering import Ordering
from cutlass_nb.emulator.machine.batch import Batch, BatchObserver, LaunchState
from cutlass_nb.emulator.machine.lanes import first, spread, value_at
from cutlass_nb.emulator.machine.memory import MemoryAccess
from cutlass_nb.emulator.machine.observer import AsyncAccess, Channel, Queue
from cutlass_nb.emulator.profile.trace import Tracer
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.hardware.tensor_maps import VECTOR_BYTES

MOST_EVENTS = 4096
_NOBODY = -1


@dataclass(frozen=True)
class Event:
    """One step of a block's pipeline: a fill or a read of shared memory, or the end of an mbarrier's phase.

    Consecutive steps of the same kind, barrier and stage are joined into one event, at the line of the first.
    """

    kind: str  # "copy in", "store", "phase", "wgmma", "wgmma done", "load" or "copy out"
    barrier: int | None  # the address of the mbarrier whose phase ends, or that announces the data
    phase: int | None  # the one that ends, counted from 0
    warps: tuple[int, ...]  # none if another block of the cluster did it
    file: str
    line: int
    stage: int | None = None  # the buffer in shared memory, numbered in the order of their first fillings
    arrays: tuple[str, ...] = ()  # those in global memory that the stage is filled from


@dataclass(eq=False)
class _Stage:
    """A buffer that is filled as a whole, again and again. It need not be contiguous.

    `memory` has a mask of its 16-byte vectors for each array that it is copied from, and for "" those that threads
    store to. A stage of stores alone is `confirmed` once a warp waits for one of its `barriers` and then reads it.
    Until then it may be only an epilogue's scratch space, whose writers went on to release a real stage.
    """

    memory: dict[str, np.ndarray] = field(default_factory=dict)
    barriers: set[int | None] = field(default_factory=set)
    confirmed: bool = False

    def holds(self, array: str, vectors: np.ndarray, barrier: int | None) -> bool:
        """Whether a write from the global `array` refills this stage, rather than reusing its memory for other data.

        `vectors` are the indices of the 16-byte vectors written, and `barrier` is the mbarrier that signals the write.
        """
        same_barrier = bool(array) and barrier is not None and barrier in self.barriers
        return any(mask[vectors].any() for own, mask in self.memory.items() if own == array or (own and same_barrier))


@dataclass(eq=False)
class _Filling:
    """One load of data into a stage: all the writes that one mbarrier phase, or one `cp.async` group, completes.

    `waiters` are the warps that have waited for that phase.
    """

    stage: _Stage
    barrier: int | None
    waiters: set[int] = field(default_factory=set)


class PipelineRecord:
    """A launch's events so far, each with the stage that it concerns."""

    def __init__(self, launch: LaunchState) -> None:
        self.entries: list[tuple[Event, _Filling]] = []

    def events(self) -> tuple[Event, ...]:
        """The finished events, with their stages numbered, and without the stores that fed no pipeline."""
        stages, events = list(dict.fromkeys(each.stage for _, each in self.entries if each.stage.confirmed)), []
        for event, filling in self.entries:
            if filling.stage.confirmed:
                kind = "copy in" if event.kind == "store" and filling.barrier is None else event.kind
                number, arrays = stages.index(filling.stage), tuple(filter(None, sorted(filling.stage.memory)))
                events.append(replace(event, kind=kind, barrier=filling.barrier, stage=number, arrays=arrays))
            elif event.kind != "store":
                events.append(event)
        return tuple(events)


class PipelineRecorder(BatchObserver):
    """Records the events of the traced block, if it is in this batch, up to `MOST_EVENTS`."""

    opcodes = ("mbarrier", "cp.async", "wgmma")

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        traced, stride = batch.block_ids == batch.launch.state(Tracer).block, batch.cluster.stride
        self._entries, self._traced = batch.launch.state(PipelineRecord).entries, bool(traced.any())
        self._row, lane = first(traced)
        self._lanes = slice(lane, lane + batch.launch.block_lanes)
        self._start = lane // batch.launch.block_lanes * stride  # of the block's part of the cluster's shared memory
        self._phases: dict[int, int] = {}
        # For each warp: how many groups of cp.async it has committed, and how many of those it has waited for.
        self._groups, self._complete = np.zeros((2, batch.launch.block_lanes // WARP_SIZE + 1), int)
        self._wgmmas: dict[tuple[int, _Filling], int] = {}  # by warp and filling, when the latest was issued
        self._stages: list[_Stage] = []
        self._fillings: dict[tuple[int | None, int, bool], _Filling] = {}  # by barrier, phase or group, and if by TMA
        self._array = ""  # that the current cp.async has read, unless it only fills with zeros
        # For each 16 bytes: the filling whose data they hold, or else the warp that has written them, and from where.
        self._contents, self._arrays = np.full((2, stride // VECTOR_BYTES), None)
        self._writers = np.full(stride // VECTOR_BYTES, _NOBODY)

    def loading(self, access: MemoryAccess) -> None:
        if access.region.space == "global" and self.batch.instruction.has("async"):
            self._array = access.region.name
        elif touched := self._vectors(access):
            vectors, warps = touched
            for filling in self._read(vectors, warps):
                self._add("load", warps[self._contents[vectors] == filling], filling)

    def storing(self, access: MemoryAccess, values: np.ndarray | None) -> None:
        if touched := self._vectors(access):
            vectors, warps = touched
            self._contents[vectors], self._writers[vectors], self._arrays[vectors] = None, warps, self._array
        self._array = ""

    def transferring(self, access: AsyncAccess) -> None:
        if not self._covers(access.offsets[0]) or not value_at(access.blocks, (self._row, 0)):
            return
        vectors = (access.offsets - self._start) // VECTOR_BYTES
        warps = self._warps(np.arange(self.batch.threads)[None] == access.thread)
        if access.kind == "wgmma":
            warps, now = warps[0] + np.arange(4), self.batch.observer(Ordering).clocks.now
            for filling in self._read(vectors, warps):
                self._add("wgmma", warps, filling)
                self._wgmmas |= {(warp, filling): now for warp in warps.tolist()}
        elif access.kind == "copy in" and access.barrier is not None:
            barrier = access.barrier - self._start
            self._arrays[vectors] = access.array
            self._add("copy in", warps, self._fill(vectors, (barrier, self._phases.get(barrier, 0), True)))
        else:
            self._writers[vectors] = _NOBODY
            self._add(access.kind, warps, [*self._read(vectors, warps), _Filling(_Stage(), None)][0])

    def committed(self, queue: Queue) -> None:
        if queue == "cp.async" and self._covers(self._start):
            warps = self._warps(self.batch.active)
            for group in np.unique(self._groups[warps]).tolist():
                members = warps[self._groups[warps] == group]
                if (copied := np.flatnonzero(np.isin(self._writers, members) & (self._arrays != ""))).size:
                    self._add("store", self._writers[copied], self._fill(copied, (None, group, False)))
            self._groups[warps] += 1

    def waited(self, queue: Queue, in_flight: int) -> None:
        if queue == "cp.async" and self._traced:
            warps = self._warps(self.batch.active)
            self._complete[warps] = self._groups[warps] - in_flight
        for (warp, filling), time in list(self._wgmmas.items()):
            if time < self._own(self.batch.observer(Ordering).groups["wgmma"].waited)[warp * WARP_SIZE]:
                self._add("wgmma done", np.array([warp]), filling)
                del self._wgmmas[warp, filling]

    def passed(self, channel: Channel, lanes: np.ndarray) -> None:
        barrier = channel.number - self._start
        if channel.kind == "mbarrier" and barrier in self._phases:
            phase = value_at(self.batch.mbarriers[channel.number].phase, (self._row, 0)) - 1
            stored, by_tma = (self._fillings.get((barrier, phase, each)) for each in (False, True))
            if stored and not by_tma:  # or else the warp waits for TMA, and the stores have nothing to do with it
                stored.waiters.update(self._warps(lanes).tolist())

    def mbarrier_used(self, offset: int, lanes: np.ndarray) -> None:
        if not self._covers(offset):
            return
        barrier, phase = offset - self._start, value_at(self.batch.mbarriers[offset].phase, (self._row, 0))
        warps, before = self._warps(lanes), self._phases.get(barrier, 0)
        arrives = self.batch.instruction.has("arrive", "arrive_drop")
        if arrives and (stored := np.flatnonzero(np.isin(self._writers, warps))).size:
            self._add("store", self._writers[stored], self._fill(stored, (barrier, before, False)))
        elif arrives and warps.size:  # perhaps to announce the group that the warp has just waited for
            group = self._fillings.get((None, self._complete[warps[0]] - 1, False))
            if group and group.barrier is None:
                group.barrier, self._fillings[barrier, before, False] = barrier, group
        if phase > before:
            filling = self._fillings.get((barrier, before, True)) or self._fillings.get((barrier, before, False))
            self._add("phase", warps, filling or _Filling(_Stage(), barrier), phase - 1)
        self._phases[barrier] = phase

    def _fill(self, vectors: np.ndarray, key: tuple[int | None, int, bool]) -> _Filling:
        """Records writes to shared memory as part of one load of a stage, and returns that load's `_Filling`.

        `vectors` are the indices of the 16-byte vectors written. `key` identifies the load: (mbarrier address or None,
        number of the phase or `cp.async` group, whether TMA writes it). A new load belongs to the stage whose memory it
        refills, or else to a new stage.
        """
        barrier, arrays = key[0], self._arrays[vectors]
        parts = {array: vectors[arrays == array] for array in set(arrays)}
        copied = {array: part for array, part in parts.items() if array} or parts
        if key not in self._fillings:
            same = (each for each in self._stages if any(each.holds(*part, barrier) for part in copied.items()))
            if not (stage := next(same, None)):
                self._stages.append(stage := _Stage())
            self._fillings[key] = _Filling(stage, barrier)
        filling = self._fillings[key]
        for array, part in copied.items():
            filling.stage.memory.setdefault(array, np.zeros(len(self._writers), bool))[part] = True
            filling.stage.confirmed |= bool(array)
        filling.stage.barriers.add(barrier)
        self._contents[vectors], self._writers[vectors] = filling, _NOBODY
        return filling

    def _read(self, vectors: np.ndarray, warps: np.ndarray) -> list[_Filling]:
        """Returns the `_Filling`s whose data `warps` read from these 16-byte vectors of shared memory.

        A read by a warp that waited for the data confirms that the buffer is a pipeline stage. Buffers that are still
        unconfirmed are left out.
        """
        fillings = list(filter(None, dict.fromkeys(self._contents[vectors])))
        for filling in fillings:
            filling.stage.confirmed |= not filling.waiters.isdisjoint(warps.tolist())
        return [filling for filling in fillings if filling.stage.confirmed]

    def _covers(self, offset: int) -> bool:
        """Whether an offset is in the traced block's shared memory, and there is still room for events."""
        inside = 0 <= offset - self._start < self.batch.cluster.stride
        return self._traced and inside and len(self._entries) < MOST_EVENTS

    def _own(self, values: np.ndarray) -> np.ndarray:
        """The values of the traced block's lanes."""
        return spread(values, self.batch.shape)[self._row, self._lanes]

    def _warps(self, mask: np.ndarray) -> np.ndarray:
        return np.unique(np.flatnonzero(self._own(mask)) // WARP_SIZE)

    def _vectors(self, access: MemoryAccess) -> tuple[np.ndarray, np.ndarray] | None:
        """For an ordinary access to shared memory, which 16 bytes each of the traced lanes touches, and its warp."""
        ordinary = access.region.space == "shared" and access.op not in ("atomic", "mbarrier")
        if not (ordinary and (self.batch.mbarriers or self._array or self._stages) and self._covers(self._start)):
            return None
        offsets = self._own(access.offsets) - self._start
        lanes = np.flatnonzero(self._own(access.mask) & (offsets >= 0) & (offsets < self.batch.cluster.stride))
        return offsets[lanes] // VECTOR_BYTES, lanes // WARP_SIZE

    def _add(self, kind: str, warps: np.ndarray, filling: _Filling, phase: int | None = None) -> None:
        entries, actors, at = self._entries, set(warps.tolist()), self.batch.instruction.location
        last, earlier = entries[-1] if entries else (None, filling)
        alike = earlier.stage is filling.stage or not (earlier.stage.memory or filling.stage.memory)
        if last and alike and (last.kind, last.barrier, last.phase) == (kind, filling.barrier, phase):
            entries[-1] = replace(last, warps=tuple(sorted(actors.union(last.warps)))), earlier
        elif len(entries) < MOST_EVENTS:
            entries.append((Event(kind, filling.barrier, phase, tuple(sorted(actors)), at.file, at.line), filling))
