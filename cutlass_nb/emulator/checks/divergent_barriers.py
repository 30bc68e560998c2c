"""Finds threads of a block that wait at different `__syncthreads()`, or that skip one and work on.

Threads may `return` before a barrier. But `if (a) { y = 0; return; } ...` and `if (!a) { ... } y = x;` can compile to
the same PTX. So the PTX tells at which branch a lane turned away from the barrier, and the source tells whether a
`return` goes with that branch.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath

import numpy as np

from cutlass_nb.emulator.checks.findings import Check
from cutlass_nb.emulator.machine.batch import Batch
from cutlass_nb.emulator.machine.lanes import NONE, compact, first, value_at
from cutlass_nb.emulator.machine.memory import Fault
from cutlass_nb.errors import LaunchError
from cutlass_nb.ptx.flow import BasicBlock
from cutlass_nb.ptx.locations import Location
from cutlass_nb.syntax import directives, only_code

_DEFINE = re.compile(r"define\s+(\w+)(?:\([^)]*\))?(.*)", re.DOTALL)
_RETURN = r"\breturn\b\s*(?:;|$|\(void\)|[\w:]+(?:<.*>)?\(.*\)\s*;)|\bgoto\b"
_BARE_STATEMENT = r"(?:[A-Za-z_]\w*\s*;|[A-Z][A-Z\d_]+\s*\()"  # `BAIL;` or `CHECK(`
_KEYWORDS = ("break", "continue")
_EXIT = re.compile(r'"\s*exit\s*;[^"\n]*"')  # in inline PTX


class DivergentBarrierCheck(Check):
    """Raises `LaunchError` at a divergent `__syncthreads()`, even while profiling, because a GPU may hang there."""

    opcodes = ("bar",)

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._sites: dict[int, np.ndarray] = {}  # by barrier, the site at which each lane last arrived at it
        self._departures: dict[tuple[int, int], np.ndarray] = {}  # lanes, by a branch and the barriers that it cut off

    def reaching_syncthreads(self, number: int, lanes: np.ndarray) -> None:
        batch, site = self.batch, np.full((1, 1), self.batch.instruction.site)
        sites = self._sites.get(number, site)
        elsewhere = batch.barriers.waiting_for_all(number) & (sites != site) & lanes.any(axis=1, keepdims=True)
        if elsewhere.any():
            other = first(elsewhere)
            there = batch.kernel.instructions[value_at(sites, other)].location
            raise Fault(
                lanes & elsewhere.any(axis=1, keepdims=True),
                f"reaches a divergent barrier: {batch.describe(other)} waits at another, at {there}. "
                "Every thread of a block that has not exited must reach the same __syncthreads()",
            )
        self._sites[number] = compact(np.where(lanes, site, sites))

    def branched(self, block: BasicBlock, successor: BasicBlock, lanes: np.ndarray) -> None:
        if block.barriers != successor.barriers:
            way = (block.instructions[-1].site, block.barriers & ~successor.barriers)
            self._departures[way] = self._departures.get(way, NONE) | lanes

    def exiting(self, lanes: np.ndarray) -> None:
        batch, instructions = self.batch, self.batch.kernel.instructions
        for number, sites in self._sites.items():
            waiters = batch.barriers.waiting_for_all(number)
            for (branch, lost), departed in self._departures.items() if waiters.any() else ():
                leaving = lanes & departed & batch.barriers.users(number)
                if not (waiting := waiters & leaving.any(axis=1, keepdims=True)).any():
                    continue
                waiter = first(waiting)
                site = value_at(sites, waiter)
                barrier, fork = instructions[site].location, instructions[branch].location
                if lost >> site & 1 and not _may_return(fork, barrier, batch.kernel.sources):
                    skipper = (waiter[0], int(leaving[waiter[0] % len(leaving)].argmax()))
                    raise LaunchError(
                        f"At {barrier}, {batch.describe(waiter)} waits at a divergent barrier, which "
                        f"{batch.describe(skipper)} skips. Move the __syncthreads() out of the branch or loop that "
                        f"only some threads take.{''.join(line.quoted() for line in dict.fromkeys((fork, barrier)))}"
                    )


def _may_return(fork: Location, barrier: Location, sources: Mapping[str, str]) -> bool:
    """Whether the C++ source may `return` in the statement at `fork`, or between that and the `barrier`.

    `fork` is the line of the branch at which some threads turned away from the barrier. It may be in a header that the
    line calls, so inlined lines count too. `sources` has the files' text by path.
    """
    texts = {PurePath(path).name: _EXIT.sub("return;", text) for path, text in sources.items()}
    leaves = _way_out(texts.values())
    for place in (fork, *fork.inlined):
        if place.file not in texts or not place.line:
            return True
        ends = [each.line for each in (barrier, *barrier.inlined) if each.file == place.file]
        least, depth = max(ends, default=0) - place.line + 1, 0
        for count, line in enumerate(only_code(texts[place.file]).split("\n")[place.line - 1 :], 1):
            if leaves.search(line):
                return True
            depth += line.count("{") - line.count("}")
            if count >= least and depth <= 0 and line.rstrip().endswith((";", "}")):
                break
    return False


def _way_out(sources: Iterable[str]) -> re.Pattern[str]:
    """A pattern for a statement that may end a thread: `return`, `goto`, or a macro that may be one.

    That is a macro whose definition has one, or whose definition is elsewhere, as when it comes from `-D`.
    """
    macros = {found[1]: found[2] for text in sources for each in directives(text) if (found := _DEFINE.match(each))}
    harmless = set(macros)
    while True:
        unknown = rf"(?:^|[;{{}})]|\belse)\s*(?!(?:{'|'.join([*harmless, *_KEYWORDS])})\b){_BARE_STATEMENT}"
        pattern = re.compile("|".join([_RETURN, unknown, *(rf"\b{name}\b" for name in macros.keys() - harmless)]))
        if not (leaving := {name for name in harmless if pattern.search(f"{macros[name]};")}):
            return pattern
        harmless -= leaving
