"""Checks our kernels and their peers, times them in turns on this machine's GPU, and writes a result file."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from cutlass_nb.bench import gpu, report
from cutlass_nb.bench.suites import SUITES, Suite
from cutlass_nb.errors import Error


def main(argv: list[str] | None = None) -> int:
    """Returns the exit status, which is 1 if any contender failed."""
    options = _parser().parse_args(argv)
    suites = _select(options, gpu.capability())
    if not options.output.parent.is_dir():
        raise Error(f"There is no folder {options.output.parent}. Create it, or change --output.")
    results = gpu.empty_results()
    print(report.heading(results), end="\n\n", flush=True)

    _compile(suites)
    for suite in suites:
        for problem in suite.problems:
            results.tables.append(gpu.measure(problem, suite.contenders, suite.clock))
            results.save(options.output)
            print(report.markdown_table(results.tables[-1]), end="\n\n", flush=True)
    print(f"Wrote {options.output}")
    return int(any(row.error for table in results.tables for row in table.rows))


def _parser() -> argparse.ArgumentParser:
    suites = [suite.name for suite in SUITES]
    contenders = sorted({contender.name for suite in SUITES for contender in suite.contenders})
    parser = argparse.ArgumentParser(prog="python -m cutlass_nb.bench", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=suites, default=suites)
    parser.add_argument("--contenders", nargs="+", choices=contenders, default=contenders)
    parser.add_argument("--sizes", nargs="+", type=_size, metavar="N", help="n×n×n, in place of each suite's own sizes")
    parser.add_argument("--output", type=Path, default=Path("benchmark.json"), help="default: %(default)s")
    return parser


def _size(text: str) -> int:
    if not text.isdecimal() or int(text) == 0 or int(text) % 128:
        raise argparse.ArgumentTypeError(f"the peers need a positive multiple of 128, such as 4096, not {text}")
    return int(text)


def _select(options: argparse.Namespace, capability: int) -> list[Suite]:
    """The suites that were asked for, with only the contenders that were asked for and that this GPU can run."""
    selected = []
    for suite in SUITES:
        contenders = tuple(c for c in suite.contenders if c.name in options.contenders and capability in c.capabilities)
        if contenders and suite.name in options.suites:
            # Host time is measured on a tiny problem, whatever the other sizes.
            sizes = options.sizes if options.sizes and suite.clock == "device" else suite.sizes
            selected.append(replace(suite, contenders=contenders, sizes=tuple(sizes)))
    if not selected:
        raise Error("None of those contenders is in those suites and runs on this GPU. Leave out --contenders.")
    return selected


def _compile(suites: list[Suite]) -> None:
    """Fills the disk cache on every core. A build that fails is tried again in its race, and reported there."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for suite in suites:
            for contender in suite.contenders:
                for build in contender.slow_builds(suite.problems[0]):
                    threads.submit(build)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Error as error:
        sys.exit(str(error))
