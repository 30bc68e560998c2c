import pytest

import cutlass_nb as cn
from cutlass_nb.bench import gpu, results
from cutlass_nb.bench.__main__ import main
from cutlass_nb.bench.results import Comparison, Recording
from cutlass_nb.bench.suites import SUITES
from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.runtime import device


@pytest.fixture
def pretend(monkeypatch):
    """A pretended GPU, on which only cuBLASLt fails."""

    def measure(worker, problem, contenders, clock, ordinal):
        rows = [c.row(error="No.") if c.name == "cublaslt" else c.row().timed("", [1]) for c in contenders]
        return Comparison(problem, clock, rows)

    def install(capability):
        monkeypatch.setattr(gpu, "device", lambda: device.Device(Architecture.parse(f"sm_{capability}"), 1))
        monkeypatch.setattr(gpu, "blank_recording", lambda: Recording("today", f"card {capability}", "", {}, {}))
        monkeypatch.setattr(gpu, "_ordinal", lambda: 0)
        monkeypatch.setattr(gpu, "builds", lambda *_: {})
        monkeypatch.setattr(gpu.Worker, "run", lambda *_: None)
        monkeypatch.setattr(gpu, "measure", measure)

    return install


@pytest.fixture
def run_on(pretend, tmp_path):
    def run(capability, arguments):
        pretend(capability)
        status = main([*arguments.split(), "--output", str(tmp_path / "out.json")])
        tables = [table for recording in results.load(tmp_path / "out.json").values() for table in recording.tables]
        return status, [(table.problem.dtype, table.problem.m, [row.name for row in table.rows]) for table in tables]

    return run


def test_flags_and_the_gpu_select_what_runs(run_on):
    assert run_on(80, "--sizes 256 --contenders interleaved interleaved_sm90") == (
        0,
        [("int8", 256, ["interleaved"]), ("int4", 256, ["interleaved"]), ("int8", 128, ["interleaved"])],
    )


def test_a_failure_sets_the_status_and_the_rest_is_saved(run_on):
    names = ["cublaslt", "interleaved_sm90"]
    assert run_on(90, "--suites int8 --contenders cublaslt interleaved_sm90") == (
        1,
        [("int8", 4096, names), ("int8", 8192, names)],
    )


def test_a_run_replaces_its_suites_and_keeps_the_rest(run_on, tmp_path):
    run_on(90, "")
    run_on(80, "--suites mma")
    cards = {name: recording.card for name, recording in results.load(tmp_path / "out.json").items()}
    assert cards == dict.fromkeys(SUITES, "card 90") | {"mma": "card 80"}


def test_an_empty_selection_is_an_error(run_on):
    with pytest.raises(cn.Error, match="runs on this GPU"):
        run_on(75, "--contenders interleaved_sm90")


@pytest.mark.parametrize("sizes", [256, [256], (256, 256)])
def test_measure_draws_the_readers_gpu(pretend, sizes):
    pretend(80)
    figure = cn.bench.measure("scheduling", sizes)
    assert figure.get_suptitle() == "scheduling, measured on card 80, today"
    assert [axes.get_title("left") for axes in figure.axes] == ["float16, 256×256×256", "float16, 128×256×65536"]


@pytest.mark.parametrize("sizes", [0, 100, [], [2**20], "big", 256.5])
def test_sizes_are_multiples_of_128(sizes):
    with pytest.raises(cn.Error, match="size"):
        cn.bench.measure("mma", sizes)


def test_without_a_gpu_it_says_what_it_needs(monkeypatch):
    monkeypatch.setattr(device, "_find_obstacle", lambda: device._Obstacle("there is none"))
    assert not cn.bench.has_gpu()
    with pytest.raises(cn.Error, match=r"needs an NVIDIA GPU and CuPy, but there is none\. cn"):
        cn.bench.measure("mma")
