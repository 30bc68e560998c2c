import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.hardware import ideal_wavefronts, wavefront_of_lane, wavefronts

LANES = np.arange(32)


def test_wavefronts_equal_an_h100s(reference):
    cases = reference("h100_wavefronts")
    assert [
        case for case in cases if wavefronts(case["addresses"], case["width"], case["op"]) != case["wavefronts"]
    ] == []


def test_many_warps_at_once(reference):
    cases = [case for case in reference("h100_wavefronts") if (case["op"], case["width"]) == ("load", 16)]
    counts = wavefronts([[case["addresses"] for case in cases]], 16)
    assert counts.tolist() == [[case["wavefronts"] for case in cases]]


@pytest.mark.parametrize(("width", "ideal"), [(1, 1), (4, 1), (8, 2), (16, 4)])
def test_consecutive_lanes_reach_the_ideal(width, ideal):
    assert wavefronts(LANES * width, width) == ideal_wavefronts(LANES * 128, width) == ideal


def test_idle_warps_and_no_warps():
    assert wavefronts([-1] * 32, 16) == 0
    assert wavefronts(np.zeros((0, 32), int), 8).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LANES[:8], 4), "32 on the last axis"),
        (([[0] * 32, [0]], 4), "different numbers"),
        ((LANES, 4), "bytes, not elements"),
        ((LANES * 4.0, 4), "whole numbers"),
        ((LANES * -4, 4), "negative"),
        ((LANES * 32, 32), "width in bytes"),
        ((LANES * 16, 16, "ldmatrix"), "Unknown op"),
        ((LANES * 16, 4, "ldmatrix.x4"), "width=16"),
    ],
)
def test_impossible_accesses_are_refused(arguments, message):
    with pytest.raises(cn.Error, match=message):
        wavefronts(*arguments)


def test_lanes_fill_the_measured_wavefronts_without_sharing_a_bank(reference):
    for case in reference("h100_wavefronts"):
        addresses = np.array(case["addresses"])
        turns = wavefront_of_lane(addresses, case["width"], case["op"])
        assert set(turns.tolist()) - {-1} == set(range(case["wavefronts"]))
        for turn in range(case["wavefronts"]):
            words = np.unique(addresses[turns == turn, None] + np.arange(case["width"]) >> 2)
            assert len(np.unique(words % 32)) == len(words)
