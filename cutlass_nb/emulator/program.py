"""The emulator's entry point: a kernel that is decoded once and can then be launched or profiled."""

from collections.abc import Mapping, Sequence

import numpy as np

from cutlass_nb.emulator.checks.trials import CHECKS, run_checked
from cutlass_nb.emulator.instructions.decoding import decode
from cutlass_nb.emulator.machine.batch import Dim3, LaunchState
from cutlass_nb.emulator.machine.placement import Argument, DeviceMemory
from cutlass_nb.emulator.profile.results import COUNTS, Profile, collect
from cutlass_nb.emulator.profile.trace import Tracer
from cutlass_nb.ptx.linker import link


class Program:
    """The kernel called `entry` in the text `ptx`, ready to run on NumPy.

    `sources` has the text of the user's files, for messages and profiles: the main file first, and then headers by
    absolute path. A launch either succeeds and updates its buffers, or raises `LaunchError` and leaves them alone.
    """

    def __init__(self, ptx: str, entry: str, sources: Mapping[str, str]) -> None:
        linked = link(ptx, entry, sources)
        self._kernel, self._cluster = decode(linked, sources), linked.cluster

    def run(
        self, grid: Dim3, block: Dim3, args: Sequence[Argument], shared_mem: int = 0, cluster: Dim3 | None = None
    ) -> dict[str, np.ndarray]:
        """Launches the kernel with every check on. `cluster` overrides the shape that the kernel declares.

        Returns a mask of the bytes that were stored to, for each buffer that has any, by the name of its pointer.
        """
        memory = self._memory(args)
        launch = LaunchState(self._kernel, grid, block, cluster or self._cluster, shared_mem, memory, CHECKS)
        run_checked(launch, lambda: self._memory(args), stop_at_first=True)
        return launch.memory.commit()

    def profile(
        self,
        grid: Dim3,
        block: Dim3,
        args: Sequence[Argument],
        shared_mem: int = 0,
        cluster: Dim3 | None = None,
        traced_block: int = 0,
        stored: dict[str, np.ndarray] | None = None,
    ) -> Profile:
        """Launches the kernel and counts its memory traffic. Findings are listed in the profile instead of raised.

        Requests are recorded for the block numbered `traced_block`. `stored` is updated with what `run` would return.
        """
        memory, observers = self._memory(args), (*CHECKS, *COUNTS)
        launch = LaunchState(self._kernel, grid, block, cluster or self._cluster, shared_mem, memory, observers)
        launch.state(Tracer).block = traced_block
        findings = run_checked(launch, lambda: self._memory(args), stop_at_first=False)
        ({} if stored is None else stored).update(memory.commit())
        return collect(launch, findings)

    def _memory(self, args: Sequence[Argument]) -> DeviceMemory:
        return DeviceMemory(self._kernel.placement, args)
