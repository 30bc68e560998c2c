"""Benchmark results as Markdown tables. As a command, it updates the tables and plot of docs/performance.md."""

import argparse
import re
import sys
from pathlib import Path

from cutlass_nb.bench import results
from cutlass_nb.bench.results import Comparison, Measurement, Recording, rounded
from cutlass_nb.bench.suites import SUITES
from cutlass_nb.errors import Error

_START, _END = "<!-- generated: start -->", "<!-- generated: end -->"


def markdown(recordings: dict[str, Recording]) -> str:
    """Returns a Markdown section for each suite. The date, GPU and versions are repeated only if they change."""
    parts, last = [], None
    for name in sorted(recordings, key=lambda name: [*SUITES, name].index(name)):
        recording = recordings[name]
        versions = ", ".join(f"{package} {version}" for package, version in recording.versions.items())
        setting = f"Measured on {recording.date}: {recording.card}, driver {recording.driver}; {versions}."
        parts += [f"### {name}", "Measured as above." if setting == last else setting]
        parts += [_layers(recording)] if recording.is_of_layers else map(markdown_table, recording.tables)
        last = setting
    return "\n\n".join(parts)


def markdown_table(table: Comparison) -> str:
    baseline = table.rows[0]
    if table.clock == "device":
        title, columns = str(table.problem), ["TOP/s", f"Speed ÷ `{baseline.name}`"]
    else:
        title, columns = f"Host time of a warm launch ({table.problem})", [f"Time ÷ `{baseline.name}`"]
    header = [title, "Variant", "Median, µs", "Range, µs", *columns]
    return _grid(header, [[_name(row), *_cells(table, row)] for row in table.rows], _failures(table, ""))


def _layers(recording: Recording) -> str:
    tables = recording.tables
    header = [
        f"Layer, in {tables[0].problem.dtype}",
        "M×N×K",
        *(f"{_name(row)}, µs" for row in tables[0].rows),
        "Speed ratio",
    ]
    body = [
        [
            table.problem.name,
            table.problem.shape,
            *(f"{row.median:.1f}" if row.median else "failed" for row in table.rows),
            _times(table.ratio),
        ]
        for table in tables
    ]
    if mean := recording.mean_ratio:
        worst, blanks = min(table.ratio or 0 for table in tables), [""] * (len(header) - 2)
        body += [["**Geometric mean**", *blanks, _times(mean)], ["**Worst**", *blanks, _times(worst)]]
    return _grid(header, body, [line for table in tables for line in _failures(table, f"{table.problem.name}: ")])


def _grid(header: list[str], body: list[list[str]], failures: list[str]) -> str:
    rule = ["---", "---", *["---:"] * (len(header) - 2)]
    lines = ["| " + " | ".join(cells) + " |" for cells in [header, rule, *body]]
    return "\n".join([*lines, "", *failures]).strip()


def _name(row: Measurement) -> str:
    return f"`{row.name}` ({row.note})" if row.note else f"`{row.name}`"


def _times(ratio: float | None) -> str:
    return f"{ratio:.2f}×" if ratio else ""


def _cells(table: Comparison, row: Measurement) -> list[str]:
    if row.median is None:
        return ["failed"]
    baseline = table.rows[0].median
    cells = [row.variant, f"{row.median:.1f}", f"{row.fastest:.1f}–{row.slowest:.1f}"]
    if table.clock == "host":
        return [*cells, _times(baseline and row.median / baseline)]
    return [*cells, rounded(table.problem.rate(row.median)), _times(baseline and baseline / row.median)]


def _failures(table: Comparison, prefix: str) -> list[str]:
    notes = [f"`{row.name}` failed. {row.error}" for row in table.rows if row.error]
    notes += [f"`{row.name}`, {label}, is left out. {why}" for row in table.rows for label, why in row.rejected.items()]
    return [f"- {prefix}{' '.join(note.split())}" for note in notes]


def updated_page(page: Path, recordings: dict[str, Recording]) -> str:
    """Returns the text of the Markdown file `page`, with new tables of the `recordings`. The file is not written.

    They replace all between the lines `<!-- generated: start -->` and `<!-- generated: end -->`.
    """
    plot = f"![Our speed over the fastest peer's, as in the tables below]({page.with_suffix('.png').name})"
    section = "\n\n".join([_START, plot, markdown(recordings), _END])
    old = page.read_text(encoding="utf-8") if page.exists() else ""
    new, found = re.subn(f"{_START}.*{_END}", lambda _: section, old, flags=re.DOTALL)
    if not found:
        raise Error(f"{page} has no place for the tables. Add the lines {_START} and {_END} to it.")
    return new


def main(argv: list[str] | None = None) -> None:
    from cutlass_nb.bench.plot import headlines

    parser = argparse.ArgumentParser(prog="python -m cutlass_nb.bench.report", description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=results.RECORDED)
    parser.add_argument("--page", type=Path, default=Path("docs/performance.md"), help="default: %(default)s")
    options = parser.parse_args(argv)
    recordings = results.load(options.results)
    options.page.write_text(updated_page(options.page, recordings), encoding="utf-8")
    headlines(recordings).savefig(options.page.with_suffix(".png"), dpi=120)


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
