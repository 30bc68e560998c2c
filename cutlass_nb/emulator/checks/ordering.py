"""Keeps a batch's vector clocks up to date with its synchronisation. It finds no bugs; the race checks consult it."""

from collections import defaultdict

import numpy as np

from cutlass_nb.emulator.checks.clocks import Clocks
from cutlass_nb.emulator.checks.commit_groups import AgentGroups, CommitGroups
from cutlass_nb.emulator.machine.barriers import BARRIERS
from cutlass_nb.emulator.machine.batch import Batch, BatchObserver
from cutlass_nb.emulator.machine.lanes import WARPGROUP, ZERO, compact
from cutlass_nb.emulator.machine.observer import AsyncAccess, Channel, Queue


class Ordering(BatchObserver):
    """Turns each synchronisation into a release or an acquire of `clocks`, and follows the commit `groups`."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        uses, lanes = batch.kernel.uses, np.arange(batch.threads)
        self.clocks = clocks = Clocks(batch.threads, uses("cp.async"), uses("cp.async.bulk", "wgmma"))
        self.groups: dict[Queue, CommitGroups] = {
            "cp.async": CommitGroups(clocks),
            "bulk": AgentGroups(clocks, clocks.store_agents + lanes),
            "wgmma": AgentGroups(clocks, clocks.wgmma_agent(lanes - batch.thread_ids[0] % WARPGROUP)),
        }
        self.exited = [ZERO] * batch.cluster.size  # for each block of a cluster, the clock of its threads that have
        self._arrived: defaultdict[Channel, np.ndarray] = defaultdict(lambda: ZERO)  # the clock of all arrivals
        self._published = self._arrived.copy()  # the clock of the arrivals in phases that have ended

    def agent(self, access: AsyncAccess) -> int:
        """The entry of the clocks that stands for the unit which makes an asynchronous access."""
        if access.barrier is not None:
            return self.clocks.mbarrier_agent(access.barrier)
        thread = access.thread
        return self.clocks.wgmma_agent(thread) if access.kind == "wgmma" else self.clocks.store_agents + thread

    def arriving(self, channel: Channel, lanes: np.ndarray, releases: bool) -> None:
        clock = self.clocks.release(lanes) if releases else self.clocks.fenced
        self._arrived[channel] = np.maximum(self._arrived[channel], clock)

    def arriving_later(self, channel: Channel, lanes: np.ndarray, queue: Queue) -> None:
        clocks = self.clocks
        clock = clocks.release_bulk(lanes, channel.number) if queue == "bulk" else clocks.release_copies(lanes)
        self._arrived[channel] = np.maximum(self._arrived[channel], clock)

    def phase_ended(self, channel: Channel, blocks: np.ndarray) -> None:
        self._published[channel] = compact(np.where(blocks, self._arrived[channel], self._published[channel]))
        if channel.kind == "barrier":  # other warps may use it next, and they learn nothing of these
            self._arrived[channel] = compact(self._arrived[channel] * ~blocks)

    def passed(self, channel: Channel, lanes: np.ndarray) -> None:
        clock = self._published[channel]
        if channel.kind != "mbarrier":  # the others count threads that have exited as having arrived
            for exited in self.exited if channel.kind == "cluster" else [self.exited[channel.number // BARRIERS]]:
                clock = np.maximum(clock, exited)
        self.clocks.acquire(lanes, clock)

    def exiting(self, lanes: np.ndarray) -> None:
        cluster = self.batch.cluster
        for rank in range(cluster.size) if cluster.size > 1 else ():
            if (leaving := lanes & (cluster.ranks == rank)).any():
                self.exited[rank] = np.maximum(self.exited[rank], self.clocks.release(leaving))

    def blocks_synchronised(self, blocks: np.ndarray) -> None:
        self.clocks.sync_blocks(blocks)

    def warps_synchronised(self, lanes: np.ndarray, members: np.ndarray) -> None:
        self.clocks.sync_warps(lanes, members)

    def fenced(self) -> None:
        self.clocks.fence(self.batch.active)

    def proxy_fenced(self) -> None:
        self.clocks.fence_proxy(self.batch.active)

    def issued(self, queue: Queue) -> None:
        self.groups[queue].issue(self.batch.active)

    def committed(self, queue: Queue) -> None:
        self.groups[queue].commit(self.batch.active)

    def waited(self, queue: Queue, in_flight: int) -> None:
        self.groups[queue].wait(self.batch.active, in_flight)
