"""Work that one thread, or one warpgroup, hands to the TMA unit or the tensor cores."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cutlass_nb.emulator.batch import Batch
from cutlass_nb.emulator.lanes import compact, spread
from cutlass_nb.emulator.memory import Fault
from cutlass_nb.hardware.tensor_maps import VECTOR_BYTES

VECTOR = np.dtype(f"V{VECTOR_BYTES}")


class Request(NamedTuple):
    """What the same thread of several blocks asks for alike."""

    batch: Batch
    thread: int
    blocks: np.ndarray  # a mask, as a column
    rows: np.ndarray  # the same, as indices

    @property
    def lanes(self) -> np.ndarray:
        return self.blocks & (np.arange(self.batch.threads) == self.thread)

    def values(self, operand: np.ndarray) -> np.ndarray:
        """The thread's value of an operand, in each of the blocks."""
        return operand[self.rows % len(operand), self.thread % operand.shape[1]]

    def require(self, holds: object, deed: str) -> None:
        if not holds:
            raise Fault(self.lanes, deed)

    def resolve(self, address: int) -> int:
        """A shared address, as an offset into the cluster's memory."""
        offsets = self.batch.cluster.resolve(np.full((1, 1), address), self.lanes, self.batch.live, None)
        return int(self.values(offsets)[0])

    def read(self, offsets: np.ndarray, agent: int, threads: np.ndarray | int = 0) -> np.ndarray:
        """Vectors of shared memory, as [block, vector]. Each is read on behalf of a thread, counted from this one."""
        self._check(offsets)
        batch = self.batch
        batch.races.read_vectors(self.blocks, self.thread + threads, agent, offsets, batch.instruction.site)
        return batch.shared.data.view(VECTOR).take(self._index(offsets))

    def write(self, offsets: np.ndarray, agent: int, vectors: np.ndarray) -> None:
        self._check(offsets)
        batch = self.batch
        batch.races.write_vectors(self.blocks, self.thread, agent, offsets, batch.instruction.site)
        batch.shared.data.view(VECTOR).put(self._index(offsets), vectors)

    def record(self, kind: str, offsets: np.ndarray, barrier: int | None = None) -> None:
        """Tells the profile, if there is one, of an access to vectors, and of what that did to an mbarrier."""
        if profiler := self.batch.launch.profiler:
            profiler.recorder.bulk(self, kind, offsets, barrier)
            if barrier is not None:
                profiler.recorder.mbarrier(self.batch, barrier, self.lanes)

    def _index(self, offsets: np.ndarray) -> np.ndarray:
        return (self.rows[:, None] * self.batch.shared.stride + offsets) // VECTOR_BYTES

    def _check(self, offsets: np.ndarray) -> None:
        low, high = int(offsets.min()), int(offsets.max()) + VECTOR_BYTES
        part = self.batch.shared.part_at(low)
        if low < part.start or high > part.start + part.size:
            span = f"bytes {low - part.start} to {high - part.start - 1} of {part.name}"
            raise Fault(self.lanes, f"accesses {span}, which is out of bounds: it has {part.size} bytes")


def requests(batch: Batch, mask: np.ndarray, *operands: np.ndarray) -> Iterator[tuple[Request, list[int]]]:
    """The lanes in `mask`, a thread at a time, with the blocks that agree on `operands` together."""
    mask = spread(mask, batch.shape)
    for thread in np.flatnonzero(mask.any(axis=0)).tolist():
        columns = [each[:, thread % each.shape[1]] for each in operands]
        remaining = mask[:, thread]
        while remaining.any():
            row, alike = int(remaining.argmax()), remaining
            for column in columns:
                alike = alike & (column == column[row % len(column)])
            request = Request(batch, thread, compact(alike[:, None]), np.flatnonzero(alike))
            yield request, [int(column[row % len(column)]) for column in columns]
            remaining = remaining & ~alike
