"""Compares contenders on one problem: checks every variant, finds each one's fastest, and times those in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cutlass_nb.bench import timing
from cutlass_nb.bench.contender import Contender, Variant
from cutlass_nb.bench.operands import Operands
from cutlass_nb.bench.results import Measurement

_SHORTLIST = 3


@dataclass
class _CheckedVariants:
    """A contender's variants, sorted into those that gave the right answer and those that did not."""

    contender: Contender
    correct: list[Variant] = field(default_factory=list)
    rejected: dict[str, str] = field(default_factory=dict)


def compare(
    operands: Operands,
    contenders: Sequence[Contender],
    clock: timing.Clock,
    device_works: Callable[[], bool],
    announce: Callable[[str], object],
) -> list[Measurement]:
    """Checks and times the contenders, and returns a measurement for each.

    `clock` times a burst of launches. `announce` is called with a contender's name before it uses the GPU, so that a
    hang or crash can be blamed on it. An exception only rejects one variant, unless `device_works()` then says that the
    CUDA context is broken.
    """
    entries = [_check_variants(contender, operands, device_works, announce) for contender in contenders]
    owners = {id(variant.launch): entry.contender.name for entry in entries for variant in entry.correct}

    def announced(launch: timing.Launch, burst: int) -> float:
        announce(owners[id(launch)])
        return clock(launch, burst)

    finalists = {entry.contender.name: _fastest(entry.correct, announced) for entry in entries if entry.correct}
    launches = [variant.launch for variant in finalists.values()]
    paces = timing.paces([announced(launch, 1) for launch in launches])
    times = dict(zip(finalists, timing.alternate(launches, announced, paces), strict=True))

    def row(entry: _CheckedVariants) -> Measurement:
        if (name := entry.contender.name) in finalists:
            return entry.contender.row(rejected=entry.rejected).timed(finalists[name].label, times[name])
        return entry.contender.row(error=next(iter(entry.rejected.values()), "It has no kernel for this problem."))

    return [row(entry) for entry in entries]


def _check_variants(
    contender: Contender, operands: Operands, device_works: Callable[[], bool], announce: Callable[[str], object]
) -> _CheckedVariants:
    entry = _CheckedVariants(contender)

    def reject(label: str, error: Exception) -> None:
        if not device_works():
            raise error
        entry.rejected[label] = f"{type(error).__name__}: {error}"

    announce(contender.name)
    try:
        for variant in contender.variants(operands):
            announce(contender.name)
            try:
                contender.check(variant, operands)
                entry.correct.append(variant)
            except Exception as error:
                reject(variant.label, error)
    except Exception as error:
        reject("set-up", error)
    return entry


def _fastest(variants: list[Variant], clock: timing.Clock) -> Variant:
    """Returns the fastest variant. All are timed once, and the best three twice more."""
    if len(variants) == 1:
        return variants[0]
    (pace,) = timing.paces([clock(variants[0].launch, 1)])
    for rounds, places in [(1, _SHORTLIST), (2, 1)]:
        if len(variants) > places:
            samples = timing.alternate([variant.launch for variant in variants], clock, [pace] * len(variants), rounds)
            ranked = sorted(zip(variants, samples, strict=True), key=lambda pair: min(pair[1]))
            variants = [variant for variant, _ in ranked[:places]]
    return variants[0]
