"""A bounded record of one block's pipeline: what fills and reads its shared memory, and its mbarriers' phases."""

from dataclasses import dataclass, replace

import numpy as np

from cutlass_nb.emulator.checks.ordering import Ordering
from cutlass_nb.emulator.machine.batch import Batch, BatchObserver, LaunchState
from cutlass_nb.emulator.machine.lanes import first, spread, value_at
from cutlass_nb.emulator.machine.memory import MemoryAccess
from cutlass_nb.emulator.machine.observer import AsyncAccess, Queue
from cutlass_nb.emulator.profile.trace import Tracer
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.hardware.tensor_maps import VECTOR_BYTES

MOST_EVENTS = 4096
_NOBODY = -1


@dataclass(frozen=True)
class Event:
    """One step of a block's pipeline: a fill or a read of shared memory, or the end of an mbarrier's phase.

    Consecutive steps of the same kind and barrier are joined into one event, at the line of the first.
    """

    kind: str  # "copy in", "store", "phase", "wgmma", "wgmma done", "load" or "copy out"
    barrier: int | None  # the address of the mbarrier whose phase ends, or that announces the data
    phase: int | None  # the one that ends, counted from 0
    warps: tuple[int, ...]  # none if another block of the cluster did it
    file: str
    line: int


def recorded_events(launch: LaunchState) -> list[Event]:
    """Makes the list in which a launch's events are kept, for `launch.state`."""
    return []


class PipelineRecorder(BatchObserver):
    """Records the events of the traced block, if it is in this batch, up to `MOST_EVENTS`."""

    opcodes = ("mbarrier", "cp.async.bulk", "wgmma")

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        traced, stride = batch.block_ids == batch.launch.state(Tracer).block, batch.cluster.stride
        self._events, self._traced = batch.launch.state(recorded_events), bool(traced.any())
        self._row, lane = first(traced)
        self._lanes = slice(lane, lane + batch.launch.block_lanes)
        self._start = lane // batch.launch.block_lanes * stride  # of the block's part of the cluster's shared memory
        self._phases: dict[int, int] = {}
        self._wgmmas: dict[tuple[int, int], int] = {}  # by warp and barrier, when the latest was issued
        # For each 16 bytes: the mbarrier that announced them, and the warp that has stored to them but not yet arrived.
        self._barriers, self._writers = np.full((2, stride // VECTOR_BYTES), _NOBODY)

    def loading(self, access: MemoryAccess) -> None:
        if touched := self._vectors(access):
            vectors, warps = touched
            for barrier in self._announcers(vectors):
                self._add("load", barrier, warps[self._barriers[vectors] == barrier])

    def storing(self, access: MemoryAccess, values: np.ndarray | None) -> None:
        if touched := self._vectors(access):
            vectors, warps = touched
            self._barriers[vectors], self._writers[vectors] = _NOBODY, warps

    def transferring(self, access: AsyncAccess) -> None:
        if not self._covers(access.offsets[0]) or not value_at(access.blocks, (self._row, 0)):
            return
        vectors = (access.offsets - self._start) // VECTOR_BYTES
        warps = self._warps(np.arange(self.batch.threads)[None] == access.thread)
        if access.kind == "wgmma":
            warps, now = warps[0] + np.arange(4), self.batch.observer(Ordering).clocks.now
            for barrier in self._announcers(vectors):
                self._add("wgmma", barrier, warps)
                self._wgmmas |= {(warp, barrier): now for warp in warps.tolist()}
            return
        self._writers[vectors] = _NOBODY
        if access.kind == "copy in" and access.barrier is not None:
            self._barriers[vectors] = access.barrier - self._start
        self._add(access.kind, next(iter(self._announcers(vectors)), None), warps)

    def waited(self, queue: Queue, in_flight: int) -> None:
        waited = self._own(self.batch.observer(Ordering).groups["wgmma"].waited)
        for (warp, barrier), time in list(self._wgmmas.items()):
            if time < waited[warp * WARP_SIZE]:
                self._add("wgmma done", barrier, np.array([warp]))
                del self._wgmmas[warp, barrier]

    def mbarrier_used(self, offset: int, lanes: np.ndarray) -> None:
        if not self._covers(offset):
            return
        barrier, phase = offset - self._start, value_at(self.batch.mbarriers[offset].phase, (self._row, 0))
        warps = self._warps(lanes)
        if self.batch.instruction.has("arrive", "arrive_drop") and (stored := np.isin(self._writers, warps)).any():
            self._add("store", barrier, self._writers[stored])
            self._barriers[stored], self._writers[stored] = barrier, _NOBODY
        if phase > self._phases.get(barrier, 0):
            self._add("phase", barrier, warps, phase - 1)
        self._phases[barrier] = phase

    def _covers(self, offset: int) -> bool:
        """Whether an offset is in the traced block's shared memory, and there is still room for events."""
        inside = 0 <= offset - self._start < self.batch.cluster.stride
        return self._traced and inside and len(self._events) < MOST_EVENTS

    def _own(self, values: np.ndarray) -> np.ndarray:
        """The values of the traced block's lanes."""
        return spread(values, self.batch.shape)[self._row, self._lanes]

    def _warps(self, mask: np.ndarray) -> np.ndarray:
        return np.unique(np.flatnonzero(self._own(mask)) // WARP_SIZE)

    def _vectors(self, access: MemoryAccess) -> tuple[np.ndarray, np.ndarray] | None:
        """For an ordinary access to shared memory, which 16 bytes each of the traced lanes touches, and its warp."""
        ordinary = access.region.space == "shared" and access.op not in ("atomic", "mbarrier")
        if not (ordinary and self.batch.mbarriers and self._covers(self._start)):
            return None
        offsets = self._own(access.offsets) - self._start
        lanes = np.flatnonzero(self._own(access.mask) & (offsets >= 0) & (offsets < self.batch.cluster.stride))
        return offsets[lanes] // VECTOR_BYTES, lanes // WARP_SIZE

    def _announcers(self, vectors: np.ndarray) -> list[int]:
        """The mbarriers that announced the data in some vectors."""
        return sorted(set(self._barriers[vectors].tolist()) - {_NOBODY})

    def _add(self, kind: str, barrier: int | None, warps: np.ndarray, phase: int | None = None) -> None:
        events, actors, at = self._events, set(warps.tolist()), self.batch.instruction.location
        if events and (events[-1].kind, events[-1].barrier, events[-1].phase) == (kind, barrier, phase):
            events[-1] = replace(events[-1], warps=tuple(sorted(actors.union(events[-1].warps))))
        elif len(events) < MOST_EVENTS:
            events.append(Event(kind, barrier, phase, tuple(sorted(actors)), at.file, at.line))
