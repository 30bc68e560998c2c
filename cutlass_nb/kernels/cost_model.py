"""Predicts the run time of many configurations of the `wgmma` kernel at once, so that the best can be chosen untimed.

The form of the model follows the hardware. Its constants are fitted to an H100 by benchmarks/gpu/fit_cost_model.py.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div, round_up


class Constants(NamedTuple):
    """Times are in cycles of the unthrottled clock. A row is 128 bytes of a tile, and a step is one stage of K."""

    launch: float = 5550
    cluster: float = 273  # for each doubling of its size
    tile: float = 174  # besides its steps and its stores
    store: float = 0.0506  # for each byte of a tile of D
    store_few_boxes: float = 0.000422  # more, divided by the number of boxes that a warp has
    store_narrow: float = 0.00601  # more, for each time that a box is narrower than 128 bytes
    store_transposed: float = 0.005  # the same, if it is transposed
    store_misaligned: float = 0.00695  # more, for rows of D that are aligned to only 16 bytes
    shared_memory: float = 0.821  # for each row that is written or read
    lone_consumer: float = 29.1  # for each step, with no second warpgroup to fill the gaps
    promotion: float = 0.279  # of the tensor cores' time
    power: float = 0.0546  # the slowing of the clock when all multiprocessors multiply all the time
    load_power: float = 0.00106  # and when they also load a row every four cycles
    # What one block's TMA takes to fetch a row, and the whole chip's L2 cache to serve 132, by the row's alignment.
    tma_16: float = 2.42
    tma_32: float = 1.62
    tma_64: float = 1.39
    tma_128: float = 1.16
    l2_16: float = 4.28
    l2_32: float = 2.97
    l2_64: float = 2.83
    l2_128: float = 2.23
    transposed_row: float = 1.01  # a factor, if the row does not lie along K
    narrow_panel: float = 0.426  # more, if the row comes in two halves
    zero_fill: float = 1.44  # for each row beyond the matrix
    multicast: float = 0.175  # for each row that another block delivers
    latency: float = 1420  # of a load, which the stages hide
    dram: float = 0.0005  # for each byte
    dram_misaligned: float = 0.00595  # more, for rows that are aligned to only 16 bytes
    dram_per_block: float = 0.00191  # for each byte that one block draws from DRAM
    split_k: float = 3270
    partial_sum: float = 0.125  # for each accumulator that is written to the workspace or read from it
    stream_k: float = 8050
    stream_k_steps: float = 3.26  # for each step of a tile, since blocks that are out of step share less in L2
    overlap: float = 2.69  # the norm in which the times of units that work in parallel are added


class Candidates(NamedTuple):
    """Some configurations, as an array for each property."""

    m: np.ndarray
    n: np.ndarray
    cluster_m: np.ndarray
    cluster_n: np.ndarray
    slices: np.ndarray
    stream_k: np.ndarray
    transposed: np.ndarray
    resident: np.ndarray  # blocks in a wave
    consumers: np.ndarray
    promotes: np.ndarray
    rows_a: np.ndarray
    a_k_major: np.ndarray
    b_k_major: np.ndarray
    narrow_b: np.ndarray
    box_width: np.ndarray
    stages: np.ndarray
    boxes: np.ndarray


class Sizes(NamedTuple):
    """What the model needs of a problem with a row-major D. Each is a number, or an array by candidate."""

    m: Any
    n: Any
    k_bytes: Any
    matrices: Any
    d_itemsize: Any
    alignment_a: Any
    alignment_b: Any
    alignment_d: Any

    @classmethod
    def of(cls, problem: Problem) -> "Sizes":
        sides = (max(problem.m, 1), max(problem.n, 1), problem.k * problem.element.itemsize, max(problem.count, 1))
        return cls(*map(float, sides), problem.element_d.itemsize, *problem.alignments)


def cycles(x: Candidates, sizes: Sizes, multiprocessors: int, c: Constants = Constants()) -> np.ndarray:  # noqa: B008
    """The predicted time of each candidate."""

    def in_parallel(*times: Any) -> np.ndarray:
        return sum(time**c.overlap for time in times) ** (1 / c.overlap)

    def oriented(first: Any, second: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.where(x.transposed, second, first), np.where(x.transposed, first, second)

    def fetching(*costs: float) -> np.ndarray:
        """The cost of the rows that a block fetches for one step, given that of one row at each alignment."""
        per_row = (np.interp(each, (16, 32, 64, 128), costs) for each in oriented(sizes.alignment_a, sizes.alignment_b))
        orders = (np.where(each, 1, c.transposed_row) for each in (x.a_k_major, x.b_k_major))
        rows = (rows_a, rows_b * (1 + c.narrow_panel * x.narrow_b))
        return sum(map(math.prod, zip(rows, per_row, orders, strict=True)))

    # How the work is dealt out.
    m, n = oriented(sizes.m, sizes.n)
    down, across = round_up(ceil_div(m, x.m), x.cluster_m), round_up(ceil_div(n, x.n), x.cluster_n)
    tiles = sizes.matrices * x.slices * down * across
    waves = np.where(x.stream_k, np.maximum(tiles / x.resident, 1), np.ceil(tiles / x.resident))
    occupied = tiles / waves / multiprocessors
    inside = m / (down * x.m) * n / (across * x.n)
    steps = ceil_div(ceil_div(sizes.k_bytes, 128), x.slices)

    # One step takes as long as the slowest of the tensor cores, shared memory, TMA, the L2 cache and a load's latency.
    rows_a, rows_b = x.rows_a / x.cluster_n, x.n / x.cluster_m
    beyond_a, beyond_b = np.clip((down - 1) * x.m + x.rows_a - m, 0, x.m), np.minimum(across * x.n - n, x.n)
    beyond = np.minimum(beyond_a, rows_a) + np.minimum(beyond_b, rows_b) * (1 + x.narrow_b)
    tma = fetching(c.tma_16, c.tma_32, c.tma_64, c.tma_128)
    tma += c.zero_fill * beyond / waves + c.multicast * (x.rows_a + x.n - rows_a - rows_b)
    l2 = occupied * fetching(c.l2_16, c.l2_32, c.l2_64, c.l2_128)
    tensor_cores = x.m * x.n / 32
    shared_memory = c.shared_memory * (x.rows_a + x.n + x.m / 64 * (64 + x.n))
    multiplying = np.maximum(tensor_cores, shared_memory) * (1 + c.promotion * x.promotes)
    multiplying += c.lone_consumer * (x.consumers == 1)
    step = in_parallel(multiplying, tma, l2, c.latency / x.stages)
    step += occupied * inside * (c.power * tensor_cores + c.load_power * l2)

    # The tiles, one wave after another.
    store = c.store + c.store_few_boxes * 128 / (x.boxes * x.box_width) + c.store_misaligned * 16 / sizes.alignment_d
    store += np.where(x.transposed, c.store_transposed, c.store_narrow) * (128 / x.box_width - 1)
    tile = steps * step + c.tile + x.m * x.n * sizes.d_itemsize * store
    tile += (x.slices > 1) * (c.split_k + c.partial_sum * x.m * x.n * np.where(x.slices == 2, 2, 1 + x.slices))
    streaming = x.stream_k * (c.stream_k + c.stream_k_steps * steps * step / 100 + 2 * c.partial_sum * x.m * x.n)

    # Meanwhile every matrix passes through DRAM once, no faster than the blocks at work can draw it.
    volumes = (sizes.m * sizes.k_bytes, sizes.n * sizes.k_bytes, sizes.m * sizes.n * sizes.d_itemsize)
    traffic = sum(size * (1 + c.dram_misaligned * 16 / each) for size, each in zip(volumes, sizes[-3:], strict=True))
    dram = sizes.matrices * traffic * in_parallel(c.dram, c.dram_per_block / (occupied * multiprocessors))
    return c.launch + c.cluster * np.log2(x.cluster_m * x.cluster_n) + in_parallel(waves * tile + streaming, dram)
