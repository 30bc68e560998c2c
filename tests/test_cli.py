import io
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from cutlass_nb.cli import main

SIGNATURES = {"png": b"\x89PNG", "svg": b"<?xml", "PDF": b"%PDF", "html": b"<!doctype html>"}


@pytest.mark.parametrize("kind", SIGNATURES)
def test_show_writes_each_format(kind, tmp_path):
    path = tmp_path / f"my tile.{kind}"
    assert main(["show", "ColumnMajorInterleaved<4>", "--extent", "4x8", "--dtype", "8", "-o", str(path)]) == 0
    assert path.read_bytes().startswith(SIGNATURES[kind])


def test_the_installed_command(tmp_path):
    command = [Path(sys.executable).with_name("cutlass-nb"), "show", "(4,4):(1,2)", "-o", "tile.html"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "overlaps itself" in finished.stderr
    assert "(4,4):(1,2)" in (tmp_path / "tile.html").read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_from_standard_input(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("sA:\r\n(_4,_2):(_2,_1)\r\n".encode(encoding))))
    assert main(["show", "-", "-o", str(tmp_path / "a.html")]) == 0
    assert "<title>(4,2):(2,1)" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["(4,4):(4", "-o", "kept.png"], "Column 9"),
        (["RowMajor", "--extent", "four", "-o", "kept.png"], "whole numbers"),
        (["8:1", "-o", "kept.txt"], "End its name"),
        (["8:1", "-o", "missing/kept.png"], "No such file"),
        (["8:1", "-o", "folder.png"], "Is a directory"),
    ],
)
def test_a_failure_names_its_cause_and_changes_no_file(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("kept.png").write_text("kept")
    Path("folder.png").mkdir()
    assert main(["show", *arguments]) == 1
    assert cause in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.png", "kept.png"]
    assert Path("kept.png").read_text() == "kept"


def test_the_module_gives_the_version():
    said = subprocess.check_output([sys.executable, "-m", "cutlass_nb", "--version"], text=True)
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert said == f"cutlass-nb {project['version']}\n"


def test_bench_takes_the_benchmarks_own_options(capsys):
    with pytest.raises(SystemExit):
        main(["bench", "--sizes", "many"])
    assert "cutlass-nb bench: error: argument --sizes" in capsys.readouterr().err
