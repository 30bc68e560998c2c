"""A bounded record of one block's pipeline: what fills and reads its shared memory, and its mbarriers' phases."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cutlass_nb.emulator.lanes import first, spread, value_at
from cutlass_nb.emulator.memory import Access
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.hardware.tensor_maps import VECTOR_BYTES

if TYPE_CHECKING:
    from cutlass_nb.emulator.batch import Batch
    from cutlass_nb.emulator.requests import Request

MOST_EVENTS = 4096
_NOBODY = -1


@dataclass(frozen=True)
class Event:
    """Neighbours of the same kind and barrier are one event, at the line of the first. Each phase is its own."""

    kind: str  # "copy in", "store", "phase", "wgmma", "wgmma done", "load" or "copy out"
    barrier: int | None  # the address of the mbarrier whose phase ends, or that announces the data
    phase: int | None  # the one that ends, counted from 0
    warps: tuple[int, ...]  # none if another block of the cluster did it
    file: str
    line: int


class _Place(NamedTuple):
    """Where a block is in its batch."""

    row: int
    lanes: slice
    memory: range


class Recorder:
    def __init__(self, block: int) -> None:
        self.events: list[Event] = []
        self._block = block
        self._places: WeakKeyDictionary[Batch, _Place | None] = WeakKeyDictionary()
        self._phases: dict[int, int] = {}
        self._products: dict[tuple[int, int], int] = {}  # by warp and barrier, when the latest wgmma was issued
        # For each vector: the mbarrier that announced it, and the warp that has stored to it but not yet arrived.
        self._barriers = self._writers = np.empty(0, int)

    def access(self, batch: "Batch", access: Access, op: str) -> None:
        """An ordinary load or store in shared memory."""
        if not batch.mbarriers or not (place := self._place(batch)):
            return
        offsets, mask = (spread(each, batch.shape)[place.row, place.lanes] for each in (access.offsets, access.mask))
        lanes = np.flatnonzero(mask & (offsets >= place.memory.start) & (offsets < place.memory.stop))
        vectors, warps = (offsets[lanes] - place.memory.start) // VECTOR_BYTES, lanes // WARP_SIZE
        if op.startswith("st"):
            self._barriers[vectors], self._writers[vectors] = _NOBODY, warps
        else:
            for barrier in self._announcers(vectors):
                self._add(batch, "load", barrier, warps[self._barriers[vectors] == barrier])

    def bulk(self, request: "Request", kind: str, offsets: np.ndarray, barrier: int | None = None) -> None:
        """An access by TMA or wgmma. A "copy in" has a `barrier`."""
        batch, place = request.batch, self._place(request.batch)
        if not place or place.row not in request.rows or int(offsets[0]) not in place.memory:
            return
        vectors, warps = (offsets - place.memory.start) // VECTOR_BYTES, _warps(batch, place, request.lanes)
        if kind == "wgmma":
            warps = warps[0] + np.arange(4)
            for each in self._announcers(vectors):
                self._add(batch, kind, each, warps)
                self._products |= {(warp, each): batch.clocks.now for warp in warps.tolist()}
            return
        self._writers[vectors] = _NOBODY
        if barrier is not None:
            self._barriers[vectors] = barrier - place.memory.start
        self._add(batch, kind, next(iter(self._announcers(vectors)), None), warps)

    def products_waited(self, batch: "Batch") -> None:
        """Called after a `wgmma.wait_group`."""
        if place := self._place(batch):
            waited = spread(batch.products.waited, batch.shape)[place.row, place.lanes]
            for (warp, barrier), time in list(self._products.items()):
                if time < waited[warp * WARP_SIZE]:
                    self._add(batch, "wgmma done", barrier, np.array([warp]))
                    del self._products[warp, barrier]

    def mbarrier(self, batch: "Batch", offset: int, lanes: np.ndarray) -> None:
        """Called after `lanes` have done anything to the mbarrier at `offset`."""
        if not (place := self._place(batch)) or offset not in place.memory:
            return
        barrier, phase = offset - place.memory.start, value_at(batch.mbarriers[offset].phase, (place.row, 0))
        warps = _warps(batch, place, lanes)
        if "arrive" in batch.instruction.opcode and (stored := np.isin(self._writers, warps)).any():
            self._add(batch, "store", barrier, self._writers[stored])
            self._barriers[stored], self._writers[stored] = barrier, _NOBODY
        if phase > self._phases.get(barrier, 0):
            self._add(batch, "phase", barrier, warps, phase - 1)
        self._phases[barrier] = phase

    def _announcers(self, vectors: np.ndarray) -> list[int]:
        return sorted(set(self._barriers[vectors].tolist()) - {_NOBODY})

    def _add(self, batch: "Batch", kind: str, barrier: int | None, warps: np.ndarray, phase: int | None = None) -> None:
        actors, last, at = set(warps.tolist()), self.events[-1] if self.events else None, batch.instruction.location
        if last and (last.kind, last.barrier, last.phase) == (kind, barrier, phase):
            self.events[-1] = replace(last, warps=tuple(sorted(actors.union(last.warps))))
        elif len(self.events) < MOST_EVENTS:
            self.events.append(Event(kind, barrier, phase, tuple(sorted(actors)), at.file, at.line))

    def _place(self, batch: "Batch") -> _Place | None:
        """None if the block is in another batch, or the record is full."""
        if batch not in self._places:
            self._places[batch] = None
            if (traced := batch.block_ids == self._block).any():
                (row, lane), lanes, stride = first(traced), batch.launch.block_lanes, batch.cluster.stride
                start = lane // lanes * stride
                self._places[batch] = _Place(row, slice(lane, lane + lanes), range(start, start + stride))
                self._barriers, self._writers = np.full((2, stride // VECTOR_BYTES), _NOBODY)
        return self._places[batch] if len(self.events) < MOST_EVENTS else None


def _warps(batch: "Batch", place: _Place, mask: np.ndarray) -> np.ndarray:
    return np.unique(np.flatnonzero(spread(mask, batch.shape)[place.row, place.lanes]) // WARP_SIZE)
