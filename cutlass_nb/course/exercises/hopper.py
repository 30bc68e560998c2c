"""The exercises of the lesson on Hopper."""

from typing import Any

import numpy as np

from cutlass_nb.course.exercises import judges
from cutlass_nb.course.exercises.verdict import Verdict, exercise
from cutlass_nb.hardware import Descriptor
from cutlass_nb.runtime.tensor_map import tensor_map


@exercise
def bytes_at_the_corner(answer: Any) -> Verdict:
    boxes = tensor_map(np.zeros((20, 40), np.float16), (8, 32), 64)
    why = "TMA writes the whole box, and the mbarrier counts the zeros too."
    return judges.number(answer, 2 * boxes.boxing.addresses().size, why, boxes, row=16, column=32)


@exercise
def second_warpgroup(answer: Any) -> Verdict:
    descriptor = judges.of_kind(answer, Descriptor, "a cn.hardware.Descriptor")
    written = tensor_map(np.zeros((128, 32), np.float16), (128, 32), 64).boxing.addresses(4096)
    return judges.table(descriptor.addresses(), written[64:, 16:], "location", ("row", "k"))


@exercise
def second_lap(answer: Any) -> Verdict:
    x = judges.sample(4, 32)
    return judges.kernel(answer, 1, 32, (tensor_map(x, (1, 32)), np.zeros(32, x.dtype)), x.sum(axis=0))
