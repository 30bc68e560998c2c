"""A launch changes only the bytes that its kernel stored to."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import cutlass_nb as cn
from cutlass_nb import emulator

SCATTER = """
template <class T> __global__ void scatter(void* out, const int* places, const void* in, const void* unused) {
  static_cast<T*>(out)[places[threadIdx.x]] = static_cast<const T*>(in)[threadIdx.x];
}"""
TYPES = {1: "char", 2: "short", 4: "int", 8: "long long", 16: "int4"}


@functools.cache
def scatter(width):
    return cn.Kernel(SCATTER, f"scatter<{TYPES[width]}>", backend="emulator")


def with_a_neighbour_writing(memory, launch):
    """Runs `launch`, and adds 1 to every byte of `memory` once the runtime has handed the arrays to the emulator."""
    run = emulator.Program.run

    def run_after_the_neighbour(*args, **options):
        memory[:] += 1
        return run(*args, **options)

    emulator.Program.run = run_after_the_neighbour
    try:
        launch()
    finally:
        emulator.Program.run = run


@settings(max_examples=60)
@given(st.sampled_from(list(TYPES)), st.integers(0, 8), st.integers(1, 40), st.integers(0, 2**32), st.data())
def test_no_other_byte_changes(width, start, length, seed, data):
    places = np.int32(data.draw(st.lists(st.integers(0, length - 1), min_size=1, max_size=32, unique=True)))
    random = np.random.default_rng(seed)
    memory, values = (random.integers(0, 256, (count, width), np.uint8) for count in (60, len(places)))
    wanted = memory + 1
    wanted[start + places] = values
    args = (memory[start : start + length], places, values, memory[data.draw(st.integers(start, 59)) :])
    with_a_neighbour_writing(memory, lambda: scatter(width)(1, len(places), args))
    assert np.array_equal(memory, wanted)


def test_threads_that_fill_halves_of_one_matrix_keep_each_others_results():
    a, b = np.ones((64, 32), np.float32), np.arange(32 * 128, dtype=np.float32).reshape(32, 128)
    d, start = np.zeros((64, 128), np.float32), threading.Barrier(2)
    plans = [cn.plan(a, b[:, half], out=d[:, half], backend="emulator") for half in (slice(64), slice(64, None))]

    def fill(plan):
        start.wait()
        plan.run()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fill, plans))
    assert np.array_equal(d, a @ b)
