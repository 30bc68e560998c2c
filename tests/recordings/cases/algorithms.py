"""Everyday kernels. Floats are small multiples of a power of two, so that sums and products are exact."""

import re
from pathlib import Path

import numpy as np

from tests.recordings.harness import Case

SECTIONS = re.split(r"^////.*\n", Path(__file__).with_suffix(".cu").read_text(), flags=re.MULTILINE)
SOURCES = {name: text.strip() for text in SECTIONS for name in re.findall(r"__global__ void (\w+)", text)}


def case(name, grid, block, *arguments, counted=True, **options):
    """An argument is a number, or a function of the generator that makes an array or a tuple of arrays."""

    def make(rng):
        made = [argument(rng) if callable(argument) else argument for argument in arguments]
        return tuple(each for group in made for each in (group if isinstance(group, tuple) else [group]))

    return Case(name, SOURCES[name], name, grid, block, make, counted=counted, **options)


def drawn(shape, dtype="i4", low=-9, high=10, scale=1):
    return lambda rng: (rng.integers(low, high, shape) * scale).astype(dtype)


def blank(shape, dtype="i4", value=0):
    return lambda rng: np.full(shape, value, dtype)


def ascending(n):
    return lambda rng: np.sort(rng.integers(0, 999, n)).astype("i4")


def distinct(shape):
    return lambda rng: np.argsort(rng.integers(0, 2**62, shape)).astype("f4")


def sparse(n, longest, weighted=True):
    def make(rng):
        starts = np.cumsum([0, *rng.integers(0, longest, n)]).astype("i4")
        columns = drawn(starts[-1], low=0, high=n)(rng)
        return (starts, columns, drawn(starts[-1], "f4")(rng)) if weighted else (starts, columns)

    return make


def squares_of_triangles(rng):
    lower = np.tril(rng.integers(1, 6, (3, 12, 12)))
    return (lower @ lower.transpose(0, 2, 1)).astype("f8")


def hash_table(rng):
    table = np.full(512, 2**32 - 1, "u4")
    for key in np.unique(rng.integers(0, 900, 400)).tolist():
        slot = key * 2654435761 % 2**32 >> 23
        while table[slot] != 2**32 - 1:
            slot = (slot + 1) % 512
        table[slot] = key
    return table


def matrices(n, dtype="f4"):
    return drawn((n, n), dtype), drawn((n, n), dtype), blank((n, n), "f4"), n


def road_map(rng):
    return (rng.integers(1, 99, (24, 24)) * (1 - np.eye(24))).astype("i4")


def within(epsilons):
    """For kernels with `ex2`, `rsqrt` or products that ptxas may fuse: rounding, on the largest result's scale."""

    def compare(actual, recorded, position):
        tolerance = epsilons * float(np.finfo(actual.dtype).eps * np.abs(recorded).max())
        np.testing.assert_allclose(actual.astype("f8"), recorded.astype("f8"), rtol=0, atol=tolerance)

    return compare


