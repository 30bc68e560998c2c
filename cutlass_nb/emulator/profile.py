"""What a launch would cost a GPU's memory system, line by line, and what the checks found."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from cutlass_nb import hardware
from cutlass_nb.emulator.events import Event, Recorder
from cutlass_nb.emulator.lanes import by_warp, compact
from cutlass_nb.emulator.memory import Access
from cutlass_nb.emulator.parser import Location
from cutlass_nb.emulator.trace import Requests, Trace, Tracer

if TYPE_CHECKING:
    from cutlass_nb.emulator.batch import Batch
    from cutlass_nb.emulator.flow import BasicBlock
    from cutlass_nb.emulator.merging import Piece


@dataclass(frozen=True)
class Finding:
    """A hazard, at the line of the later access."""

    kind: str  # "race", "missing wait" or "uninitialised"
    file: str
    line: int
    message: str


@dataclass(frozen=True)
class LineProfile:
    """What one source line did. A request is one warp's access to shared or global memory."""

    file: str
    line: int
    text: str
    requests: int = 0
    shared_wavefronts: int = 0
    ideal_wavefronts: int = 0
    global_sectors: int = 0
    ideal_sectors: int = 0
    executions: int = 0  # of the line's PTX instructions, by warps
    lane_executions: int = 0
    inlined: tuple["LineProfile", ...] = ()  # the shares of the lines in the user's headers that it called

    @property
    def active_lanes(self) -> float:
        """The lanes of a warp that ran the line together, on average."""
        return self.lane_executions / max(1, self.executions)


@dataclass(frozen=True, repr=False)
class Profile:
    """Counts over plain loads and stores, `ldmatrix` and `stmatrix`. Atomics are left out."""

    executed: tuple[LineProfile, ...]
    findings: tuple[Finding, ...]
    accesses: Trace = field(compare=False)
    sources: Mapping[str, str] = field(compare=False)  # the text of the files that `executed` refers to
    shared_bytes: int  # of a block, static and dynamic
    registers: int = 0  # of a thread, as ptxas reports
    spill_bytes: int = 0  # ptxas's count of spill stores
    events: tuple[Event, ...] = field(default=(), compare=False)  # of the traced block's pipeline

    @property
    def lines(self) -> tuple[LineProfile, ...]:
        """The lines that touch shared or global memory."""
        return tuple(line for line in self.executed if line.requests)

    @property
    def shared_wavefronts(self) -> int:
        return sum(line.shared_wavefronts for line in self.lines)

    @property
    def global_sectors(self) -> int:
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


class Profiler:
    """Adds up a launch as it happens. Its memory does not grow with the launch."""

    def __init__(self, traced_block: int, plan: Mapping[int, Sequence["Piece"]]) -> None:
        self._plan = plan
        self.findings: dict[tuple[str, frozenset[Location]], Finding] = {}
        self._counts: defaultdict[Location, Counter[str]] = defaultdict(Counter)
        self._runs: defaultdict[BasicBlock, Counter[str]] = defaultdict(Counter)
        self._tracer = Tracer(traced_block)
        self.recorder = Recorder(traced_block)

    def enter(self, batch: "Batch", block: "BasicBlock", mask: np.ndarray) -> None:
        lanes = by_warp(mask, batch.threads)
        self._runs[block].update(_totals(batch, executions=lanes.max(axis=-1), lane_executions=lanes))

    def count(self, batch: "Batch", access: Access, op: str, stored: np.ndarray | None = None) -> None:
        if access.region.space == "shared":
            self.recorder.access(batch, access, op)
        if access.region.space in ("shared", "global"):
            for shift, width in self._plan.get(batch.instruction.site, [(0, access.width)]):
                self._count(batch, access, op, stored, shift, width)

    def _count(
        self, batch: "Batch", access: Access, op: str, stored: np.ndarray | None, shift: int, width: int
    ) -> None:
        lanes = by_warp(compact(np.where(access.mask, access.offsets + shift, hardware.IDLE)), batch.threads)
        active = np.asarray((lanes != hardware.IDLE).any(axis=-1))
        if access.region.space == "shared":
            cost, ideal = hardware.wavefronts(lanes, width, op), hardware.ideal_wavefronts(lanes, width, op)
            counts = _totals(batch, requests=active, shared_wavefronts=cost, ideal_wavefronts=ideal)
        else:
            cost, ideal = hardware.sectors(lanes, width), hardware.ideal_sectors(lanes, width)
            counts = _totals(batch, requests=active, global_sectors=cost, ideal_sectors=ideal)
        self._counts[batch.instruction.location].update(counts)
        self._tracer.record(batch, Requests(access, op, width, lanes, active, np.array(cost), np.array(ideal), stored))

    def result(self, sources: Mapping[str, str], shared_bytes: int) -> Profile:
        counts = defaultdict(Counter, {at: each.copy() for at, each in self._counts.items()})
        for block, runs in self._runs.items():
            for instruction in block.instructions:
                counts[instruction.location].update(runs)
        lines = _by_line(sorted(counts.items(), key=lambda item: item[0]))
        findings = sorted(self.findings.values(), key=lambda finding: (finding.file, finding.line))
        texts = {file: _text_of(line, sources) for file, line in {line.file: line for line in lines}.items()}
        events = tuple(self.recorder.events)
        return Profile(lines, tuple(findings), self._tracer.result(), texts, shared_bytes, events=events)


def _text_of(line: LineProfile, sources: Mapping[str, str]) -> str:
    """The file that a line is from. Headers in different folders may have the same name."""
    namesakes = (text for path, text in sources.items() if PurePath(path).name == line.file)
    return max(namesakes, key=lambda text: line.text in text, default="")


def _totals(batch: "Batch", **counts: int | np.ndarray) -> dict[str, int]:
    """Sums of arrays that start [block, ...], in which one block may stand for all."""
    return {name: int(np.sum(each)) * (batch.shape[0] // np.shape(each)[0]) for name, each in counts.items()}


def _by_line(counts: Sequence[tuple[Location, Counter[str]]]) -> tuple[LineProfile, ...]:
    lines = []
    for (file, line, text), group in itertools.groupby(counts, key=lambda item: item[0][:3]):
        parts = list(group)
        total: dict[str, Any] = sum((each for _, each in parts), Counter())
        inlined = _by_line([(at.inlined[0]._replace(inlined=at.inlined[1:]), n) for at, n in parts if at.inlined])
        lines.append(LineProfile(file, line, text, **total, inlined=inlined))
    return tuple(lines)


def _beside_ideal(count: int, ideal: int) -> str:
    return f"{count:,} ({ideal:,})" if count else ""
