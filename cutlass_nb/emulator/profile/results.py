"""A launch's profile: what each source line would cost a GPU's memory system, and what the checks found."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from cutlass_nb.emulator.checks.findings import Finding
from cutlass_nb.emulator.machine.batch import BatchObserver, LaunchState
from cutlass_nb.emulator.profile.executions import ExecutionCount, Tally
from cutlass_nb.emulator.profile.pipeline import Event, PipelineRecord, PipelineRecorder
from cutlass_nb.emulator.profile.trace import Trace, Tracer
from cutlass_nb.emulator.profile.traffic import TrafficCount
from cutlass_nb.ptx.locations import Location

COUNTS: tuple[type[BatchObserver], ...] = (ExecutionCount, TrafficCount, PipelineRecorder)


@dataclass(frozen=True)
class LineProfile:
    """The counts for one line of source, summed over a launch.

    Attributes
    ----------
    file, line, text : The line.
    requests : Its accesses to shared or global memory. One warp's execution of one load or store is one request.
    shared_wavefronts, ideal_wavefronts : The passes through the banks that they took, and would without conflicts.
    global_sectors, ideal_sectors : The 32-byte sectors that they touched, and would if perfectly coalesced.
    executions, lane_executions : How many times warps, and single threads, executed the line's PTX instructions.
    inlined : The shares of these counts that belong to lines which it called in the user's headers.
    """

    file: str
    line: int
    text: str
    requests: int = 0
    shared_wavefronts: int = 0
    ideal_wavefronts: int = 0
    global_sectors: int = 0
    ideal_sectors: int = 0
    executions: int = 0
    lane_executions: int = 0
    inlined: tuple["LineProfile", ...] = ()

    @property
    def active_lanes(self) -> float:
        """How many of a warp's 32 lanes ran the line together, on average. Fewer than 32 means divergence."""
        return self.lane_executions / max(1, self.executions)


@dataclass(frozen=True, repr=False)
class Profile:
    """The memory traffic of one launch by source line, and the bugs that were found, as `Kernel.profile` returns them.

    Loads, stores, `cp.async`, `ldmatrix`, `stmatrix` and `wmma` are counted. Atomics, TMA and `wgmma` are not.

    Attributes
    ----------
    executed : A `LineProfile` for every line that ran. `lines` has those that touch memory.
    findings : The races, missing waits and uses of undefined values, at which a plain launch would have stopped.
    accesses : The requests of the traced block, with each lane's address.
    sources : The text of the files that `executed` refers to, by name.
    shared_bytes : A block's shared memory, static and dynamic.
    registers, spill_bytes : A thread's registers and bytes of spill stores, as ptxas reports them.
    events : The steps of the traced block's mbarrier pipeline.

    Examples
    --------
    >>> kernel = cn.Kernel("__global__ void fill(float* x) { x[8 * threadIdx.x] = 1; }", "fill")
    >>> profile = kernel.profile(1, 32, (np.zeros(256, np.float32),))
    >>> profile.global_sectors, profile.lines[0].ideal_sectors, profile.findings
    (32, 4, ())
    """

    executed: tuple[LineProfile, ...]
    findings: tuple[Finding, ...]
    accesses: Trace = field(compare=False)
    sources: Mapping[str, str] = field(compare=False)
    shared_bytes: int
    registers: int = 0
    spill_bytes: int = 0
    events: tuple[Event, ...] = field(default=(), compare=False)

    @property
    def lines(self) -> tuple[LineProfile, ...]:
        """The lines that touch shared or global memory."""
        return tuple(line for line in self.executed if line.requests)

    @property
    def shared_wavefronts(self) -> int:
        """The launch's total of passes through the banks of shared memory."""
        return sum(line.shared_wavefronts for line in self.lines)

    @property
    def global_sectors(self) -> int:
        """The launch's total of 32-byte sectors of global memory, counted once for each request that touches one."""
        return sum(line.global_sectors for line in self.lines)

    def __repr__(self) -> str:
        rows = [("line", "wavefronts (ideal)", "sectors (ideal)", "source")]
        for line in self.lines:
            wavefronts = _beside_ideal(line.shared_wavefronts, line.ideal_wavefronts)
            sectors = _beside_ideal(line.global_sectors, line.ideal_sectors)
            rows.append((f"{line.file}:{line.line}", wavefronts, sectors, line.text))
        width = max(len(row[0]) for row in rows)
        title = f"Profile: {self.shared_wavefronts:,} shared wavefronts, {self.global_sectors:,} global sectors"
        table = [f"{where:<{width}}  {shared:>18}  {sectors:>15}  {text[:54]}" for where, shared, sectors, text in rows]
        return "\n".join([title, *table, *(finding.message for finding in self.findings)])


def collect(launch: LaunchState, findings: Sequence[Finding]) -> Profile:
    """The profile of a finished launch that the `COUNTS` have observed."""
    lines = _by_line(launch.state(Tally).by_location())
    texts = {file: _text_of(line, launch.kernel.sources) for file, line in {line.file: line for line in lines}.items()}
    shared_bytes = launch.kernel.placement.sizes["shared"] + launch.dynamic_shared_bytes
    events = launch.state(PipelineRecord).events()
    return Profile(lines, tuple(findings), launch.state(Tracer).result(), texts, shared_bytes, events=events)


def _text_of(line: LineProfile, sources: Mapping[str, str]) -> str:
    """The text of the file that a line is from. Headers in different folders may have the same name."""
    namesakes = (text for path, text in sources.items() if PurePath(path).name == line.file)
    return max(namesakes, key=lambda text: line.text in text, default="")


def _by_line(counts: Sequence[tuple[Location, Counter[str]]]) -> tuple[LineProfile, ...]:
    """Totals sorted counts by line, nesting under each the lines of headers that it called."""
    lines = []
    for (file, line, text), group in itertools.groupby(counts, key=lambda item: item[0][:3]):
        parts = list(group)
        total: dict[str, Any] = sum((each for _, each in parts), Counter())
        inlined = _by_line([(at.inlined[0]._replace(inlined=at.inlined[1:]), n) for at, n in parts if at.inlined])
        lines.append(LineProfile(file, line, text, **total, inlined=inlined))
    return tuple(lines)


def _beside_ideal(count: int, ideal: int) -> str:
    return f"{count:,} ({ideal:,})" if count else ""
