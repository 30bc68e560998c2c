import sys

import pytest

import cutlass_nb as cn
from cutlass_nb.bench import gpu
from cutlass_nb.bench.__main__ import main
from cutlass_nb.bench.results import Results, Row, Table


@pytest.fixture
def run_on(monkeypatch, tmp_path):
    """Runs the command on a pretended GPU, on which only cuBLASLt fails."""

    def measure(problem, contenders, clock):
        rows = [Row(c.name, error="No.") if c.name == "cublaslt" else Row(c.name, "", 1, 1, 1) for c in contenders]
        return Table(problem, clock, rows)

    def run(capability, arguments):
        monkeypatch.setattr(gpu, "capability", lambda: capability)
        monkeypatch.setattr(gpu, "empty_results", lambda: Results("", "", "", {}, {}))
        monkeypatch.setattr(gpu, "measure", measure)
        status = main([*arguments.split(), "--output", str(tmp_path / "out.json")])
        tables = Results.load(tmp_path / "out.json").tables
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


def test_an_empty_selection_is_an_error(run_on):
    with pytest.raises(cn.Error, match="runs on this GPU"):
        run_on(75, "--contenders interleaved_sm90")


@pytest.mark.parametrize("size", ["0", "100", "big"])
def test_sizes_are_multiples_of_128(size, capsys):
    with pytest.raises(SystemExit):
        main(["--sizes", size])
    assert "multiple of 128" in capsys.readouterr().err


def test_without_cupy_it_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(cn.Error, match="needs an NVIDIA GPU"):
        main([])
