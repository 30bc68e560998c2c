"""Predicts the run time of many configurations of the `wgmma` kernel at once, so that the best can be chosen untimed.

An `estimate` follows the hardware: waves, fetches, multiplications and stores. A small neural network then corrects it
for what that leaves out. benchmarks/gpu/fit_cost_model.py fits both to timings on an H100.
"""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cutlass_nb.kernels.problem import Problem

NETWORK = Path(__file__).with_name("cost_model.npz")
MOST_CORRECTION = 0.3  # of the time's logarithm


class Constants(NamedTuple):
    """The estimate's fitted coefficients. Times are in cycles of the GPU's clock when it is not throttled.

    In the comments, a step is one iteration of the main loop, which consumes one stage; a row is the 128 bytes of K
    that a stage holds for one row of A or one column of B; and "more" marks a cost that is added to the one above it.
    """

    launch: float = 4430
    cluster: float = 231  # for each doubling of its size
    first_stage: float = 5.19  # for each of its rows
    narrow_tile: float = 620  # more, if D's boxes are only 32 bytes wide
    # Multiplying, for each step.
    shared_memory: float = 0.694  # for each row that is written or read
    promotion: float = 0.0911  # as a share of the tensor cores' time
    lone_promotion: float = 0.57  # more, with no second warpgroup
    streaming_promotion: float = 0.0464  # more, with stream-K, whose bookkeeping is in the loop
    power: float = 0.132  # the slowing of the clock when all multiprocessors multiply all the time
    # Fetching, for each row of a step.
    l2: float = 2.13  # when all multiprocessors fetch at once
    l2_contention: float = 0.523  # `l2` is scaled by the fraction of them that are busy, to this power
    unmerged: float = 0.39  # more, as a share, if no neighbouring cluster asks for the same row
    first_touch: float = 1.03  # more, for the first block to need a row, which comes from DRAM
    aligned_16: float = 1.89  # more, if the row straddles cache lines, by its alignment
    aligned_32: float = 0.471
    aligned_64: float = 0.251
    sharing: float = 0.985  # those costs are divided by the blocks that share the row, to this power
    multicast: float = 1.56  # for a row that another block delivers
    zero_fill: float = 0.518  # for a row that runs past the matrix's edge, in the block that fetches it
    # Fetching, for each step.
    producer: float = 79.2
    no_cluster: float = 0.919  # a factor on the whole fetch; a cluster of two or of 2×2 has 1
    line_of_four: float = 0.821  # the same factor for a 4×1 or 1×4 cluster
    eight: float = 0.947  # and for a cluster of eight
    waste: float = 0.0774  # the fetch is scaled by the tiles' area over D's, to this power
    latency: float = 2270  # of a load, which the stages hide
    # The epilogue: for each tile, then for each of its bytes.
    tile: float = 305
    store: float = 0.0462
    store_narrow: float = 0.0131  # more, for each time that a box is narrower than 128 bytes
    store_tall: float = 0.00609  # more, if a warpgroup has 128 rows
    store_aligned_16: float = 0.00253  # more, if D's rows are aligned to only 16 bytes
    drain: float = 0.0408  # for the L2 cache to take it in, when all multiprocessors store at once
    drain_aligned_16: float = 0.0629
    row_by_row: float = 0.106  # a factor on the drain, if the tiles are taken in that order
    # Split-K and stream-K.
    split_k: float = 1170
    partial_sum: float = 0.118  # for each accumulator that is written to the workspace or read from it
    stream_k: float = 11700
    stream_k_share: float = 0.0716  # of a tile's time, since blocks that are out of step share less in L2
    dram: float = 0.000501  # for each byte
    dram_few_stages: float = 0.917  # more, as a share, divided by the number of stages
    dram_split_k: float = 0.117  # more, as a share, with split-K
    # Unaligned rows.
    threads: float = 526  # to fetch a step without TMA
    threads_row: float = 2.38  # more, for each of its rows
    threads_unaligned_row: float = 1.85  # more, for each that is unaligned
    realign: float = 565  # for each round in which the consumer threads shift a row each
    drain_unaligned: float = 0.0526  # more than `drain`, for each byte of D
    copy_launch: float = 3610  # of cuda/repack.cu
    copy: float = 0.0012  # for each byte of an operand that is copied first
    # Units that work in parallel take a little longer than the slowest: their times are added in a p-norm.
    norm: float = 6.28
    dram_norm: float = 3.74


