"""Measures the GPU time of a launch, for tuning and for the benchmark."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

_SPIN = """extern "C" __global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}"""
_SPIN_CYCLES = 100_000  # for each launch to be queued: about 50 µs


def device_microseconds(launch: Callable[[], object], burst: int) -> float:
    """The mean GPU time of `launch()` in microseconds, over `burst` calls in a row between two CUDA events.

    If `burst` is above 1, one more call comes first, untimed, to warm the caches. A spinning kernel holds the GPU while
    the calls are queued, so that the host's speed plays no part.
    """
    from cupy import cuda

    for slack in (1, 4, 16):
        start, end = cuda.Event(), cuda.Event()
        _spin()((1,), (1,), (np.int64(slack * (burst + 4) * _SPIN_CYCLES),))
        if burst > 1:
            launch()  # untimed, to warm the caches
        start.record()
        for _ in range(burst):
            launch()
        end.record()
        overtaken = start.done
        end.synchronize()
        if not overtaken:
            break
    return cuda.get_elapsed_time(start, end) * 1e3 / burst


@cache
def _spin() -> Any:
    import cupy

    return cupy.RawKernel(_SPIN, "spin")
