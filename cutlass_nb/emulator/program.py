"""The emulator's entry point: a kernel that is decoded once and can then be launched or profiled."""

from collections.abc import Callable, Mapping, Sequence

from cutlass_nb.emulator.checks.trials import CHECKS, run_checked
from cutlass_nb.emulator.instructions.decoding import decode
from cutlass_nb.emulator.machine.batch import Dim3, LaunchState
from cutlass_nb.emulator.machine.placement import Argument
from cutlass_nb.emulator.machine.setup import DeviceSetup
from cutlass_nb.emulator.profile.results import COUNTS, Profile, collect
from cutlass_nb.emulator.profile.trace import Tracer
from cutlass_nb.ptx.linker import link


class Program:
    """The kernel called `entry` in the text `ptx`, ready to run on NumPy.

    `sources` has the text of the user's files, for messages and profiles: the main file first, and then headers by
    absolute path. A launch updates only the bytes that it stores to, or else raises `LaunchError` and changes none.
    When a whole CUDA program is run, `device` gives the kernel the memory that the host code has allocated.
    """

    def __init__(self, ptx: str, entry: str, sources: Mapping[str, str], device: DeviceSetup | None = None) -> None:
        linked = link(ptx, entry, sources)
        self._kernel, self._cluster = decode(linked, sources, device), linked.cluster

    def run(
        self, grid: Dim3, block: Dim3, args: Sequence[Argument], shared_mem: int = 0, cluster: Dim3 | None = None
    ) -> None:
        """Launches the kernel, and raises `LaunchError` at the first fault, race or other bug that a check finds.

        `shared_mem` is the dynamic shared memory in bytes. `cluster` overrides the shape that the kernel declares.
        """
        run_checked(LaunchState(self._kernel, grid, block, cluster or self._cluster, args, shared_mem, CHECKS))

    def profile(
        self,
        grid: Dim3,
        block: Dim3,
        args: Sequence[Argument],
        shared_mem: int = 0,
        cluster: Dim3 | None = None,
        traced_block: int = 0,
        write: Callable[[str], object] | None = None,
    ) -> Profile:
        """Like `run`, but returns a `Profile` of the memory traffic, which lists bugs such as races instead of raising.

        The profile's `accesses` has the loads and stores, up to 50,000, of the block whose linear index is
        `traced_block`. What the kernel prints goes to `write`, or else to standard output.
        """
        launch = LaunchState(self._kernel, grid, block, cluster or self._cluster, args, shared_mem, CHECKS + COUNTS)
        launch.state(Tracer).block, launch.write = traced_block, write or launch.write
        return collect(launch, run_checked(launch, stop_at_first=False))
