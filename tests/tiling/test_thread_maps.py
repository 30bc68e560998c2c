import itertools

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.tiling import (
    PitchLinearStripminedThreadMap,
    PitchLinearWarpRakedThreadMap,
    TileTraitsContiguousMajor,
    TileTraitsStandard,
    TileTraitsStrideMajor,
    TileTraitsWarpRake,
)


@pytest.mark.reference("thread_maps")
def test_matches_cutlass(case):
    arguments = {
        key: case[key] for key in ("shape", "threads", "warp_arrangement", "elements_per_access") if key in case
    }
    thread_map = getattr(cn.tiling, case["type"].split("::")[-1])(**arguments)
    assert list(thread_map.iterations) == case["iterations"]
    assert list(thread_map.delta) == case["delta"]
    assert thread_map.initial_offsets.tolist() == case["initial_offsets"]
    assert thread_map.covers_tile
    assert thread_map in {thread_map}


@pytest.mark.parametrize(
    ("thread_map", "iterations", "delta", "thread_33"),
    [
        (TileTraitsStrideMajor((16, 8), 64), (1, 2), (1, 4), [1, 2]),
        (TileTraitsContiguousMajor((128, 3), 64), (2, 3), (64, 1), [33, 0]),
        (TileTraitsWarpRake((64, 8), 128), (2, 2), (32, 4), [1, 1]),
        (TileTraitsWarpRake((256, 2), 128, 2), (2, 1), (64, 2), [130, 0]),
        (TileTraitsStandard((16, 8), 64), (1, 2), (1, 4), [1, 2]),
        (TileTraitsStandard((64, 8), 128), (2, 2), (32, 4), [1, 1]),
        (TileTraitsStandard((80, 2), 40), (2, 2), (40, 1), [33, 0]),
    ],
    ids=str,
)
def test_tile_traits(thread_map, iterations, delta, thread_33):
    assert (thread_map.iterations, thread_map.delta) == (iterations, delta)
    assert thread_map.initial_offsets[33].tolist() == thread_33


def test_contiguous_iterations_come_first():
    coordinates = PitchLinearStripminedThreadMap((64, 2), 32).coordinates
    assert coordinates[:, 1].tolist() == [[1, 0], [33, 0], [1, 1], [33, 1]]


@pytest.mark.parametrize(
    "kind",
    [
        PitchLinearStripminedThreadMap,
        TileTraitsStandard,
        lambda s, t, e: PitchLinearWarpRakedThreadMap(s, t, (8, 4), e),
    ],
)
def test_no_element_is_touched_twice_and_gaps_are_reported(kind):
    built = 0
    for *shape, threads, width in itertools.product((8, 64, 96, 256), (1, 4, 12), (32, 48, 64, 96, 256), (1, 2)):
        try:
            thread_map = kind(shape, threads, width)
        except cn.Error:
            continue
        built += 1
        elements = thread_map.element_coordinates.reshape(-1, 2)
        visits = np.zeros(shape, int)
        np.add.at(visits, tuple(elements[(elements < shape).all(axis=1)].T), 1)
        assert visits.max() == 1
        assert thread_map.covers_tile == visits.all()
    assert built > 20


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (PitchLinearStripminedThreadMap, ((30, 4), 32, 4), "multiple of elements_per_access"),
        (PitchLinearStripminedThreadMap, ((24, 4), 32), "multiple of the accesses in a row"),
        (PitchLinearStripminedThreadMap, ((32, 4), 0), "threads must be an integer from 1"),
        (PitchLinearStripminedThreadMap, (32, 32), "must be 2 integers"),
        (PitchLinearStripminedThreadMap, ((2**20, 2**20), 32), "the limit is"),
        (PitchLinearWarpRakedThreadMap, ((8, 4), 16, (8, 4)), "one whole warp"),
        (PitchLinearWarpRakedThreadMap, ((8, 4), 64, (8, 4)), "fewer threads"),
        (PitchLinearWarpRakedThreadMap, ((8, 6), 32, (8, 4)), "a warp's height"),
        (PitchLinearWarpRakedThreadMap, ((8, 4), 32, 8), "warp_arrangement"),
        (TileTraitsStrideMajor, ((16, 3), 32), "accesses in the tile"),
        (TileTraitsWarpRake, ((32, 3), 48), "multiple of a warp"),
    ],
)
def test_bad_arguments(kind, arguments, message):
    with pytest.raises(cn.Error, match=message):
        kind(*arguments)