class Candidates(NamedTuple):
    """The configurations to be ranked, as a table: each field is an array with one entry for each configuration."""

    m: np.ndarray  # of the threadblock tile
    n: np.ndarray
    cluster_m: np.ndarray
    cluster_n: np.ndarray
    slices: np.ndarray  # of split-K
    stream_k: np.ndarray
    transposed: np.ndarray
    resident: np.ndarray  # blocks in a wave
    consumers: np.ndarray  # warpgroups that multiply
    promotes: np.ndarray  # whether fp8 results are added to float32 accumulators after each stage
    rows_a: np.ndarray  # the rows of A that are fetched for a tile
    a_k_major: np.ndarray
    b_k_major: np.ndarray
    box_width: np.ndarray  # of a TMA store of D, in bytes
    stages: np.ndarray
    bands_of_rows: np.ndarray  # this and `log_band` are the fields of a `persistent.Rasterisation`
    log_band: np.ndarray
    tma: np.ndarray  # whether TMA fetches, and not the producer's threads
    realigned: np.ndarray  # the rows of a stage that the consumers shift into place
    copies_a: np.ndarray  # whether A is unaligned, and is first copied into aligned rows
    copies_b: np.ndarray
    unaligned_d: np.ndarray  # whether the threads write D, and not TMA


class Sizes(NamedTuple):
    """The sizes and alignments of a problem whose D is row-major, which are all that the model needs of it.

    Each is a number, or an array with one entry for each candidate. `matrices` is the size of the batch, and the
    alignments are those of the leading dimensions, in bytes.
    """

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
        sides = (max(each, 1) for each in (problem.m, problem.n, problem.k * problem.element.itemsize, problem.count))
        alignments = (each if each >= 16 else 128 for each in problem.alignments)  # unaligned rows have their own terms
        return cls._make([*map(float, sides), problem.element_d.itemsize, *alignments])


def cycles(x: Candidates, sizes: Sizes, multiprocessors: int) -> np.ndarray:
    """The predicted run time, in whole clock cycles, of each configuration in `x` on a problem of these `sizes`."""
    estimated, features = estimate(x, sizes, multiprocessors, Constants())
    least, most, *layers = _network()
    values = features.clip(least, most)
    trust = np.exp(-abs(features - values).sum(1).min())  # fades as the problem lies further from any that was timed
    for weights, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        values = np.maximum(values @ weights + bias, 0)
    return np.rint(estimated * np.exp(trust * MOST_CORRECTION * np.tanh(values @ layers[-2] + layers[-1])[:, 0]))


@functools.cache
def _network() -> list[np.ndarray]:
    """The least and the greatest value of each feature in training, and then each layer's weights and bias."""
    with np.load(NETWORK) as arrays:
        return list(arrays.values())


