"""Lanes may `return` before a `__syncthreads()`, but not skip it and work on while the rest of the block waits.

`if (a) { y = 0; return; } ...` and `if (!a) { ... } y = x;` can compile to the same PTX. So the PTX tells at which
branch a lane turned away from the barrier, and the source whether a `return` goes with that branch.
"""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from cutlass_nb.emulator.lanes import first, value_at
from cutlass_nb.emulator.parser import Location
from cutlass_nb.errors import LaunchError

if TYPE_CHECKING:
    from cutlass_nb.emulator.batch import Batch


def check_skipped_barriers(batch: "Batch", exiting: np.ndarray) -> None:
    instructions = batch.launch.instructions
    for number, sites in batch.barrier_sites.items():
        if not (waiters := batch.barriers.waiting_for_all(number)).any():
            continue
        for (branch, lost), lanes in batch.departures.items():
            leaving = exiting & lanes & batch.barriers.users(number)
            if not (waiting := waiters & leaving.any(axis=1, keepdims=True)).any():
                continue
            waiter = first(waiting)
            site = value_at(sites, waiter)
            barrier, fork = instructions[site].location, instructions[branch].location
            if lost >> site & 1 and not _may_return(fork, barrier, batch.launch.sources):
                skipper = (waiter[0], int(leaving[waiter[0] % len(leaving)].argmax()))
                raise LaunchError(
                    f"At {barrier}, {batch.describe(waiter)} waits at a divergent barrier, which "
                    f"{batch.describe(skipper)} skips. Move the __syncthreads() out of the branch or loop that only "
                    f"some threads take.{''.join(line.quoted() for line in dict.fromkeys((fork, barrier)))}"
                )


def _may_return(fork: Location, barrier: Location, sources: Mapping[str, str]) -> bool:
    """Whether there is a `return;` in the statement at `fork`, or between that and the barrier."""
    if fork.file not in sources:
        return True
    lines = re.sub(r"//.*", "", sources[fork.file]).split("\n")[fork.line - 1 :]
    least, depth = barrier.line - fork.line + 1 if barrier.file == fork.file else 0, 0
    for count, line in enumerate(lines, 1):
        if re.search(r"\breturn\s*;", line):
            return True
        depth += line.count("{") - line.count("}")
        if count >= least and depth <= 0 and line.rstrip().endswith((";", "}")):
            break
    return False
