"""Finds uses of an mbarrier after data was stored over it, as when a tile in dynamic shared memory overlaps it."""

import numpy as np

from cutlass_nb.emulator.checks.findings import Check
from cutlass_nb.emulator.machine.batch import Batch
from cutlass_nb.emulator.machine.lanes import first
from cutlass_nb.emulator.machine.memory import MemoryAccess
from cutlass_nb.emulator.machine.observer import AsyncAccess
from cutlass_nb.hardware.tensor_maps import VECTOR_BYTES
from cutlass_nb.ptx.locations import Location

_MBARRIER_BYTES = 8


class OverwrittenMbarrierCheck(Check):
    """Reports an operation on an mbarrier whose bytes were overwritten since its last `mbarrier.init`.

    The store alone is not reported, since many kernels reuse an mbarrier's memory without `mbarrier.inval`.
    """

    opcodes = ("mbarrier",)

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._overwritten: dict[int, tuple[Location, np.ndarray]] = {}  # by offset: at which line, and in which blocks

    def storing(self, access: MemoryAccess, values: np.ndarray | None) -> None:
        if access.region.space == "shared" and access.op != "mbarrier":
            self._note(access.offsets, access.width, access.mask)

    def transferring(self, access: AsyncAccess) -> None:
        if access.kind == "copy in":
            self._note(access.offsets[None], VECTOR_BYTES, access.blocks)

    def _note(self, offsets: np.ndarray, width: int, mask: np.ndarray) -> None:
        low, high = offsets.min() - _MBARRIER_BYTES, offsets.max() + width
        for offset in (each for each in self.batch.mbarriers if low < each < high):
            if (hits := mask & (offset - width < offsets) & (offsets < offset + _MBARRIER_BYTES)).any():
                self._overwritten[offset] = self.batch.instruction.location, hits.any(axis=1, keepdims=True)

    def mbarrier_used(self, offset: int, lanes: np.ndarray) -> None:
        batch = self.batch
        if batch.instruction.has("init"):
            self._overwritten.pop(offset, None)
        elif offset in self._overwritten:
            there, blocks = self._overwritten[offset]
            if (users := lanes & blocks).any():
                message = (
                    f"Overwritten mbarrier at {batch.instruction.location}: {batch.describe(first(users))} uses the "
                    f"mbarrier at {batch.shared.describe(offset)}, but {there} stored data there. Keep the two apart."
                )
                self.report("undefined", message, there)
