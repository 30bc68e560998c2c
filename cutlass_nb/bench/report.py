"""Rewrites a Markdown page's tables, and its plot, from the result file of the same name."""

import argparse
import re
import sys
from pathlib import Path

from cutlass_nb.bench.results import Results, Row, Table
from cutlass_nb.errors import Error

_START, _END = "<!-- generated: start -->", "<!-- generated: end -->"


def heading(results: Results) -> str:
    versions = ", ".join(f"{package} {version}" for package, version in results.versions.items())
    return f"Measured on {results.date}: {results.card}, driver {results.driver}; {versions}."


def markdown_table(table: Table) -> str:
    baseline = table.rows[0]
    if table.clock == "device":
        title, columns = str(table.problem), ["TOP/s", f"Speed ÷ `{baseline.name}`"]
    else:
        title, columns = f"Host time of a warm launch ({table.problem})", [f"Time ÷ `{baseline.name}`"]
    header = ["Contender", "Variant", "Median, µs", "Range, µs", *columns]
    rule = ["---", "---", *["---:"] * (len(header) - 2)]
    body = [[f"`{row.name}`", *_cells(table, row)] for row in table.rows]
    lines = ["| " + " | ".join(cells) + " |" for cells in [header, rule, *body]]
    return "\n".join([f"### {title}", "", *lines, *_failures(table)])


def _cells(table: Table, row: Row) -> list[str]:
    if row.median is None:
        return ["failed"]
    baseline = table.rows[0].median
    cells = [row.variant, f"{row.median:.1f}", f"{row.fastest:.1f}–{row.slowest:.1f}"]
    if table.clock == "host":
        return [*cells, f"{row.median / baseline:.2f}×" if baseline else ""]
    return [*cells, f"{table.problem.rate(row.median):.0f}", f"{baseline / row.median:.2f}×" if baseline else ""]


def _failures(table: Table) -> list[str]:
    notes = [f"- `{row.name}` failed. {row.error}" for row in table.rows if row.error]
    notes += [
        f"- `{row.name}`, {label}, is left out. {why}" for row in table.rows for label, why in row.rejected.items()
    ]
    return ["", *notes] if notes else []


def updated_page(path: Path) -> str:
    """The page beside the result file at `path`, with its generated section brought up to date."""
    results, page = Results.load(path), path.with_suffix(".md")
    plot = f"![Each contender's speed, as in the tables below]({path.with_suffix('.png').name})"
    section = "\n\n".join([_START, heading(results), plot, *map(markdown_table, results.tables), _END])
    old = page.read_text(encoding="utf-8") if page.exists() else ""
    new, found = re.subn(f"{_START}.*{_END}", lambda _: section, old, flags=re.DOTALL)
    if not found:
        raise Error(f"{page} has no place for the tables. Add the lines {_START} and {_END} to it.")
    return new


def main(argv: list[str] | None = None) -> None:
    from cutlass_nb.bench.plot import plot

    parser = argparse.ArgumentParser(prog="python -m cutlass_nb.bench.report", description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=Path("docs/performance.json"))
    path = parser.parse_args(argv).results
    path.with_suffix(".md").write_text(updated_page(path), encoding="utf-8")
    plot(Results.load(path)).savefig(path.with_suffix(".png"), dpi=120)


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