def estimate(x: Candidates, sizes: Sizes, multiprocessors: int, c: Constants) -> tuple[np.ndarray, np.ndarray]:
    """Returns (each configuration's cycles before the correction, a row of features for each to correct them by)."""

    def in_parallel(*times: Any, norm: float = c.norm) -> np.ndarray:
        return sum(time**norm for time in times) ** (1 / norm)

    def oriented(first: Any, second: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.where(x.transposed, second, first), np.where(x.transposed, first, second)

    # How many tiles there are, how many waves they take, and how much of the chip they keep busy.
    m, n = oriented(sizes.m, sizes.n)
    down, across = np.ceil(m / (x.m * x.cluster_m)), np.ceil(n / (x.n * x.cluster_n))  # in clusters
    blocks, area = x.cluster_m * x.cluster_n, x.m * x.n
    tiles = sizes.matrices * x.slices * down * across * blocks
    waves = np.where(x.stream_k, np.maximum(tiles / x.resident, 1), np.ceil(tiles / x.resident))
    occupied = tiles / waves / multiprocessors
    useful = occupied * m * n / (down * across * blocks * area)
    steps = np.ceil(sizes.k_bytes / (128 * x.slices))

    # The time to fetch one stage. Clusters that lie across a band ask for the same rows of one operand.
    def fetching(side: Any, size: Any, sharers: Any, clusters: Any, alignment: Any, k_major: Any, merged: Any) -> Any:
        rows = np.where(k_major, side, np.ceil(side / 64) * 64)  # a partly used panel has as many as a whole one
        own, band = rows / sharers, np.minimum(2.0**x.log_band, clusters)
        l2 = c.l2 * occupied**c.l2_contention * (1 + merged * c.unmerged / band)
        straddling = np.interp(alignment, (16, 32, 64, 128), (c.aligned_16, c.aligned_32, c.aligned_64, 0))
        zeros = c.zero_fill * (1 - k_major) * (size % side % 64 > 0) * 64 / sharers
        cost = own * ((l2 + straddling) / sharers**c.sharing + c.first_touch * occupied / np.sqrt(clusters))
        return cost + c.multicast * (rows - own) + zeros / np.sqrt(waves)

    alignment_a, alignment_b = oriented(sizes.alignment_a, sizes.alignment_b)
    a = fetching(x.rows_a, m, x.cluster_n, across, alignment_a, x.a_k_major, 1 - x.bands_of_rows)
    b = fetching(x.n, n, x.cluster_m, down, alignment_b, x.b_k_major, x.bands_of_rows)
    is_line = np.maximum(x.cluster_m, x.cluster_n) == 4
    shape = np.select([blocks == 1, blocks == 8, is_line], [c.no_cluster, c.eight, c.line_of_four], 1)
    fetch = shape * (c.producer + a + b) * (occupied / useful) ** c.waste
    by_threads = c.threads + c.threads_row * (x.rows_a + x.n) + c.threads_unaligned_row * x.realigned
    fetch = np.where(x.tma, fetch, by_threads)

    # A step takes as long as the slowest of multiplying, fetching and a load's latency.
    tensor_cores, alone = area / 32, x.consumers == 1
    multiply = np.maximum(tensor_cores, c.shared_memory * (x.rows_a + x.n + x.m / 64 * (64 + x.n)))
    multiply *= 1 + x.promotes * (c.promotion + c.lone_promotion * alone + c.streaming_promotion * x.stream_k)
    multiply += c.realign * np.ceil(x.realigned / (128 * x.consumers))
    main_loop = steps * (in_parallel(multiply, fetch, c.latency / x.stages) + useful * c.power * tensor_cores)

    # The epilogue holds up the next tile. Its stores drain behind that tile's main loop.
    d_bytes, misaligned = area * sizes.d_itemsize, 16 / sizes.alignment_d
    store = c.store + c.store_narrow * (128 / x.box_width - 1) + c.store_tall * (x.m == 256)
    epilogue = c.tile + d_bytes * (store + c.store_aligned_16 * misaligned)
    epilogue += (x.slices > 1) * (c.split_k + c.partial_sum * area * (1 + x.slices))
    row_by_row = x.bands_of_rows * (x.log_band == 0)
    drain = c.drain + c.drain_aligned_16 * misaligned + c.drain_unaligned * x.unaligned_d
    drain *= d_bytes * useful * c.row_by_row**row_by_row / x.slices

    # DRAM traffic (A, B, and all of D but its last wave) overlaps with everything before the last epilogue.
    start = c.launch + c.cluster * np.log2(blocks) + c.first_stage * (x.rows_a + x.n)
    copied = sizes.matrices * sizes.k_bytes * (m * x.copies_a + n * x.copies_b)
    start += c.narrow_tile * (x.box_width < 64) + (copied > 0) * c.copy_launch + c.copy * copied
    tiles_in_turn = main_loop + (waves - 1) * in_parallel(main_loop + epilogue, drain)
    traffic = sizes.matrices * ((m + n) * sizes.k_bytes + m * n * sizes.d_itemsize * (waves - 1) / waves)
    dram = c.dram * traffic * (1 + c.dram_few_stages / x.stages + c.dram_split_k * (x.slices > 1))
    streaming = x.stream_k * (waves > 1) * (c.stream_k + c.stream_k_share * main_loop + 2 * c.partial_sum * area)
    total = start + in_parallel(tiles_in_turn, dram, norm=c.dram_norm) + streaming + in_parallel(epilogue, drain)

    scales = [m, n, sizes.k_bytes, sizes.matrices, sizes.d_itemsize, alignment_a, alignment_b, sizes.alignment_d]
    scales += [x.m, x.n, x.cluster_m, x.cluster_n, x.slices, x.stages, x.box_width, x.rows_a]
    scales += [waves, down, across, total, fetch / multiply]
    shares = [occupied, useful, tiles / x.resident / waves, *(each / total for each in (start, dram, epilogue, drain))]
    for size, side, covered in ((m, x.m, down * x.cluster_m), (n, x.n, across * x.cluster_n)):  # the ragged edges
        shares += [(size - 1) % side / side, size % side % 64 > 0, size / (covered * side)]
    options = [x.stream_k, x.transposed, x.a_k_major, x.b_k_major, x.bands_of_rows, x.log_band, x.consumers]
    options += [x.n % 64 > 0, x.promotes, x.tma, x.realigned / 128, x.copies_a, x.copies_b, x.unaligned_d]
    return total, np.column_stack(np.broadcast_arrays(*map(np.log, scales), *shares, *options))
