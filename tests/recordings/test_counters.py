"""The profile against Nsight Compute. docs/emulator.md explains each kind of difference."""

import pytest

from tests.recordings.harness import FAMILIES, cases, recording
from tests.recordings.record import METRICS

COUNTED = {f"{family}.{case.name}": (family, case) for family in FAMILIES for case in cases(family) if case.counted}

# By case: the counter that differs, and the kind of difference.
KNOWN_DIFFERENCES = {
    "algorithms.spmv_by_thread": {"sectors": "Unrolling"},
    "cutlass.sm80_multistage": {"wavefronts": "Scattered copies"},
}


def measured(family, case):
    counters = recording(family)[0]["cases"][case.name]["counters"]
    return {name: sum(counters[metric] for metric in terms) for name, terms in METRICS.items()}


@pytest.mark.parametrize("name", COUNTED)
def test_counts_equal_nsight_computes(name):
    family, case = COUNTED[name]
    profile = case.compiled("emulator").profile(case.grid, case.block, case.fresh_arguments(), case.shared_mem)
    ours, theirs = {"wavefronts": profile.shared_wavefronts, "sectors": profile.global_sectors}, measured(family, case)
    differing = {counter for counter in ours if ours[counter] != theirs[counter]}
    assert differing == set(KNOWN_DIFFERENCES.get(name, {})), f"{ours} against Nsight Compute's {theirs}"
