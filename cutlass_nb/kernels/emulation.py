"""Refuses a GEMM that is too large for the emulator before it starts, where the emulator would find out on the way."""

import math

from cutlass_nb.emulator.dispatch import BATCH_BYTES, BATCH_LANES, BATCH_WORK, LAUNCH_WORK
from cutlass_nb.emulator.scheduler import OVERHEAD_LANES
from cutlass_nb.errors import Error
from cutlass_nb.kernels.configuration import Call, Configuration
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div, round_up

MAX_EMULATED = 2**33  # multiply-adds, counting whole tiles: 2048³

# The emulator's units of work for a multiply-add, and for an element of D, by family or rung.
# They are counted on the default tiles and rounded up; much smaller tiles cost more.
_WORK = {
    "naive": (46, 170),
    "coalesced": (46, 170),
    "shared": (16, 170),
    "sgemm": (3.8, 45),
    "hfma2": (10, 45),
    "volta": (1.5, 30),
    "mma": (0.8, 30),
    "igemm": (0.5, 45),
    "b1": (0.3, 30),
    "interleaved": (1.3, 20),
    "interleaved_sm90": (0.6, 30),
    "wgmma": (1, 60),
}


def require_small_problem(kernel: Configuration, problem: Problem) -> None:
    """A first look, before anything is allocated."""
    _require_within(math.prod(_in_whole_tiles(kernel, problem)) / MAX_EMULATED, kernel, problem)


def require_small_launch(kernel: Configuration, problem: Problem, call: Call) -> None:
    of_batch, of_launch = estimate_work(kernel, problem, call)
    _require_within(max(of_batch / BATCH_WORK, of_launch / LAUNCH_WORK), kernel, problem)


def estimate_work(kernel: Configuration, problem: Problem, call: Call) -> tuple[float, float]:
    """That of one of the emulator's batches of blocks, and of them all."""
    for_product, for_element = _WORK.get(getattr(kernel, "rung", ""), _WORK[kernel.name])
    elements, k = _in_whole_tiles(kernel, problem)
    blocks, slices = math.prod(call.grid), getattr(kernel, "split_k_slices", 1)
    of_thread = elements * (k * for_product + slices * for_element) / (blocks * call.threads)
    together = max(1, min(blocks, BATCH_LANES // call.threads, BATCH_BYTES // max(1, call.shared_bytes)))
    of_batch = of_thread * (together * call.threads + OVERHEAD_LANES)
    return of_batch, of_batch * ceil_div(blocks, together)


def _in_whole_tiles(kernel: Configuration, problem: Problem) -> tuple[int, int]:
    """The elements of D, and K."""
    problem = problem.with_row_major_d()
    m, n, k = map(round_up, (problem.m, problem.n, max(problem.k, 1)), kernel.tile)
    return problem.count * m * n, k


def _require_within(share: float, kernel: Configuration, problem: Problem) -> None:
    if share > 1:
        raise Error(
            f"{problem} is too large to emulate: for {kernel.name}, in whole tiles, it is about {share:,.2f} times "
            "the limit. Run it on a GPU, or emulate a slice of it."
        )
