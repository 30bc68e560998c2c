"""The GPU under test: what it is, and races on it that outlive a kernel's crash."""

import contextlib
import datetime
import os
import platform
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import metadata

from cutlass_nb.bench import timing
from cutlass_nb.bench.contender import Builds, Contender
from cutlass_nb.bench.cutlass import Cutlass
from cutlass_nb.bench.operands import Operands
from cutlass_nb.bench.problem import Problem
from cutlass_nb.bench.race import race
from cutlass_nb.bench.results import ClockName, Recording, Row, Table
from cutlass_nb.bench.suites import Suite
from cutlass_nb.bench.worker import Crash, Worker
from cutlass_nb.errors import Error
from cutlass_nb.runtime import device as devices
from cutlass_nb.runtime.device import Device, cupy

_CLOCKS = {"device": timing.device_microseconds, "host": timing.host_microseconds}
_PACKAGES = ["cutlass-nb", "nvidia-cutlass", "nvidia-cublas", "nvidia-cuda-nvrtc"]

Announce = Callable[[str], object]


def device() -> Device:
    if obstacle := devices.gpu_obstacle():
        raise Error(
            f"The benchmark needs an NVIDIA GPU and CuPy, but {obstacle}. cn.bench.recorded draws recorded timings."
        )
    return devices.current("gpu")


def record(suites: Sequence[Suite]) -> Iterator[tuple[str, Recording]]:
    """Compiles everything, then measures one suite after another, and prints its progress."""
    began, blank, ordinal = time.monotonic(), blank_recording(), _ordinal()

    def progress(text: str) -> None:
        print(f"[{time.monotonic() - began:4.0f} s] {text}", flush=True)

    with contextlib.closing(Worker()) as worker:
        jobs = builds(suites, device())
        progress(f"Compiling {len(jobs)} kernels")
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            for job in jobs.values():
                threads.submit(job)  # one that fails is tried again in its race, and reported there
            with contextlib.suppress(Crash):
                worker.run(_warm_up, ordinal, {problem.dtype for suite in suites for problem, _ in suite.heats})
        for suite in suites:
            tables = []
            for problem, contenders in suite.heats:
                tables.append(table := measure(worker, problem, contenders, suite.clock, ordinal))
                times = (f"{row.name} {f'{row.median:.1f} µs' if row.median else 'failed'}" for row in table.rows)
                progress(f"{suite.name} ({problem}): {'; '.join(times)}")
            yield suite.name, replace(blank, tables=tables)


def builds(suites: Sequence[Suite], target: Device) -> Builds:
    """Every distinct compilation. CUTLASS's take longest, so they come first."""
    entrants = [(each, problem) for suite in suites for problem, contenders in suite.heats for each in contenders]
    jobs: Builds = {}
    for contender, problem in sorted(entrants, key=lambda entrant: not isinstance(entrant[0], Cutlass)):
        with contextlib.suppress(Exception):  # as above, its race will report it
            jobs |= contender.builds(problem, target)
    return jobs


def measure(worker: Worker, problem: Problem, contenders: Sequence[Contender], clock: ClockName, ordinal: int) -> Table:
    """If a contender crashes, the others start again without it."""
    rows: dict[str, Row] = {}
    while remaining := [contender for contender in contenders if contender.name not in rows]:
        try:
            rows |= {row.name: row for row in worker.run(_race, ordinal, problem, remaining, clock)}
        except Crash as crash:
            name, cause = crash.args  # no name is nobody's fault in particular, such as operands too large for the card
            rows |= {each.name: each.row(error=cause) for each in remaining if name in ("", each.name)}
    return Table(problem, clock, [rows[contender.name] for contender in contenders])


def _race(
    announce: Announce, ordinal: int, problem: Problem, contenders: Sequence[Contender], clock: ClockName
) -> list[Row]:
    cupy().cuda.Device(ordinal).use()
    return race(Operands(problem, cupy()), contenders, _CLOCKS[clock], _device_works, announce)


def _warm_up(announce: Announce, ordinal: int, types: set[str]) -> None:
    """Has CuPy compile the small kernels that make operands and check answers, while ours are compiled."""
    cupy().cuda.Device(ordinal).use()
    timing.device_microseconds(lambda: None, 1)
    for dtype in types:
        operands = Operands(Problem(dtype, 256, 256, 256), cupy())
        if dtype != "int4":
            operands.plain("rc")
        for trial in operands.trials():
            expected = operands.expected(trial, dtype)
            operands.require_close(expected, expected, trial.is_exact, "float32")


def _device_works() -> bool:
    try:
        cupy().cuda.Device().synchronize()
    except cupy().cuda.runtime.CUDARuntimeError:
        return False
    return True


def _ordinal() -> int:
    return int(cupy().cuda.Device().id)


def blank_recording() -> Recording:
    """One with no tables yet: where, with what and how they are about to be measured."""
    versions = {"python": platform.python_version(), "cupy": cupy().__version__}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    card = cupy().cuda.runtime.getDeviceProperties(_ordinal())["name"].decode()
    return Recording(datetime.date.today().isoformat(), card, _driver(), versions, timing.METHOD)


def _driver() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True).split()[0]
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
