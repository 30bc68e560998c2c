"""A kernel, decoded once and ready to launch."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from cutlass_nb.emulator import instructions  # noqa: F401  (fills the table of decoders)
from cutlass_nb.emulator.batch import Dim3, Launch
from cutlass_nb.emulator.decoder import decode
from cutlass_nb.emulator.flow import build_graph
from cutlass_nb.emulator.linker import link
from cutlass_nb.emulator.memory import Part, Pointer
from cutlass_nb.emulator.merging import Piece, plan_accesses
from cutlass_nb.emulator.placement import DeviceMemory, Placement
from cutlass_nb.emulator.profile import Profile, Profiler
from cutlass_nb.emulator.trials import run_checked
from cutlass_nb.emulator.updates import find_updates


class Program:
    """The kernel called `entry` in `ptx`. `sources` holds the text of the user's files by name, for messages.

    A launch either succeeds and updates its buffers, or raises `LaunchError` and leaves them as they were.
    """

    def __init__(self, ptx: str, entry: str, sources: Mapping[str, str]) -> None:
        kernel = link(ptx, entry, sources)
        self._sources = sources
        self._cluster = kernel.cluster
        self._placement = Placement(kernel.variables)
        text = "\n".join(sources.values())
        self._placement.check_constants(text)
        self._static_parts = self._placement.static_parts(text)
        self._statements = kernel.statements
        self._instructions = decode(kernel.statements, self._placement)
        self._updates = find_updates(self._instructions)
        self._entry = build_graph(self._instructions)

    @property
    def static_shared_bytes(self) -> int:
        return self._placement.sizes["shared"]

    def run(
        self, grid: Dim3, block: Dim3, args: Sequence[bytes | Pointer], shared_mem: int = 0
    ) -> dict[str, np.ndarray]:
        return self._launch(grid, block, args, shared_mem, profiler=None)

    def profile(
        self,
        grid: Dim3,
        block: Dim3,
        args: Sequence[bytes | Pointer],
        shared_mem: int = 0,
        traced_block: int = 0,
        stored: dict[str, np.ndarray] | None = None,
    ) -> Profile:
        """Runs the kernel and counts its accesses. Races and uninitialised reads are listed instead of raised."""
        profiler = Profiler(traced_block, self._plan)
        masks = self._launch(grid, block, args, shared_mem, profiler)
        if stored is not None:
            stored.update(masks)
        return profiler.result(self._sources, self.static_shared_bytes + shared_mem)

    @functools.cached_property
    def _plan(self) -> dict[int, list[Piece]]:
        return plan_accesses(self._statements, self._instructions, self._placement)

    def _launch(
        self, grid: Dim3, block: Dim3, args: Sequence[bytes | Pointer], shared_mem: int, profiler: Profiler | None
    ) -> dict[str, np.ndarray]:
        placement = self._placement
        memory = DeviceMemory(placement, args)
        parts = list(self._static_parts)
        if shared_mem or placement.has_dynamic_shared:
            advice = ". Its size is the launch's shared_mem, which counts bytes"
            parts.append(Part("dynamic shared memory", placement.dynamic_shared, shared_mem, advice=advice))
        shared_bytes = parts[-1].start + parts[-1].size if parts else 0
        launch = Launch(
            self._instructions, grid, block, shared_bytes, shared_mem, placement.sizes["local"], memory, profiler
        )
        launch.shared_parts, launch.sources, launch.cluster = parts, self._sources, self._cluster
        launch.local_parts, launch.unchecked_updates = placement.local_parts, set(self._updates)
        with np.errstate(all="ignore"):  # a GPU overflows in silence, and idle lanes compute on rubbish
            run_checked(self._entry, launch, lambda: DeviceMemory(placement, args))
        return memory.commit()
