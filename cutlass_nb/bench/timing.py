"""Short bursts in rotating order, with rests between them: a GPU under sustained load lowers its clock."""

import time
from collections.abc import Callable, Sequence

Launch = Callable[[], object]
Clock = Callable[[Launch], float]

ROUNDS = 15
QUALIFYING_ROUNDS = 3
REST_SECONDS = 0.04
DEVICE_BURST = 5
HOST_BURST = 200  # far fewer than the driver can queue, so that no launch waits for the GPU

METHOD = {
    "operands": "uniformly random over the whole type",
    "check": "every element equals a float64 product, before any timing",
    "order": "alternating, rotated each round",
    "rounds": ROUNDS,
    "qualifying_rounds": QUALIFYING_ROUNDS,
    "rest_seconds": REST_SECONDS,
    "launches_per_burst": {"device": DEVICE_BURST, "host": HOST_BURST},
    "clocks": {"device": "CUDA events", "host": "time.perf_counter"},
    "unit": "microseconds per launch",
}


def alternate(launches: Sequence[Launch], clock: Clock, rounds: int) -> list[list[float]]:
    """One reading of `clock` for each launch in each round. Every round starts one launch further on."""
    samples: list[list[float]] = [[] for _ in launches]
    for first in range(rounds):
        for step in range(len(launches)):
            turn = (first + step) % len(launches)
            time.sleep(REST_SECONDS)
            samples[turn].append(clock(launches[turn]))
    return samples


def device_microseconds(launch: Launch) -> float:
    """The GPU's time for one launch, from CUDA events around a burst."""
    from cupy import cuda

    start, end = cuda.Event(), cuda.Event()
    launch()  # Untimed: it keeps the GPU busy while the host queues the burst.
    start.record()
    for _ in range(DEVICE_BURST):
        launch()
    end.record()
    end.synchronize()
    return cuda.get_elapsed_time(start, end) * 1e3 / DEVICE_BURST


def host_microseconds(launch: Launch) -> float:
    """The host's time to queue one launch."""
    from cupy import cuda

    launch()
    start = time.perf_counter()
    for _ in range(HOST_BURST):
        launch()
    elapsed = time.perf_counter() - start
    cuda.get_current_stream().synchronize()
    return elapsed * 1e6 / HOST_BURST
