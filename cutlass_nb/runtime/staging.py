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
    """Makes the contiguous arrays in `named` available on the GPU (if `to_gpu`) or the host, inside a `with` block.

    It yields a (uint8 buffer, byte offset) for each name. Arrays that overlap share a buffer, so they still alias. For
    an array that is on the right side already, the buffer is its own memory. For any other it is a copy, and if the
    body succeeds, only the bytes that it changed are copied back: the rest may belong to another thread.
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
    """Groups the arrays whose bytes overlap. Each group maps names to byte offsets from the group's lowest address."""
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
    """One flat uint8 view over a group of overlapping arrays, given lowest first. It is writable if any of them is."""
    start = arrays.address(group[0])
    size = max(arrays.address(array) + array.nbytes for array in group) - start
    if arrays.on_gpu(group[0]):
        return arrays.module_of(group[0]).ndarray(size, np.uint8, group[0].data)
    memory = np.frombuffer((ctypes.c_uint8 * size).from_address(start), np.uint8)
    memory.flags.writeable = any(map(arrays.is_writable, group))
    return memory
