"""Gives a back end access to a launch's arrays, copying only those that are on the other side of the PCIe bus."""

import ctypes
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from cutlass_nb.errors import LaunchError
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array


@contextmanager
def staged(named: Mapping[str, Array], to_gpu: bool) -> Iterator[dict[str, tuple[Array, int]]]:
    """Yields a buffer of bytes, on the GPU or on the host, and an offset into it, for each of some contiguous arrays.

    Arrays that overlap share a buffer, so they still alias. For an array that is on the right side already, the buffer
    is its own memory. For any other it is a copy, and if the body succeeds, only the bytes that it changed are copied
    back: the rest may belong to another thread.
    """
    places: dict[str, tuple[Array, int]] = {}
    copies = []
    for offsets in _overlapping(named):
        memory = buffer = _memory_of([named[name] for name in offsets])
        if arrays.on_gpu(memory) != to_gpu:
            before = arrays.move(memory, to_gpu=False).copy()
            buffer = arrays.move(before, to_gpu) if to_gpu else before.copy()
            copies.append((next(iter(offsets)), memory, before, buffer))
        places |= {name: (buffer, offset) for name, offset in offsets.items()}

    yield places

    updates = []
    for name, memory, before, buffer in copies:
        after = arrays.move(buffer, to_gpu=False)
        if (changed := after != before).any():
            if not arrays.is_writable(memory):
                raise LaunchError(f"The kernel wrote to {name}, which is a read-only array. Pass its .copy().")
            updates.append((memory, *(arrays.move(each, not to_gpu) for each in (after, changed))))
    for memory, after, changed in updates:
        arrays.module_of(memory).copyto(memory, after, where=changed)


def _overlapping(named: Mapping[str, Array]) -> list[dict[str, int]]:
    """Groups of arrays whose bytes overlap, each array with its distance in bytes from the first of its group."""
    groups: list[dict[str, int]] = []
    start = end = 0
    for address, name in sorted((arrays.address(array), name) for name, array in named.items()):
        if address >= end:
            groups.append({})
            start = address
        groups[-1][name] = address - start
        end = max(end, address + named[name].nbytes)
    return groups


def _memory_of(group: list[Array]) -> Array:
    """A flat view of all the bytes of overlapping arrays, the lowest of which comes first. It is writable if any is."""
    start = arrays.address(group[0])
    size = max(arrays.address(array) + array.nbytes for array in group) - start
    if arrays.on_gpu(group[0]):
        return arrays.module_of(group[0]).ndarray(size, np.uint8, group[0].data)
    memory = np.frombuffer((ctypes.c_uint8 * size).from_address(start), np.uint8)
    memory.flags.writeable = any(map(arrays.is_writable, group))
    return memory
