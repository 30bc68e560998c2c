import os
import time
from contextlib import closing

import pytest

from cutlass_nb.bench import gpu, worker
from cutlass_nb.bench.ours import Ours
from cutlass_nb.bench.workload import Workload


def process_id(announce):
    return os.getpid()


def compare(announce, ordinal, problem, contenders, clock):
    """Each contender does what its name says."""
    for contender in contenders:
        announce(contender.name)
        if contender.name == "raises":
            raise RuntimeError("bad address")
        if contender.name == "exits":
            os._exit(1)
        if contender.name == "hangs":
            time.sleep(600)
    return [contender.row().timed("", [1]) for contender in contenders]


@pytest.fixture
def process():
    with closing(worker.Worker()) as process:
        yield process


def test_jobs_share_one_other_process(process):
    assert process.run(process_id) == process.run(process_id) != os.getpid()


def test_a_crash_costs_only_its_own_row(process, monkeypatch):
    monkeypatch.setattr(gpu, "_compare", compare)
    contenders = [Ours(name=name) for name in ("good", "raises", "exits")]
    rows = gpu.measure(process, Workload("int8", 1, 1, 1), contenders, "device", 0).rows
    assert [row.error for row in rows] == [None, "RuntimeError: bad address", "It ended its process."]


def test_a_hang_is_stopped_and_named(process, monkeypatch):
    process.run(compare, 0, None, [], "device")
    monkeypatch.setattr(worker, "TIMEOUT_SECONDS", 0.5)
    with pytest.raises(worker.Crash, match=r"hangs.*was stopped"):
        process.run(compare, 0, None, [Ours(name="hangs")], "device")
