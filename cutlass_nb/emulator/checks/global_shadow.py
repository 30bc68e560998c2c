"""Shadow memory for the arrays in global memory: which thread last wrote each cell, and two that have read it.

An array is divided into cells as wide as the narrowest access to it. A cell's record is one integer: from the top, the
time of the access, whether it was atomic or volatile, and the thread's index in the whole launch.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.machine.lanes import spread
from cutlass_nb.emulator.machine.memory import MemoryAccess, Region, sparse_zeros
from cutlass_nb.ptx.types import WIDEST_ACCESS

THREAD = (1 << 34) - 1
STRONG = 1 << 34
TIME_SHIFT = 35

_DEFERRED_ADDRESSES = 1 << 18  # that are kept for an array which nothing has written yet


class TimedAccess(NamedTuple):
    """A load or store by a batch of blocks, with the time at which it was made.

    `shape` is the batch's (blocks, threads), and `site` is the instruction's index in the kernel. `stamp` packs the
    time, a flag for atomic or volatile, and the launch-wide index of the batch's first thread into one integer. Adding
    a lane's flat index in the batch gives the same for that lane.
    """

    access: MemoryAccess
    shape: tuple[int, int]
    stamp: int
    site: int


class Footprint(NamedTuple):
    """The cells of an array that an access touches, with a record for each: the access's time and thread, packed.

    `lanes`, `cells` and `records` are parallel arrays, with an element for each cell of `cell_width` bytes that each
    active lane covers.
    """

    access: MemoryAccess
    shape: tuple[int, int]
    cell_width: int
    lanes: np.ndarray  # flat indices in the batch
    cells: np.ndarray
    records: np.ndarray

    def cell_bytes(self, values: np.ndarray, lanes: np.ndarray, elements: np.ndarray) -> np.ndarray:
        """Picks one cell's worth of bytes from `values` for each of `elements`, and returns them as [element, byte].

        `values` is the access's data, [block, thread, ...]. Row i comes from the lane of flat index `lanes[i]`. If a
        lane's data spans several cells, `elements[i]`, an index into this footprint's arrays, says which of them.
        """
        span = self.access.width // self.cell_width
        by_lane = spread(np.ascontiguousarray(values).view(np.uint8), (*self.shape, self.access.width))
        return by_lane.reshape(*self.shape, span, -1)[*np.divmod(lanes, self.shape[1]), elements % span]


class GlobalShadow:
    """The access history of one array, kept by cell (of up to 16 bytes) as integers that pack a time and a thread.

    Most arrays are only ever read, so until the first write, reads are merely queued.
    """

    def __init__(self, region: Region) -> None:
        self.sites: dict[int, int] = {}  # of the recorded accesses, by time
        self._size, self._cell_width = region.stride, WIDEST_ACCESS
        self._tables: dict[str, np.ndarray] = {}  # "writes", "reads" and "other reads", each made on first use
        self._deferred: deque[TimedAccess] = deque()
        self._deferred_addresses = 0

    def defer(self, read: TimedAccess) -> bool:
        """Queues a read to be recorded later and returns True, or returns False if the array has been written.

        The queue is bounded, and forgets its oldest reads.
        """
        if self._tables:
            return False
        self._deferred.append(read)
        self._deferred_addresses += max(read.access.offsets.size, 256)
        while self._deferred_addresses > _DEFERRED_ADDRESSES:
            self._deferred_addresses -= max(self._deferred.popleft().access.offsets.size, 256)
        return True

    def flatten(self, timed: TimedAccess) -> Footprint:
        """Lists the cells that an access touches, lane by lane, without recording it for them.

        It first records any queued reads, and splits the array's cells if the access is narrower than they are.
        """
        deferred, self._deferred = self._deferred, deque()
        for read in deferred:
            self.record_reads(self.flatten(read))
        access, shape, stamp, site = timed
        self.sites[stamp >> TIME_SHIFT] = site
        if access.width < self._cell_width:
            self._split_cells(access.width)
        lanes, cells = np.arange(shape[0] * shape[1]), spread(access.offsets // self._cell_width, shape).ravel()
        if access.mask.size > 1:
            lanes = np.flatnonzero(spread(access.mask, shape))
            cells = cells[lanes]
        if (span := access.width // self._cell_width) > 1:
            lanes, cells = lanes.repeat(span), (cells[:, None] + np.arange(span)).ravel()
        return Footprint(access, shape, self._cell_width, lanes, cells, lanes + stamp)

    def lookup(self, table: str, cells: np.ndarray) -> np.ndarray | None:
        """The packed time and thread that `table` holds for each of `cells`: 0 where it has none, or None if all are 0.

        The table "writes" has each cell's last write, "reads" its last read, and "other reads" a read by a second
        reader.
        """
        records = self._tables[table].take(cells) if table in self._tables else None
        return records if records is not None and np.count_nonzero(records) else None

    def record(self, table: str, cells: np.ndarray, records: np.ndarray) -> np.ndarray:
        """Stores `records` for `cells` in a table such as "writes", and returns what those cells then hold.

        That differs from `records` where several lanes share a cell, since only one of them can be kept.
        """
        if table not in self._tables:
            self._tables[table] = sparse_zeros(self._size // self._cell_width, np.int64)
        self._tables[table][cells] = records
        return self._tables[table].take(cells)

    def record_reads(self, read: Footprint) -> None:
        """Records a read, keeping two different readers of each cell.

        With only one, a thread that reads and then writes a cell would hide its race with an earlier reader.
        """
        cells, records = read.cells, read.records
        previous, latest = self.lookup("reads", cells), self.record("reads", cells, records)
        rivals = records if previous is None else np.where((latest == records) & (previous > 0), previous, records)
        if len(kept := np.flatnonzero((rivals ^ latest) & (THREAD | STRONG))[::-1]):
            self.record("other reads", cells[kept], rivals[kept])

    def _split_cells(self, width: int) -> None:
        for name, old in self._tables.items():
            used, self._tables[name] = np.flatnonzero(old), sparse_zeros(self._size // width, np.int64)
            self._tables[name].reshape(len(old), -1)[used] = old[used, None]
        self._cell_width = width
