"""What a check reports, and the base class of checks."""

from dataclasses import dataclass
from typing import Literal

from cutlass_nb.emulator.machine.batch import BatchObserver, LaunchState
from cutlass_nb.errors import LaunchError
from cutlass_nb.ptx.locations import Location

FindingKind = Literal["race", "missing wait", "uninitialised", "undefined"]


@dataclass(frozen=True)
class Finding:
    """A bug that a check has found in a kernel. A launch raises its message; a profile lists it and carries on.

    Attributes
    ----------
    kind : "race", "missing wait", "uninitialised" or "undefined".
    file, line : Where it happened. For two accesses that conflict, that is the later one.
    message : What happened, in which threads, and how to fix it, followed by the source lines concerned.
    """

    kind: FindingKind
    file: str
    line: int
    message: str


class FindingError(LaunchError):
    """A launch stopped at a finding, rather than at a fault such as a bad address."""


class Findings:
    """The findings of one launch. The same kind at the same lines is kept only once."""

    def __init__(self, launch: LaunchState) -> None:
        self.stop_at_first = True
        self.certain: dict[object, Finding] = {}
        self.suspected: dict[object, Finding] = {}  # undefined values, which are bugs only if the kernel uses them


class Check(BatchObserver):
    """An observer that looks for one kind of bug."""

    def report(self, kind: FindingKind, message: str, *earlier: Location, at: Location | None = None) -> None:
        """Reports a bug `at` a line, by default the current one: a launch raises it, and a profile lists it.

        The message also quotes any `earlier` lines, such as that of the other access in a race.
        """
        findings, lines = self.batch.launch.state(Findings), (*earlier, at or self.batch.instruction.location)
        message += "".join(line.quoted() for line in dict.fromkeys(lines))
        if findings.stop_at_first:
            raise FindingError(message)
        findings.certain.setdefault((kind, frozenset(lines)), Finding(kind, lines[-1].file, lines[-1].line, message))

    def suspect(self, kind: FindingKind, message: str) -> None:
        """Notes that the current instruction yields an undefined value, to be reported only if the kernel uses it."""
        at = self.batch.instruction.location
        finding = Finding(kind, at.file, at.line, message + at.quoted())
        self.batch.launch.state(Findings).suspected.setdefault((kind, at), finding)
