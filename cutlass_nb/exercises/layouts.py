"""The exercises of the lessons on layouts."""

from typing import Any

import numpy as np

from cutlass_nb.exercises import judges
from cutlass_nb.exercises.verdict import Verdict, exercise


@exercise
def tile_of_columns(answer: Any) -> Verdict:
    return judges.offsets(answer, np.arange(70).reshape((10, 7), order="F")[:3, :5])


@exercise
def sliding_windows(answer: Any) -> Verdict:
    return judges.offsets(answer, np.lib.stride_tricks.sliding_window_view(np.arange(14), 6)[::2])


@exercise
def add_biases(answer: Any) -> Verdict:
    x, biases = judges.sample(32, 32), judges.sample(32)
    return judges.kernel(answer, 1, 32, (x, biases, np.zeros_like(x)), x + biases, global_sectors=3 * 32 * 4)
