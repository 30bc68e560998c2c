"""Programs and files made with a release keep working. Each release wrote its own folder in tests/data/releases."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from cutlass_nb.bench import results
from cutlass_nb.cli import main
from tests.release.interface import describe

RELEASES = sorted((Path(__file__).parents[1] / "data" / "releases").iterdir())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")

pytestmark = pytest.mark.xdist_group("releases")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def then(release):
    return json.loads(gzip.decompress((release / "interface.json.gz").read_bytes()))


@pytest.fixture(scope="module")
def now():
    return describe()


def breaks(old, new):
    """The ways in which a call that fitted the parameters `old` could fail, or mean something else, with `new`."""
    by_name = {name: (kind, default) for name, kind, default in new}
    for place, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            if kind not in [each[1] for each in new]:
                yield f"*{name} is gone"
        elif name not in by_name:
            yield f"{name} is gone"
        elif kind in POSITIONAL and (place >= len(new) or new[place][0] != name or by_name[name][0] not in POSITIONAL):
            yield f"{name} has moved"
        elif default not in (None, by_name[name][1]):
            yield f"the default of {name} has changed"
    known = [name for name, _, _ in old]
    for name, kind, default in new:
        if name not in known and default is None and not kind.startswith("VAR_"):
            yield f"{name} is new and required"


@pytest.mark.parametrize(
    ("new", "fault"),
    [
        ([["a", "POSITIONAL_OR_KEYWORD", "1"], ["b", "KEYWORD_ONLY", "2"]], None),
        ([["b", "POSITIONAL_OR_KEYWORD", "2"], ["a", "POSITIONAL_OR_KEYWORD", "1"]], "a has moved"),
        ([["a", "KEYWORD_ONLY", "1"]], "a has moved"),
        ([["a", "POSITIONAL_OR_KEYWORD", "3"]], "the default of a has changed"),
        ([["a", "POSITIONAL_OR_KEYWORD", "1"], ["b", "KEYWORD_ONLY", None]], "b is new and required"),
        ([], "a is gone"),
    ],
)
def test_a_break_is_noticed(new, fault):
    assert next(breaks([["a", "POSITIONAL_OR_KEYWORD", "1"]], new), None) == fault


def test_every_name_is_still_there(then, now):
    assert [name for name in then["names"] if name not in now["names"]] == []
    assert then["constants"].items() <= now["constants"].items()
    assert [pair for pair in then["subclasses"] if pair not in now["subclasses"]] == []


def test_every_call_still_fits(then, now):
    calls = {name: old for name, old in then["names"].items() if old is not None and name in now["names"]}
    assert len(calls) > 500
    assert [f"{name}: {why}" for name, old in calls.items() for why in breaks(old, now["names"][name] or [])] == []


def test_the_command_takes_every_flag(then, now):
    lost = {command: set(flags) - set(now["flags"][command]) for command, flags in then["flags"].items()}
    assert not any(lost.values()), lost


def test_benchmark_results_open_whole(release, tmp_path):
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    results.save(results.load(release / "results.json"), tmp_path / "again.json")
    stored, again = (json.loads(path.read_text()) for path in (release / "results.json", tmp_path / "again.json"))
    assert holds(again["suites"], stored["suites"])


def test_a_course_folder_is_updated_around_its_readers_edits(release, tmp_path):
    shutil.unpack_archive(release / "course.zip", tmp_path)
    edited, untouched = tmp_path / "notebooks" / "index.ipynb", tmp_path / "docs" / "architecture.md"
    edited.write_bytes(edits := edited.read_bytes().replace(b"lesson", b"LESSON"))
    released = untouched.read_bytes()
    assert main(["lab", "--copy-only", str(tmp_path)]) == 0
    assert edited.read_bytes() == edits
    assert released != untouched.read_bytes() == (Path(__file__).parents[2] / "docs" / "architecture.md").read_bytes()
