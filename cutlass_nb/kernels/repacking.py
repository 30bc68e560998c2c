"""Copies between strided GPU arrays with cuda/repack.cu, which is several times as fast as CuPy on unaligned rows."""

import itertools
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from cutlass_nb.kernels.configuration import compile_source
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.runtime import arrays, device
from cutlass_nb.runtime.arrays import Array

_TILE, _THREADS = 64, 256
_JOB = struct.Struct("6q4i")


class StridedCopy(NamedTuple):
    """A copy between two arrays of one shape and type, which also zeroes `padding` elements after each target row."""

    source: Array
    target: Array
    padding: int = 0


def is_repackable(array: Array) -> bool:
    """Whether the kernel can copy an array: it is not empty, its elements are aligned, and no stride is negative."""
    steps = (arrays.address(array), *array.strides)
    return array.size > 0 and all(step >= 0 and step % array.itemsize == 0 for step in steps)


def launches(copies: Sequence[StridedCopy], backend: str) -> Iterator[Callable[[], None]]:
    """Yields launches, ready to call, that make the copies. Two copies with equal element sizes share one launch."""
    for itemsize in dict.fromkeys(each.source.itemsize for each in copies):
        element = f"-DELEMENT=unsigned { ({1: 'char', 2: 'short', 4: 'int'}[itemsize]) }"
        kernel = compile_source("repack", "repack", (element,), device.current(backend).arch, backend)
        jobs = [_job(each) for each in copies if each.source.itemsize == itemsize]
        nothing = (0, (None, None, bytes(_JOB.size)))
        for (blocks, first), (more, second) in itertools.zip_longest(jobs[::2], jobs[1::2], fillvalue=nothing):
            yield kernel.bind(blocks + more, _THREADS, (*first, *second))


def _job(copy: StridedCopy) -> tuple[int, tuple[Any, ...]]:
    """Returns (the blocks that a copy needs, its arguments: source, target, and a struct of strides and sizes)."""
    source, target, padding = copy
    if not padding and target.strides[-2] < target.strides[-1]:
        source, target = source.swapaxes(-1, -2), target.swapaxes(-1, -2)
    *batch, rows, columns = target.shape
    blocks = math.prod(batch) * ceil_div(rows, _TILE) * ceil_div(columns + padding, _TILE)
    steps = [step // each.itemsize for each in (source, target) for step in (0, *each.strides)[-3:]]
    padded = arrays.strided(target, (*batch, rows, columns + padding), target.strides)
    pointers = [arrays.span(each).view(f"u{each.itemsize}") for each in (source, padded)]
    return blocks, (*pointers, _JOB.pack(*steps, rows, columns, columns + padding, blocks))
