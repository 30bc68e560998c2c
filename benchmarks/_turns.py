"""Times functions in turns, so that a busy machine slows them alike."""

import time
from collections.abc import Callable


def best_seconds(*functions: Callable[[], object], rounds: int = 7) -> list[float]:
    best = [float("inf")] * len(functions)
    for _ in range(rounds):
        for place, function in enumerate(functions):
            start = time.perf_counter()
            function()
            best[place] = min(best[place], time.perf_counter() - start)
    return best
