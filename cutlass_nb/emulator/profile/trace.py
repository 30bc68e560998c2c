"""The trace: a bounded record of the requests that warps made to shared and global memory, address by address."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from cutlass_nb.emulator.machine.batch import Batch, LaunchState
from cutlass_nb.emulator.machine.lanes import by_warp, first
from cutlass_nb.emulator.machine.memory import MemoryAccess
from cutlass_nb.errors import Error
from cutlass_nb.hardware import IDLE, WARP_SIZE

PER_INSTRUCTION = 1024  # requests that are kept
IN_ALL = 50_000


@dataclass(frozen=True, eq=False, slots=True)
class WarpAccess:
    """One request: a warp's execution of one load or store, with the address of each lane.

    `cost` is the wavefronts that it takes in shared memory, or the 32-byte sectors that it touches in global memory.
    `ideal` is the same count with no bank conflicts, or with perfect coalescing.
    """

    file: str
    line: int
    space: str
    op: str
    width: int
    block: int  # numbered with x fastest
    warp: int
    iteration: int  # how many requests with this space and op the warp had made at this line before
    cost: int
    ideal: int
    array: str  # what the addresses count from, such as "argument 1 (x)" or "shared memory"
    addresses: np.ndarray = field(repr=False)  # 32, in bytes; -1 for an idle lane
    values: np.ndarray | None = field(repr=False)  # [32, width] bytes; None for a store that ptxas merges or splits
    inlined: tuple[str, ...]  # the lines of headers that `line` called, outermost first, such as "tile.cuh:12"


class Trace(Sequence[WarpAccess]):
    """A sequence of `WarpAccess`: the loads and stores of one block (the traced block) in program order, warp by warp.

    After them comes each source line's worst request in the whole launch, unless one as bad is already listed. The
    worst is the one whose cost is furthest over its ideal. `complete` is false if some of the block's requests were
    dropped: at most 1,024 are kept for each instruction, and 50,000 in all.
    """

    def __init__(self, accesses: Iterable[WarpAccess] = (), complete: bool = True) -> None:
        self._accesses = tuple(accesses)
        self.complete = complete

    def where(self, **wanted: Any) -> "Trace":
        """The requests whose fields have the given values, as in `where(line=7, space="shared", warp=0)`."""
        known = [name for name in WarpAccess.__annotations__ if name not in ("addresses", "values")]
        if unknown := [name for name in wanted if name not in known]:
            raise Error(f"Accesses cannot be chosen by {unknown[0]!r}. Choose by: {', '.join(known)}.")
        chosen = (each for each in self if all(getattr(each, name) == value for name, value in wanted.items()))
        return Trace(chosen, self.complete)

    @property
    def addresses(self) -> np.ndarray:
        """The addresses of all the requests, as an array [request, lane], with -1 for an idle lane.

        Each is a byte offset from the start of the array that the request accesses, or of the block's shared memory.
        """
        return np.array([each.addresses for each in self], np.int64).reshape(len(self), 32)

    @property
    def worst(self) -> WarpAccess:
        """The request whose cost is furthest over its ideal; the first, if several are."""
        if not self:
            raise Error("The trace is empty, so no access is the worst. Check what you passed to where().")
        return max(self, key=lambda each: each.cost - each.ideal)

    @overload
    def __getitem__(self, index: int) -> WarpAccess: ...
    @overload
    def __getitem__(self, index: slice) -> "Trace": ...
    def __getitem__(self, index: int | slice) -> "WarpAccess | Trace":
        return Trace(self._accesses[index], self.complete) if isinstance(index, slice) else self._accesses[index]

    def __iter__(self) -> Iterator[WarpAccess]:
        return iter(self._accesses)

    def __len__(self) -> int:
        return len(self._accesses)

    def __repr__(self) -> str:
        return f"Trace({len(self):,} accesses)"


@dataclass(frozen=True)
class BatchRequests:
    """One load or store as made by every warp of a batch (the blocks that the emulator runs at once).

    `cost` and `ideal` are each warp's actual and least wavefronts or sectors, and `active` says whether it takes part.
    Arrays are indexed [block, warp], except `addresses`, [block, warp, lane], and the values that a store writes,
    `stored`, [block, thread, element].
    """

    access: MemoryAccess
    op: str
    width: int
    addresses: np.ndarray
    active: np.ndarray
    cost: np.ndarray
    ideal: np.ndarray
    iterations: np.ndarray  # how many such requests each warp had made at this line before
    stored: np.ndarray | None


class Tracer:
    """Builds a launch's trace: the requests of the block whose linear index is `block`, and each line's costliest."""

    def __init__(self, launch: LaunchState) -> None:
        self.block = 0
        self._kept: list[WarpAccess] = []
        self._kept_at: Counter[int] = Counter()
        self._complete = True
        self._worst: dict[object, WarpAccess] = {}

    def record(self, batch: Batch, requests: BatchRequests) -> None:
        at, site, kind = batch.instruction.location, batch.instruction.site, (requests.access.region.space, requests.op)
        kept = {}
        if (traced := batch.block_ids[:, ::WARP_SIZE] == self.block).any():
            row = first(traced)[0]
            warps = np.flatnonzero(_of_block(requests.active, row) & traced[row]).tolist()
            if self._kept_at[site] + len(warps) <= PER_INSTRUCTION and len(self._kept) + len(warps) <= IN_ALL:
                accesses = _accesses(batch, requests, row, warps)
                kept = {(row, warp): each for warp, each in zip(warps, accesses, strict=True)}
                self._kept += accesses
                self._kept_at[site] += len(warps)
            else:
                self._complete = False

        excess = np.where(requests.active, requests.cost - requests.ideal, -1)
        row, warp = divmod(int(excess.argmax()), excess.shape[1])
        worst = self._worst.get((at, kind))
        if excess[row, warp] > (worst.cost - worst.ideal if worst else -1):
            self._worst[at, kind] = kept.get((row, warp)) or _accesses(batch, requests, row, [warp])[0]

    def result(self) -> Trace:
        """The finished trace: the traced block's requests, then each source line's worst request in the whole launch.

        The worst is the furthest over its ideal cost. It is left out if one of the former, at that line, is as bad.
        """

        def likeness(each: WarpAccess) -> object:
            return each.file, each.line, each.inlined, each.space, each.op, each.cost - each.ideal

        seen = set(map(likeness, self._kept))
        worse = [each for each in self._worst.values() if likeness(each) not in seen]
        return Trace([*self._kept, *worse], self._complete)


def _of_block(values: np.ndarray, row: int) -> np.ndarray:
    return values[row % len(values)]


def _accesses(batch: Batch, requests: BatchRequests, row: int, warps: list[int]) -> list[WarpAccess]:
    """A `WarpAccess` for each of the `warps` of the block at index `row` of a batch."""
    at, region = batch.instruction.location, requests.access.region
    addresses = _of_block(requests.addresses, row)[warps].astype(np.int64)
    values = _values(requests, row, warps, addresses, batch.threads)
    common = (at.file, at.line, region.space, requests.op, requests.width)
    if region.space == "shared":  # a cluster's memories lie end to end
        addresses = np.where(addresses == IDLE, IDLE, addresses % batch.cluster.stride)
    ids = batch.block_ids[:, ::WARP_SIZE], batch.thread_ids[:, ::WARP_SIZE] // WARP_SIZE
    by_field = (*ids, requests.iterations, requests.cost, requests.ideal)
    columns = (_of_block(each, row).take(warps, mode="wrap").tolist() for each in by_field)
    inlined, rows = tuple(map(str, at.inlined)), zip(addresses, values, *columns, strict=True)
    return [
        WarpAccess(*common, block, warp, iteration, cost, ideal, region.name, lanes, moved, inlined)
        for lanes, moved, block, warp, iteration, cost, ideal in rows
    ]


def _values(requests: BatchRequests, row: int, warps: list[int], addresses: np.ndarray, threads: int) -> Any:
    """The bytes that each of `warps` loads or stores, as [warp, lane, byte], for the block in `row` of the batch.

    Each warp's entry is None for a store that ptxas merges or splits.
    """
    if requests.op.startswith(("load", "ld")):
        memory = _of_block(requests.access.region.fetch(addresses), row)
        values = memory.take(addresses[..., None] + np.arange(requests.width), mode="clip")
    elif requests.stored is not None and requests.width == requests.access.width:
        stored = np.ascontiguousarray(_of_block(requests.stored, row)).view(np.uint8)
        values = by_warp(stored.T, threads).transpose(1, 2, 0)[warps]
    else:
        return [None] * len(warps)
    return np.ascontiguousarray(values * (addresses != IDLE)[..., None])
