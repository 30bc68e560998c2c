"""Counts by source line, nested by the calls that led to each, and that tree as text."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cutlass_nb.ptx.locations import Location

_COLUMNS = {
    "flops": "FLOPs",
    "shared_wavefronts": "wavefronts",
    "global_sectors": "sectors",
    "tma_bytes": "TMA bytes",
    "wgmma_bytes": "wgmma bytes",
}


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
    inlined : The shares of these counts that belong to the lines which it called.
    flops : Its floating-point additions and multiplications, and the operations of its integer matrix instructions.
    tma_bytes, wgmma_bytes : The bytes that TMA moved to or from global memory, and that `wgmma` read from shared.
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
    flops: int = 0
    tma_bytes: int = 0
    wgmma_bytes: int = 0

    @property
    def active_lanes(self) -> float:
        """How many of a warp's 32 lanes ran the line together, on average. Fewer than 32 means divergence."""
        return self.lane_executions / max(1, self.executions)


def nest(counts: Iterable[tuple[Sequence[Location], Counter[str]]]) -> tuple[LineProfile, ...]:
    """Sums counts into a tree of lines, in which each has the lines that it called in `inlined`. Returns the roots.

    Each item of `counts` is a chain of calls, outermost first, and the counts of its innermost line.
    """

    def head(item: tuple[Sequence[Location], object]) -> tuple[str, int, str]:
        return item[0][0].file, item[0][0].line, item[0][0].text

    lines = []
    for place, group in itertools.groupby(sorted(counts, key=head), key=head):
        parts = list(group)
        total: dict[str, Any] = sum((each for _, each in parts), Counter())
        lines.append(LineProfile(*place, **total, inlined=nest((chain[1:], n) for chain, n in parts if chain[1:])))
    return tuple(lines)


def tree_table(roots: Sequence[LineProfile], share: float) -> str:
    """A text table of the lines in a call tree, each indented under its caller.

    A line is listed if it has at least the fraction `share` of the total of some count.
    """
    totals = {name: total for name in _COLUMNS if (total := sum(getattr(line, name) for line in roots))}

    def counts(line: LineProfile) -> list[int]:
        return [getattr(line, name) for name in totals]

    def costly(lines: Sequence[LineProfile]) -> list[LineProfile]:
        return [each for each in lines if any(getattr(each, name) >= max(1, share * n) for name, n in totals.items())]

    def rows(lines: Sequence[LineProfile], indent: str) -> Iterator[list[str]]:
        for line in costly(lines):
            yield [*(f"{n:,}" if n else "" for n in counts(line)), f"{indent}{line.file}:{line.line}  {line.text[:70]}"]
            while len(callees := costly(line.inlined)) == 1 and counts(callees[0]) == counts(line):
                line = callees[0]  # a wrapper adds nothing to what its caller's row says
            yield from rows(line.inlined, indent + "  ")

    table = [[*map(_COLUMNS.__getitem__, totals), "line"], *rows(roots, "")]
    widths = [*(max(len(row[i]) for row in table) for i in range(len(totals))), 0]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in table)
