"""What a launch would cost a GPU's memory system, line by line, and what the checks found."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cutlass_nb import hardware
from cutlass_nb.emulator.lanes import by_warp, compact, first, value_at
from cutlass_nb.emulator.memory import Access
from cutlass_nb.emulator.parser import Location


@dataclass(frozen=True)
class Finding:
    """A race or an uninitialised read in shared memory, at the line of the later access."""

    kind: Literal["race", "uninitialised"]
    file: str
    line: int
    message: str


@dataclass(frozen=True)
class LineProfile:
    """The loads and stores of one source line. A request is one warp's access to shared or global memory."""

    file: str
    line: int
    text: str
    requests: int = 0
    shared_wavefronts: int = 0
    ideal_wavefronts: int = 0
    global_sectors: int = 0
    ideal_sectors: int = 0


@dataclass(frozen=True, repr=False)
class Profile:
    """Counts over plain loads and stores, `ldmatrix` and `stmatrix`. Atomics are left out."""

    lines: tuple[LineProfile, ...]
    findings: tuple[Finding, ...]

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
    """Adds up a launch's accesses as they happen. It keeps no trace, so its memory does not grow with the launch."""

    def __init__(self) -> None:
        self.findings: dict[tuple[str, frozenset[Location]], Finding] = {}
        self._counts: defaultdict[Location, Counter[str]] = defaultdict(Counter)

    def count(
        self, location: Location, access: Access, op: str, neighbours: frozenset[int], shape: tuple[int, int]
    ) -> None:
        space = access.region.space
        width = _merged_width(access, neighbours) if space == "shared" else access.width
        if space not in ("shared", "global") or not width:
            return
        lanes = by_warp(compact(np.where(access.mask, access.offsets, hardware.IDLE)), shape[1])
        counts: dict[str, int | np.ndarray] = {"requests": (lanes != hardware.IDLE).any(axis=-1)}
        if space == "shared":
            counts["shared_wavefronts"] = hardware.wavefronts(lanes, width, op)
            counts["ideal_wavefronts"] = hardware.ideal_wavefronts(lanes, width, op)
        else:
            counts["global_sectors"] = hardware.sectors(lanes, width)
            counts["ideal_sectors"] = hardware.ideal_sectors(lanes, width)
        alike = shape[0] // len(lanes)
        self._counts[location].update({name: int(np.sum(count)) * alike for name, count in counts.items()})

    def result(self) -> Profile:
        lines = (LineProfile(at.file, at.line, at.text, **self._counts[at]) for at in sorted(self._counts))
        findings = sorted(self.findings.values(), key=lambda finding: (finding.file, finding.line))
        return Profile(tuple(lines), tuple(findings))


def _merged_width(access: Access, neighbours: frozenset[int]) -> int:
    """The width of the vector access that ptxas makes of this one and its neighbours; 0 if one of them leads it."""
    for width in (16, 8):
        if width > access.width and neighbours:
            phases = access.offsets % width
            phase = value_at(phases, first(access.mask))
            filled = neighbours.issuperset(range(-phase, width - phase, access.width))
            if filled and ((phases == phase) | ~access.mask).all():
                return 0 if phase else width
    return access.width


def _beside_ideal(count: int, ideal: int) -> str:
    return f"{count:,} ({ideal:,})" if count else ""
