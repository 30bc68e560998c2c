"""The GPU under test: what it is, and races on it that outlive a kernel's crash."""

import contextlib
import datetime
import multiprocessing
import platform
import subprocess
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from typing import Any

from cutlass_nb.bench import timing
from cutlass_nb.bench.contender import Contender
from cutlass_nb.bench.problem import Operands, Problem
from cutlass_nb.bench.race import Crash, race
from cutlass_nb.bench.results import ClockName, Results, Row, Table
from cutlass_nb.errors import Error

_CLOCKS = {"device": timing.device_microseconds, "host": timing.host_microseconds}
_PACKAGES = ["cutlass-nb", "nvidia-cutlass", "nvidia-cublas", "nvidia-cuda-nvrtc"]


def capability() -> int:
    return int(_cupy().cuda.Device().compute_capability)


def empty_results() -> Results:
    """Results with no tables yet: where, with what and how they are about to be measured."""
    cupy = _cupy()
    versions = {"python": platform.python_version(), "cupy": cupy.__version__}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    return Results(datetime.date.today().isoformat(), card, _driver(), versions, timing.METHOD)


def measure(problem: Problem, contenders: Sequence[Contender], clock: ClockName) -> Table:
    """Races in a process of its own. A bad address ruins a CUDA context, so the others then start again without it."""
    rows: dict[str, Row] = {}
    while remaining := [contender for contender in contenders if contender.name not in rows]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                rows |= {row.name: row for row in process.submit(_race, problem, remaining, clock).result()}
            except Crash as crash:
                name, cause = crash.args
                rows[name] = Row(name, error=cause)
            except Exception as error:  # nobody's in particular, such as operands too large for the card
                rows |= {contender.name: Row(contender.name, error=repr(error)) for contender in remaining}
    return Table(problem, clock, [rows[contender.name] for contender in contenders])


def _race(problem: Problem, contenders: Sequence[Contender], clock: ClockName) -> list[Row]:
    return race(Operands(problem, _cupy()), contenders, _CLOCKS[clock], _device_works)


def _device_works() -> bool:
    import cupy

    try:
        cupy.cuda.Device().synchronize()
    except cupy.cuda.runtime.CUDARuntimeError:
        return False
    return True


def _driver() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True).split()[0]
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _cupy() -> Any:
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        raise Error(
            f"The benchmark needs an NVIDIA GPU and CuPy ({error}). On a machine with one, run `make bench`; "
            "docs/performance.md has recorded results."
        ) from None
    return cupy
