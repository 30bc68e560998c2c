"""The result file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from cutlass_nb.bench.problem import Problem
from cutlass_nb.errors import Error

FORMAT = 1

ClockName = Literal["device", "host"]


@dataclass(frozen=True)
class Row:
    """A contender's time for one launch, in microseconds, or the error that kept it from being timed."""

    name: str
    variant: str = ""
    median: float | None = None
    fastest: float | None = None
    slowest: float | None = None
    error: str | None = None
    rejected: dict[str, str] = field(default_factory=dict)  # variants that failed, and why

    @classmethod
    def timed(cls, name: str, variant: str, samples: list[float], rejected: dict[str, str]) -> Self:
        median, fastest, slowest = (round(of(samples), 3) for of in (statistics.median, min, max))
        return cls(name, variant, median, fastest, slowest, rejected=rejected)


@dataclass(frozen=True)
class Table:
    """Contenders that took turns on one problem. The first row is the baseline."""

    problem: Problem
    clock: ClockName
    rows: list[Row]


@dataclass(frozen=True)
class Results:
    date: str
    card: str
    driver: str
    versions: dict[str, str]
    method: dict[str, Any]
    tables: list[Table] = field(default_factory=list)

    def save(self, path: Path) -> None:
        """Replaces the file in one step, so that an interrupted run leaves a whole one."""
        draft = path.with_name(f".{path.name}.draft")
        draft.write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n")
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_text())
            if (found := fields.pop("format")) != FORMAT:
                raise Error(f"{path} has format {found}, and this version reads {FORMAT}. Run `make bench` again.")
            tables = [
                Table(Problem(**table["problem"]), table["clock"], [Row(**row) for row in table["rows"]])
                for table in fields.pop("tables")
            ]
            return cls(**fields, tables=tables)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Error(f"Cannot read results from {path} ({error!r}). `make bench` writes such a file.") from None
