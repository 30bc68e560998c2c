"""The checkers of the exercises of lessons 3 to 5, 7 and 8, on memory accesses. The questions are in the notebooks."""

from typing import Any

import numpy as np

from cutlass_nb import analysis, hardware, tiling, views
from cutlass_nb.course.exercises import judges
from cutlass_nb.course.exercises.verdict import Verdict, exercise
from cutlass_nb.errors import Error
from cutlass_nb.layout import Swizzle


@exercise
def pairs_of_lanes(answer: Any) -> Verdict:
    addresses = 4 * 24 * (np.arange(32) // 2)
    why = "There are 16 different words, and a stride of 24 visits only 4 banks."
    return judges.number(answer, int(hardware.wavefronts(addresses, 4)), why, views.banks(addresses, 4))


@exercise
def pad_for_pairs(answer: Any) -> Verdict:
    return judges.conflict_free(answer, (32, 32), "float32", ["row.store.8B", "column.8B"], room=32 * 34)


@exercise
def sum_in_a_tree(answer: Any) -> Verdict:
    x, total = judges.sample(256), np.zeros(1, np.float32)
    return judges.kernel(answer, 1, 256, (x, total), x.sum(keepdims=True), shared_wavefronts=45, global_sectors=40)


@exercise
def swizzle_by_hand(answer: Any) -> Verdict:
    offsets = np.arange(128).reshape(8, 16)
    return judges.formula(lambda *at: judges.called(answer, int(offsets[at])), Swizzle(2, 1, 3)(offsets))


@exercise
def long_rows(answer: Any) -> Verdict:
    return judges.conflict_free(answer, (16, 128), "float16", ["row.store.16B", "ldmatrix.x4"], room=16 * 128)


@exercise
def half_a_swizzle(answer: Any) -> Verdict:
    x = 1 + np.random.default_rng(0).permutation(1024).reshape(32, 32).astype(np.float32)  # no two are alike
    limits = {"global_sectors": 256, "shared_wavefronts": 64, "shared_bytes": x.nbytes}
    return judges.kernel(answer, 1, (32, 32), (x, np.zeros_like(x)), x.T, **limits)


@exercise
def threads_at_the_corner(answer: Any) -> Verdict:
    matrix = tiling.TensorView.of(np.zeros((21, 40), np.float32))
    corner = tiling.TileLoadIterator(matrix, tiling.PitchLinearStripminedThreadMap((32, 16), 64, 4), origin=(16, 32))
    why = "The corner has 5 rows of 2 vectors, and the first step covers them all."
    return judges.number(answer, int(corner.predicates.any(axis=0).sum()), why, corner)


@exercise
def fewest_steps(answer: Any) -> Verdict:
    thread_map = judges.of_kind(answer, tiling.ThreadMap, "a thread map from cn.tiling")
    if (thread_map.shape, thread_map.threads, thread_map.covers_tile) != ((64, 32), 128, True):
        raise Error(f"{thread_map} does not deal the whole of a (64, 32) tile to 128 threads.")
    iterator = tiling.TileLoadIterator(tiling.TensorView.of(np.zeros((32, 76), np.float16)), thread_map)
    if 152 % (width := 2 * thread_map.elements_per_access):
        raise Error(f"An access of {width} bytes must start at a multiple of that, and a row takes 152 bytes.")
    if thread_map.steps > 4:
        return Verdict(False, f"A tile takes {thread_map.steps} steps. It can be done in fewer.", iterator)
    return Verdict(True, f"A tile takes {thread_map.steps} steps, and every access is aligned.")


@exercise
def predicate_the_edge(answer: Any) -> Verdict:
    x, tile = judges.sample(11, 13), np.full((16, 16), -1, np.float32)
    return judges.kernel(answer, 1, (16, 16), (x, *x.shape, tile), np.pad(x, [(0, 5), (0, 3)]))


@exercise
def one_too_far(answer: Any) -> Verdict:
    x = judges.sample(100)
    return judges.kernel(answer, 4, 32, (x, len(x), np.full(99, 100, x.dtype)), np.diff(x))


@exercise
def running_totals(answer: Any) -> Verdict:
    x = judges.sample(64)
    return judges.kernel(answer, 1, 64, (x, np.zeros_like(x)), x.cumsum(), global_sectors=32)


@exercise
def sums_of_rows(answer: Any) -> Verdict:
    x = judges.sample(32, 32)
    limits = {"global_sectors": 132, "shared_wavefronts": 64}
    return judges.kernel(answer, 1, 32, (x, np.zeros(32, x.dtype)), x.sum(axis=1), **limits)


@exercise
def unswizzled_strip(answer: Any) -> Verdict:
    cost = analysis.conflicts((16, 32), "ldmatrix.x4", "int8")
    why = "Eight rows span two lines, so each of the four matrices has a 2-way conflict."
    return judges.number(answer, cost.wavefronts, why, cost)


@exercise
def dye_the_water(answer: Any) -> Verdict:
    thread, offsets = np.arange(64), np.empty(64, int)
    offsets[thread * 13 % 64] = (thread * 40 + thread // 8) % 64
    return judges.table(answer, offsets.reshape(8, 8))
