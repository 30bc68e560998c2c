"""cp.async, mbarriers, named barriers, and the spaces of memory."""

from pathlib import Path

import numpy as np

from tests.recordings.harness import Case

SOURCE = Path(__file__).with_suffix(".cu").read_text()
TILE_SUMS = {
    "three_stages": 64,
    "library_barrier": 64,
    "library_pipeline": 64,
    "mbarrier_ring": 128,
    "named_barriers": 128,
}


def arrays(inputs, outputs):
    return lambda rng: (rng.integers(1, 2**27, inputs).astype(np.int32), np.zeros(outputs, np.int32))


CASES = [
    Case("copy_forms", SOURCE, "copy_forms", 2, 64, arrays((2, 64, 4), (12, 2, 64, 4))),
    *(
        Case(
            name,
            SOURCE,
            name,
            3,
            threads,
            arrays((3, 8, 64), (3, 64)),
            options=("-DLIBRARY",) * name.startswith("library"),
            counted=name == "three_stages",
        )
        for name, threads in TILE_SUMS.items()
    ),
    Case("mbarrier_states", SOURCE, "mbarrier_states", 1, 1, lambda rng: (np.full(16, -1, np.int32),)),
    Case("spaces", SOURCE, "spaces", 1, 64, arrays(66, (6, 64))),
]
