"""One problem: check every variant, find each contender's fastest, then time those against each other."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cutlass_nb.bench import timing
from cutlass_nb.bench.contender import Contender, Variant
from cutlass_nb.bench.problem import Operands
from cutlass_nb.bench.results import Row


class Crash(Exception):
    """A contender left the GPU unusable for the rest of this process. Its arguments are the name and the cause."""


@dataclass
class _Entry:
    """A contender's variants, sorted into those that gave the right answer and those that did not."""

    name: str
    correct: list[Variant] = field(default_factory=list)
    rejected: dict[str, str] = field(default_factory=dict)


def race(
    operands: Operands, contenders: Sequence[Contender], clock: timing.Clock, device_works: Callable[[], bool]
) -> list[Row]:
    entries = [_check_variants(contender, operands, device_works) for contender in contenders]
    finalists = {entry.name: _fastest(entry.correct, clock) for entry in entries if entry.correct}
    samples = timing.alternate([variant.launch for variant in finalists.values()], clock, timing.ROUNDS)
    times = dict(zip(finalists, samples, strict=True))
    return [
        Row.timed(entry.name, finalists[entry.name].label, times[entry.name], entry.rejected)
        if entry.correct
        else Row(entry.name, error=next(iter(entry.rejected.values()), "It has no kernel for this problem."))
        for entry in entries
    ]


def _check_variants(contender: Contender, operands: Operands, device_works: Callable[[], bool]) -> _Entry:
    entry = _Entry(contender.name)

    def reject(label: str, error: Exception) -> None:
        cause = f"{type(error).__name__}: {error}"
        if not device_works():
            raise Crash(contender.name, cause) from error
        entry.rejected[label] = cause

    try:
        for variant in contender.variants(operands):
            try:
                contender.check(variant, operands)
                entry.correct.append(variant)
            except Exception as error:
                reject(variant.label, error)
    except Crash:
        raise
    except Exception as error:
        reject("set-up", error)
    return entry


def _fastest(variants: list[Variant], clock: timing.Clock) -> Variant:
    if len(variants) == 1:
        return variants[0]
    samples = timing.alternate([variant.launch for variant in variants], clock, timing.QUALIFYING_ROUNDS)
    medians = [statistics.median(times) for times in samples]
    return variants[medians.index(min(medians))]
