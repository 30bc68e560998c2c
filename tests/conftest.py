import functools
import gzip
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
