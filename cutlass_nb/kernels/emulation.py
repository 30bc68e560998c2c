"""Refuses at once a GEMM that is too large to emulate. The emulator itself would give up only after minutes."""

import math

from cutlass_nb.emulator.machine.dispatch import BATCH_BYTES, BATCH_LANES, BATCH_WORK, LAUNCH_WORK
from cutlass_nb.emulator.machine.scheduler import OVERHEAD_LANES
from cutlass_nb.errors import Error
from cutlass_nb.kernels.configuration import Call, Configuration
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div, round_up

MAX_EMULATED = 2**33  # multiply-adds, counting whole tiles: 2048³


def require_small(kernel: Configuration, problem: Problem, call: Call | None = None) -> None:
    """Raises if a GEMM is too large to emulate.

    The limit is 2048³ multiply-adds (`MAX_EMULATED`), with M, N and K rounded up to whole tiles. If `call` gives the
    launch's grid and block size, the estimated work of its threads must also be within the emulator's own limits.
    """
    share = math.prod(_in_whole_tiles(kernel, problem, kernel.tile)) / MAX_EMULATED
    if call:
        of_batch, of_launch = estimate_work(kernel, problem, call)
        share = max(share, of_batch / BATCH_WORK, of_launch / LAUNCH_WORK)
    if share > 1:
        raise Error(
            f"{problem} is too large to emulate: for {kernel.name}, in whole tiles, it is about {share:,.2f} times "
            "the limit. Run it on a GPU, or emulate a slice of it."
        )


def estimate_work(kernel: Configuration, problem: Problem, call: Call) -> tuple[float, float]:
    """Estimates the cost of emulating a GEMM, as (one batch of blocks, the whole launch).

    A batch is the blocks that the emulator runs at once. The unit is one addition by one thread, as in the limits
    `BATCH_WORK` and `LAUNCH_WORK`. `call` gives the launch's grid, block size and shared memory.
    """
    for_product, for_element = kernel._emulated_work
    elements, k = _in_whole_tiles(kernel, problem, kernel._cluster_tile)
    blocks = math.prod(call.grid)
    of_thread = elements * (k * for_product + kernel.split_k_slices * for_element) / (blocks * call.threads)
    together = max(1, min(blocks, BATCH_LANES // call.threads, BATCH_BYTES // max(1, call.shared_bytes)))
    of_batch = of_thread * (together * call.threads + OVERHEAD_LANES)
    return of_batch, of_batch * ceil_div(blocks, together)


def _in_whole_tiles(kernel: Configuration, problem: Problem, tile: tuple[int, int, int]) -> tuple[int, int]:
    """Returns (the number of elements in the whole batch's D, K) after rounding M, N and K up to whole tiles."""
    problem = kernel._oriented(problem)
    m, n, k = map(round_up, (problem.m, problem.n, max(problem.k, 1)), tile)
    return problem.count * m * n, k
