"""Times our kernels beside their peers, and keeps the results. Run it as `python -m cutlass_nb.bench`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["has_gpu", "measure", "recorded"]


def recorded(suite: str) -> "Figure":
    """A figure of the timings that come with the package, such as those of "sgemm". It needs no GPU."""
    from cutlass_nb.bench import plot, results, suites

    name = suites.called(suite).name
    recording = results.load(results.RECORDED).get(name)
    return plot.missing(name) if recording is None else plot.suite(name, recording, "recorded")


def measure(suite: str, sizes: int | Sequence[int] | None = None) -> "Figure":
    """The same figure from this machine's GPU. Each of `sizes` is an n×n×n that replaces the suite's square ones."""
    from cutlass_nb.bench import gpu, plot, suites

    chosen = suites.called(suite).resized(sizes)
    ((name, recording),) = gpu.record(suites.select([chosen], gpu.device().arch.capability))
    return plot.suite(name, recording, "measured")


def has_gpu() -> bool:
    """Whether `measure` has a GPU to run on."""
    from cutlass_nb.bench import gpu
    from cutlass_nb.errors import Error

    try:
        gpu.device()
    except Error:
        return False
    return True
