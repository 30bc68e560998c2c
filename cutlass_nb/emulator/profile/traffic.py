"""Counts the wavefronts of shared memory and the sectors of global memory that loads and stores take."""

import numpy as np

from cutlass_nb import hardware
from cutlass_nb.emulator.machine.batch import Batch, BatchObserver
from cutlass_nb.emulator.machine.lanes import by_warp, compact
from cutlass_nb.emulator.machine.memory import MemoryAccess
from cutlass_nb.emulator.profile.executions import Tally
from cutlass_nb.emulator.profile.merging import plan_accesses
from cutlass_nb.emulator.profile.trace import BatchRequests, Tracer


class TrafficCount(BatchObserver):
    """Adds the wavefronts or sectors of each load and store to the profile, and passes its addresses to the trace.

    Accesses are first merged or split as ptxas would, so that the counts are those of the machine code. Atomics and
    mbarriers are left out.
    """

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._plan = batch.kernel.analysis(plan_accesses)
        self._iterations: dict[object, np.ndarray] = {}  # the requests that each warp has made, by line, space and op

    def loading(self, access: MemoryAccess) -> None:
        self._count(access, access.op or "load", None)

    def storing(self, access: MemoryAccess, values: np.ndarray | None) -> None:
        self._count(access, access.op or "store", values)

    def _count(self, access: MemoryAccess, op: str, stored: np.ndarray | None) -> None:
        batch, space, at = self.batch, access.region.space, self.batch.instruction.location
        if op in ("atomic", "mbarrier"):
            return
        for shift, width in self._plan.get(batch.instruction.site, [(0, access.width)]):
            lanes = by_warp(compact(np.where(access.mask, access.offsets + shift, hardware.IDLE)), batch.threads)
            taking_part, tally = lanes != hardware.IDLE, batch.launch.state(Tally)
            active = np.asarray(taking_part.any(axis=-1))
            if space == "shared":
                cost, ideal = hardware.wavefronts(lanes, width, op), hardware.ideal_wavefronts(lanes, width, op)
                tally.add(batch, batch.instruction, requests=active, shared_wavefronts=cost, ideal_wavefronts=ideal)
            else:
                cost = ideal = active * 1  # if all lanes have one address, as when they read a table
                if np.count_nonzero(taking_part & (lanes != access.end - access.width + shift)):
                    cost, ideal = hardware.sectors(lanes, width), hardware.ideal_sectors(lanes, width)
                tally.add(batch, batch.instruction, requests=active, global_sectors=cost, ideal_sectors=ideal)
            made = self._iterations.get(key := (at.file, at.line, space, op), np.zeros((1, 1), int))
            self._iterations[key] = made + active
            requests = BatchRequests(access, op, width, lanes, active, np.array(cost), np.array(ideal), made, stored)
            batch.launch.state(Tracer).record(batch, requests)