TEXT = drawn(3001, "u1", 32, 127)
CASES = [
    case("hillis_steele", 3, 256, drawn(700), blank(700), 700),
    case("blelloch", 1, 256, drawn(512), blank(512), 512, shared_mem=4 * 512),
    case("blelloch_padded", 1, 256, drawn(512), blank(512), 512, shared_mem=4 * 528),
    case("shuffle_scan", 3, 320, drawn(900), blank(900), 900),
    case("look_back", 12, 32, drawn(384, low=0), blank(384), blank(12), blank(1), counted=False),
    case("reduce_interleaved", 4, 256, drawn(1000, "f4"), blank(4, "f4"), 1000, shared_mem=1024),
    case("dot_double", 3, 128, drawn(2000, "f8"), drawn(2000, "f8"), blank(1, "f8"), 2000),
    case("argmax", 7, 64, distinct((7, 150)), blank(7), 150),
    case("bitonic_sort", 2, 256, drawn(512, high=999)),
    case("radix_sort", 2, 192, drawn(384, "u4", 0, 1024), 10),
    case("merge_path", 3, 64, ascending(500), 500, ascending(333), 333, blank(833)),
    case("histogram_global", 4, 96, TEXT, blank(256, "u4"), 3001),
    case("histogram_shared", 4, 96, TEXT, blank(256, "u4"), 3001),
    case("compact", 1, 128, drawn(777), blank(777), 777),
    case("stencil_1d", 5, 128, drawn(601), blank(601), 601),
    case("jacobi_2d", (3, 4), (16, 8), drawn((30, 45), "f4"), blank((30, 45), "f4"), 45, 30),
    case("laplace_3d", (2, 3, 3), (10, 6, 6), drawn((13,) * 3, "f8"), blank((13,) * 3, "f8"), 13),
    case("blur", (3, 2), (16, 16), drawn((27, 41), "u1", 0, 256), blank((27, 41), "u1"), 41, 27),
    case("fir", 3, 64, drawn(778, "f4"), drawn(11, "f4"), blank(768, "f4")),
    case("transpose_naive", (4, 3), (16, 16), drawn((37, 50), "f4"), blank((50, 37), "f4"), 37, 50),
    case("transpose_tiled", (2, 2), (32, 8), drawn((37, 50), "f4"), blank((50, 37), "f4"), 37, 50),
    case("transpose_shorts", (3, 2), (32, 8), drawn((64, 70), "i2"), blank((70, 64), "i2"), 64, 70),
    case("softmax", 5, 128, drawn((5, 300), "f4", scale=0.25), blank((5, 300), "f4"), 300, compare=within(16)),
    case(
        "layer_norm",
        3,
        (32, 4),
        *(drawn((10, 128), "f4"), drawn(128, "f4"), blank((10, 128), "f4"), 10),
        compare=within(16),
    ),
    case(
        "causal_attention",
        40,
        64,
        *[drawn((40, 18), "f4", scale=0.125)] * 3,
        *(blank((40, 18), "f4"), 18),
        compare=within(32),
    ),
    case(
        "flash_attention",
        2,
        32,
        *[drawn((64, 16), "f2", scale=0.125)] * 3,
        *(blank((64, 16), "f2"), 64),
        compare=within(1),
    ),
    case("spmv_by_thread", 3, 64, sparse(170, 12), drawn(170, "f4"), blank(170, "f4"), 170),
    case("spmv_by_warp", 13, 128, sparse(50, 90), drawn(50, "f4"), blank(50, "f4"), 50),
    case("bfs_step", 3, 128, sparse(300, 7, False), *[drawn(300, "?", 0, 2)] * 2, blank(300, "?"), 300),
    case("n_body", 2, 64, drawn((128, 4), "f4", low=1), blank((128, 3), "f4"), 128, compare=within(64)),
    case("fft", 2, 128, drawn((2, 256, 2), "f4"), compare=within(16)),
    case("mandelbrot", (5, 4), (12, 10), blank((35, 55), "u2"), 55, 35),
    case("hash_insert", 3, 128, drawn(350, "u4", 0, 9999), blank(512, "u4", 2**32 - 1), 350),
    case("hash_find", 3, 128, drawn(350, "u4", 0, 900), hash_table, blank(350), 350),
    case("edit_distance", 3, 64, drawn(45, "i1", 65, 69), 45, drawn((3, 38), "i1", 65, 69), 38, blank(3)),
    case("cholesky", 3, (12, 12), squares_of_triangles),
    case("floyd_warshall", 1, (24, 24), road_map),
    case("sgemm_naive", (2, 5), (32, 8), *matrices(35)),
    case("sgemm_tiled", (3, 3), (16, 16), *matrices(40)),
    case("sgemm_padded", (3, 3), (16, 16), *matrices(40)),
    case("sgemm_registers", (2, 2), 64, *matrices(64)),
    case("particles", 2, 128, drawn((200, 7), "f4"), 0.5, 200),
    case("nearest_centre", 3, 96, drawn((250, 3), "f4"), drawn((11, 3), "f4"), blank(250), 250, 11, shared_mem=132),
    case("grey", 4, 256, drawn((999, 3), "u1", 0, 256), blank((999, 4), "u1"), 999),
    case("embedding", 2, 64, drawn((90, 20), "f4"), drawn(70, "i8", 0, 90), blank((70, 20), "f4"), 5, 70),
    case("running_median", 3, 100, drawn(280, high=99), blank(272), 9, 280),
    case("cub_scan", 2, 128, drawn(1024), blank(1024)),
    case("pipelined_gemv", 1, 64, drawn(24, "f4"), drawn((24, 64), "f4"), blank(64, "f4"), 24),
    case("wmma_gemm", (2, 2), 128, *matrices(64, "f2")),
]
