"""Times kernel launches in short bursts with rests between, since a GPU under sustained load lowers its clock."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

Launch = Callable[[], object]
Clock = Callable[[Launch, int], float]  # times a burst of that many launches; returns microseconds per launch

ROUNDS = 9
REST_SECONDS = 0.04
HOST_BURST = 200  # far fewer than the driver can queue, so that no launch waits for the GPU

METHOD = {
    "operands": "uniformly random over the whole type, or over (-1, 1)",
    "check": "every element against a float64 product, before any timing; floats also exactly, on sparse ±1s",
    "order": "alternating, rotated each round",
    "rounds": f"{ROUNDS}, or 3 from 20 ms",
    "rest": "40 ms, or 500 launches' time if that is less",
    "launches_per_burst": {"device": "20 below 25 µs, 5 below 2 ms, else 1", "host": HOST_BURST},
    "clocks": {"device": "CUDA events, behind a spinning kernel", "host": "time.perf_counter"},
    "unit": "microseconds per launch",
}


class Pace(NamedTuple):
    """How a kernel is timed: the launches in a burst, the rest before each burst, and the number of bursts."""

    burst: int
    rest_seconds: float
    rounds: int


def paces(microseconds: Sequence[float]) -> list[Pace]:
    """Chooses a `Pace` for each kernel, given a rough time for one launch of each.

    Kernels that take less than three times as long as the fastest all get its pace, so that close rivals are timed
    alike.
    """
    fastest = min(microseconds, default=0)
    lengths = [fastest if each < 3 * fastest else each for each in microseconds]
    return [
        Pace(
            20 if each < 25 else 5 if each < 2000 else 1,
            min(REST_SECONDS, 500e-6 * each),
            ROUNDS if each < 20_000 else 3,
        )
        for each in lengths
    ]


def alternate(
    launches: Sequence[Launch], clock: Clock, paces: Sequence[Pace], rounds: int = ROUNDS
) -> list[list[float]]:
    """Times the `launches` in turn, for `rounds` rounds, and returns each one's samples in microseconds per launch.

    `clock(launch, n)` times a burst of n calls. `paces` gives each launch its n, its rest before a burst, and the most
    rounds that it joins. Each round starts with the next launch, so that none always runs first or on a hotter chip.
    """
    samples: list[list[float]] = [[] for _ in launches]
    for first in range(rounds):
        for step in range(len(launches)):
            turn = (first + step) % len(launches)
            if first < paces[turn].rounds:
                time.sleep(paces[turn].rest_seconds)
                samples[turn].append(clock(launches[turn], paces[turn].burst))
    return samples


def host_microseconds(launch: Launch, burst: int) -> float:
    """Returns the host's time to queue one `launch`, in microseconds, averaged over `HOST_BURST` (200) calls.

    `burst` is ignored: it is there so that this has the signature of a `Clock`.
    """
    from cupy import cuda

    launch()
    start = time.perf_counter()
    for _ in range(HOST_BURST):
        launch()
    elapsed = time.perf_counter() - start
    cuda.get_current_stream().synchronize()
    return elapsed * 1e6 / HOST_BURST
