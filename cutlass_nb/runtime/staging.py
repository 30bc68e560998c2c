"""Lends arrays to a back end that cannot reach them, and brings the results home."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from cutlass_nb.errors import LaunchError
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array


@contextmanager
def staged(named: Mapping[str, Array], to_gpu: bool) -> Iterator[dict[str, tuple[Array, int]]]:
    """Gives a (buffer of bytes, offset) for each array. Arrays that overlap share a buffer, so they still alias.

    The arrays are updated from the buffers only if the body succeeds.
    """
    memory = {name: arrays.raw_bytes(array) for name, array in named.items()}
    places: dict[str, tuple[Array, int]] = {}
    for offsets in _overlapping(memory):
        size = max(offset + memory[name].size for name, offset in offsets.items())
        buffer = np.empty(size, np.uint8)
        for name, offset in offsets.items():
            buffer[offset : offset + memory[name].size] = arrays.move(memory[name], to_gpu=False)
        buffer.flags.writeable = any(arrays.is_writable(memory[name]) for name in offsets)
        buffer = arrays.move(buffer, to_gpu)
        places |= {name: (buffer, offset) for name, offset in offsets.items()}

    yield places

    changed = {}
    for name, (buffer, offset) in places.items():
        result = arrays.move(buffer[offset : offset + memory[name].size], arrays.on_gpu(memory[name]))
        if not (result == memory[name]).all():
            if not arrays.is_writable(memory[name]):
                raise LaunchError(f"The kernel wrote to {name}, which is a read-only array. Pass its .copy().")
            changed[name] = result
    for name, result in changed.items():
        memory[name][:] = result


def _overlapping(memory: Mapping[str, Array]) -> list[dict[str, int]]:
    """Groups of arrays whose bytes overlap, each array with its distance from the first of its group."""
    groups: list[dict[str, int]] = []
    start = end = 0
    for address, name in sorted((arrays.address(array), name) for name, array in memory.items()):
        if address >= end:
            groups.append({})
            start = address
        groups[-1][name] = address - start
        end = max(end, address + memory[name].size)
    return groups
