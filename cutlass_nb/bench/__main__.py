"""Checks our kernels and their peers, times them on this machine's GPU, and saves the results as JSON."""

import argparse
import sys
from pathlib import Path

from cutlass_nb.bench import gpu, report, results
from cutlass_nb.bench.suites import SUITES, select
from cutlass_nb.errors import Error


def main(argv: list[str] | None = None) -> int:
    """Runs `cutlass-nb bench`. Returns the exit status, which is 1 if any kernel failed or gave a wrong result."""
    options = _parser().parse_args(argv)
    asked = [SUITES[name].resized(options.sizes) for name in dict.fromkeys(options.suites)]
    suites = select(asked, gpu.device().arch.capability, options.contenders)
    if not options.output.parent.is_dir():
        raise Error(f"There is no folder {options.output.parent}. Create it, or change --output.")
    kept, fresh = results.load(options.output) if options.output.exists() else {}, {}
    for name, recording in gpu.record(suites):
        fresh[name] = recording
        results.save(kept | fresh, options.output)
    print(f"\n{report.markdown(fresh)}\n\nWrote {options.output}")
    return int(any(row.error for recording in fresh.values() for table in recording.tables for row in table.rows))


def _parser() -> argparse.ArgumentParser:
    contenders = sorted(
        {each.name for suite in SUITES.values() for matchup in suite.matchups for each in matchup.contenders}
    )
    parser = argparse.ArgumentParser(prog="cutlass-nb bench", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=list(SUITES), default=list(SUITES))
    parser.add_argument("--contenders", nargs="+", choices=contenders, metavar="NAME", help="as in the tables")
    parser.add_argument("--sizes", nargs="+", type=int, metavar="N", help="n×n×n, in place of the square problems")
    parser.add_argument(
        "--output", type=Path, default=Path("benchmark.json"), help="keeps its other suites; default: %(default)s"
    )
    return parser


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Error as error:
        sys.exit(str(error))
