"""Predicts the run time of many configurations of the `wgmma` kernel at once, so that the best can be chosen untimed.

The form of the model follows the hardware. Its constants are fitted to an H100 by benchmarks/gpu/fit_cost_model.py.
"""

from typing import NamedTuple

import numpy as np

from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div, round_up
from cutlass_nb.runtime.device import Device


class Constants(NamedTuple):
    """Times are in cycles of the unthrottled clock. A row is 128 bytes of a tile, and a step is one stage of K."""

    launch: float = 5000
    cluster: float = 300  # for each doubling of its size
    tile: float = 400  # besides its steps and its stores
    store: float = 0.025  # for each byte of a tile of D
    store_few_boxes: float = 0.01  # more, divided by the number of boxes that a warp has
    shared_memory: float = 0.9  # for each row that is written or read
    lone_consumer: float = 60  # for each step, with no second warpgroup to fill the gaps
    promotion: float = 0.1  # of the tensor cores' time
    power: float = 0.12  # the slowing of the clock when all multiprocessors multiply all the time
    load_power: float = 0.05  # and when they also load a row every four cycles
    # What one block's TMA takes to fetch a row, and the whole chip's L2 cache to serve 132, by the row's alignment.
    tma_16: float = 4
    tma_32: float = 2.5
    tma_64: float = 2.2
    tma_128: float = 1.6
    l2_16: float = 4.2
    l2_32: float = 3.2
    l2_64: float = 3
    l2_128: float = 2.7
    narrow_panel: float = 0.5  # more, if the row comes in two halves
    zero_fill: float = 1  # for each row beyond the matrix
    multicast: float = 0.5  # for each row that another block delivers
    latency: float = 1800  # of a load, which the stages hide
    dram: float = 0.00065  # for each byte
    dram_misaligned: float = 0.1  # more, for rows that are aligned to only 16 bytes
    dram_per_block: float = 0.03  # for each byte that one block draws from DRAM
    split_k: float = 3000
    partial_sum: float = 0.08  # for each accumulator that is written to the workspace or read from it
    stream_k: float = 10000
    stream_k_steps: float = 2  # for each step of a tile, since blocks that are out of step share less in L2
    overlap: float = 5  # the norm in which the times of units that work in parallel are added


class Candidates(NamedTuple):
    """Some configurations, as an array for each property."""

    m: np.ndarray
    n: np.ndarray
    cluster_m: np.ndarray
    cluster_n: np.ndarray
    slices: np.ndarray
    stream_k: np.ndarray
    resident: np.ndarray  # blocks in a wave
    consumers: np.ndarray
    promotes: np.ndarray
    rows_a: np.ndarray
    narrow_a: np.ndarray
    narrow_b: np.ndarray
    stages: np.ndarray
    boxes: np.ndarray


def cycles(x: Candidates, problem: Problem, device: Device, c: Constants = Constants()) -> np.ndarray:  # noqa: B008
    """The predicted time of each candidate, for a problem with a row-major D."""

    def in_parallel(*times: np.ndarray | float) -> np.ndarray:
        return np.sum([time**c.overlap for time in np.broadcast_arrays(*times)], axis=0) ** (1 / c.overlap)

    # How the work is dealt out.
    size_m, size_n, k_bytes = max(problem.m, 1), max(problem.n, 1), problem.k * problem.element.itemsize
    down, across = round_up(ceil_div(size_m, x.m), x.cluster_m), round_up(ceil_div(size_n, x.n), x.cluster_n)
    tiles = 1.0 * max(problem.count, 1) * x.slices * down * across
    waves = np.where(x.stream_k, np.maximum(tiles / x.resident, 1), np.ceil(tiles / x.resident))
    occupied = tiles / waves / device.multiprocessors
    useful = occupied * (size_m / (down * x.m)) * (size_n / (across * x.n))
    steps = ceil_div(ceil_div(k_bytes, 128), x.slices)

    # One step takes as long as the slowest of the tensor cores, shared memory, TMA, the L2 cache and a load's latency.
    rows_a, rows_b = x.rows_a / x.cluster_n, x.n / x.cluster_m
    fetched = [(rows_a * (1 + c.narrow_panel * x.narrow_a), problem.alignments[0])]
    fetched += [(rows_b * (1 + c.narrow_panel * x.narrow_b), problem.alignments[1])]
    beyond = np.clip((down - 1) * x.m + x.rows_a - size_m, 0, x.m) + np.minimum(across * x.n - size_n, x.n) * (
        1 + x.narrow_b
    )
    tma = sum(rows * getattr(c, f"tma_{alignment}") for rows, alignment in fetched)
    tma += c.zero_fill * beyond / waves + c.multicast * (x.rows_a + x.n - rows_a - rows_b)
    l2 = occupied * sum(rows * getattr(c, f"l2_{alignment}") for rows, alignment in fetched)
    tensor_cores = x.m * x.n / 32
    shared_memory = c.shared_memory * (x.rows_a + x.n + x.m / 64 * (64 + x.n))
    multiplying = np.maximum(tensor_cores, shared_memory) * (1 + c.promotion * x.promotes)
    multiplying += c.lone_consumer * (x.consumers == 1)
    step = in_parallel(multiplying, tma, l2, c.latency / x.stages)
    step *= 1 + useful * (c.power * tensor_cores + c.load_power * l2) / step

    # The tiles, one wave after another.
    d_bytes = problem.element_d.itemsize
    tile = steps * step + c.tile + x.m * x.n * d_bytes * (c.store + c.store_few_boxes / x.boxes)
    tile += (x.slices > 1) * (c.split_k + c.partial_sum * x.m * x.n * np.where(x.slices == 2, 2, 1 + x.slices))
    streaming = x.stream_k * (c.stream_k + c.stream_k_steps * steps * step / 100 + 2 * c.partial_sum * x.m * x.n)

    # Meanwhile every matrix passes through DRAM once, no faster than the blocks at work can draw it.
    sizes = [size_m * k_bytes, size_n * k_bytes, size_m * size_n * d_bytes]
    traffic = problem.count * sum(
        size * (1 + c.dram_misaligned * 16 / each) for size, each in zip(sizes, problem.alignments, strict=True)
    )
    dram = traffic * in_parallel(c.dram, c.dram_per_block / (occupied * device.multiprocessors))
    return c.launch + c.cluster * np.log2(x.cluster_m * x.cluster_n) + in_parallel(waves * tile + streaming, dram)
