import collections
import functools
import gc
import gzip
import json
import random
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import cutlass_nb as cn
from cutlass_nb.runtime import device

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@functools.cache
def reference_cases(table):
    with gzip.open(Path(__file__).parent / "data" / f"{table}.json.gz") as file:
        return json.load(file)


def pytest_generate_tests(metafunc):
    """`@pytest.mark.reference("table", field=value)` runs a test once for each matching `case` of tests/data."""
    if marker := metafunc.definition.get_closest_marker("reference"):
        wanted = marker.kwargs.items()
        cases = [
            case
            for case in reference_cases(*marker.args)
            if all(key in case and value in (..., case[key]) for key, value in wanted)
        ]
        assert cases, f"no case matches {marker}"
        metafunc.parametrize("case", cases)


@pytest.fixture(scope="session")
def reference():
    """All the cases of a table in tests/data, by its name."""
    return reference_cases


def gpu_capability():
    try:
        return device.current(device.choose_backend("gpu")).arch.capability
    except cn.Error:
        return None


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="run every case of the tests marked 'sampled'")


def beyond_the_sample(items):
    """Two thirds of the cases of each test that is marked `sampled`, and the same ones in every run."""
    cases = collections.defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and not item.get_closest_marker("gpu"):
            cases[item.function].append(item)
    return {item for each in cases.values() for item in random.Random(0).sample(each, 2 * len(each) // 3)}


def pytest_collection_modifyitems(config, items):
    """Tests for a GPU that this machine lacks are left out, and so are most cases of the sampled ones."""
    capability = gpu_capability()
    lacking = {"gpu": capability is None, "hopper": capability != 90}
    left_out = {item for item in items if any(lacking.get(mark.name) for mark in item.iter_markers())}
    if not config.getoption("--all-cases"):
        left_out |= beyond_the_sample(items)
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    """Hides the tests and their tables from the garbage collector, which takes half a second over them each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    return request.param
