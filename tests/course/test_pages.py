"""`cutlass-nb lab`, and the wheel that it copies the course from."""

import errno
import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from cutlass_nb.cli import main
from cutlass_nb.course import pages

ROOT = Path(__file__).parents[2]
TOUR, BANKS = "notebooks/00_tour.ipynb", "notebooks/03_banks.ipynb"
START = "--LabApp.default_url=/lab/tree/notebooks/index.ipynb"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def broken_links(folder):
    for page in [*folder.rglob("*.md"), *folder.rglob("*.ipynb")]:
        text = page.read_text()
        if page.suffix == ".ipynb":
            cells = json.loads(text)["cells"]
            text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
        links = re.findall(r"\]\((?!https?:)([^)#\s]+)", re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.S))
        yield from (f"{page.name}: {link}" for link in links if not (page.parent / link).exists())


def copy(folder):
    return main(["lab", str(folder), "--copy-only"])


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A course of two lessons, whose texts the test may change."""
    root = tmp_path / "release"
    (root / "notebooks").mkdir(parents=True)
    for name in (TOUR, BANKS):
        (root / name).write_text("first")
    monkeypatch.setattr(pages, "ROOT", root)
    return root


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Where JupyterLab was started, and with which arguments."""
    calls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        os, "execv", lambda _, words: calls.append((Path.cwd(), words[words.index("jupyterlab") + 1 :]))
    )
    return calls


def test_a_wheel_made_from_the_sdist_holds_the_package_and_the_course(tmp_path):
    def build(kind, source):
        command = [sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", tmp_path / kind]
        subprocess.run(command, cwd=source, check=True)
        return next((tmp_path / kind).iterdir())

    with tarfile.open(build("sdist", ROOT)) as sdist:
        sdist.extractall(tmp_path / "source", filter="data")
    with zipfile.ZipFile(build("wheel", next((tmp_path / "source").iterdir()))) as wheel:
        wheel.extractall(tmp_path / "installed")
    package = {name for name in contents(ROOT / "cutlass_nb") if "__pycache__" not in name}
    assert package <= set(contents(tmp_path / "installed" / "cutlass_nb"))

    command = [sys.executable, "-m", "cutlass_nb", "lab", tmp_path / "my course", "--copy-only"]
    subprocess.run(command, cwd=tmp_path / "installed", check=True)
    copied = contents(tmp_path / "my course")
    assert set(copied) == {pages.RECORD, *pages.files()}
    assert {f"notebooks/{path.name}" for path in ROOT.glob("notebooks/*.ipynb")} <= set(copied)
    assert copied[TOUR] == next(tmp_path.glob(f"source/*/{TOUR}")).read_bytes()
    assert list(broken_links(tmp_path / "my course")) == []


def test_an_upgrade_refreshes_only_what_the_reader_left_alone(release, tmp_path, capsys):
    folder = tmp_path / "course"
    copy(folder)
    (folder / TOUR).write_text("mine")
    for text in ("second", "third"):
        for name in (TOUR, BANKS, "notebooks/new.ipynb"):
            (release / name).write_text(text)
        assert copy(folder) == 0
        assert [(folder / name).read_text() for name in (TOUR, BANKS, "notebooks/new.ipynb")] == ["mine", text, text]
        assert capsys.readouterr().out.endswith(f"rename yours:\n  {TOUR}\n")

    (folder / TOUR).rename(folder / "mine.ipynb")
    copy(folder)
    assert (folder / TOUR).read_text() == "third"


@pytest.mark.parametrize("record", [None, b"", b"[]", b"\xff", b'{"version": 1, "sha256": 3}'])
def test_with_no_sound_record_nothing_is_replaced(release, tmp_path, record):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / TOUR).write_text("mine")
    (tmp_path / BANKS).symlink_to("elsewhere")
    if record is not None:
        (tmp_path / pages.RECORD).write_bytes(record)
    assert pages.copy_to(tmp_path).kept == [TOUR, BANKS]
    assert (tmp_path / TOUR).read_text() == "mine"


def test_a_newer_record_is_left_alone(release, tmp_path, capsys):
    (tmp_path / pages.RECORD).write_text('{"version": 2}')
    before = contents(tmp_path)
    assert copy(tmp_path) == 1
    assert "newer cutlass-nb" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_every_file_whole(release, tmp_path, monkeypatch, capsys):
    def fill(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    copy(tmp_path / "course")
    before = contents(tmp_path / "course")
    (release / TOUR).write_text("second")
    monkeypatch.setattr(Path, "write_bytes", fill)
    assert copy(tmp_path / "course") == 1
    assert "No space left" in capsys.readouterr().err
    assert contents(tmp_path / "course") == before


def test_a_file_is_no_folder(release, capsys):
    assert copy(release / TOUR) == 1
    assert "it is a file" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "folder", "passed_on"),
    [
        ("", "cutlass-nb-course", ""),
        ("--port 9000", "cutlass-nb-course", "--port 9000"),
        ("mine --no-browser --port 9000", "mine", "--no-browser --port 9000"),
        ("--no-browser mine", "mine", "--no-browser"),
        ("--port=9000 mine", "mine", "--port=9000"),
    ],
)
def test_jupyterlab_starts_in_the_copy(release, started, tmp_path, words, folder, passed_on):
    assert main(["lab", *words.split()]) == 0
    assert started == [(tmp_path / folder, [START, *passed_on.split()])]

    main(["lab"])  # from inside the copy, which must not get a copy of its own
    assert started[1][0] == tmp_path / folder


def test_a_clone_is_opened_as_it_is_at_its_index(release, started):
    (release / "notebooks/index.ipynb").write_text("index")
    before = contents(release)
    main(["lab", str(release)])
    assert started == [(release, [START])]
    assert contents(release) == before


def test_without_jupyterlab_nothing_is_copied(started, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    assert main(["lab"]) == 1
    assert "pip install jupyterlab" in capsys.readouterr().err
    assert contents(tmp_path) == {}
