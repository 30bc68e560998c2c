"""The notebooks as one course: their links, their index and their size."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
LESSONS = [path for path in NOTEBOOKS if path.name[0].isdigit()]
INDEX = ROOT / "notebooks/index.ipynb"
MINUTES = {"ten": 10, "fifteen": 15, "twenty": 20}


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def cells(path, kind):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == kind]


def prose(path):
    text = "\n".join(cells(path, "markdown")) if path.suffix == ".ipynb" else path.read_text("utf-8")
    return re.sub(r"```.*?```", "", text, flags=re.S)


def links(text):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", text))


def headings(path):
    return re.findall(r"^#+ (.+)$", prose(path), re.M)


def anchors(path):
    """JupyterLab's for a notebook, which keep capitals and punctuation. GitHub's for a page of the manual."""
    names = [heading.replace("`", "").replace(" ", "-") for heading in headings(path)]
    return names if path.suffix == ".ipynb" else [re.sub(r"[^\w-]", "", name.lower()) for name in names]


@each([*NOTEBOOKS, ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
def test_every_link_and_anchor_resolves(path):
    for link in links(prose(path)):
        name, _, anchor = unquote(link).partition("#")
        target = path.parent / name if name else path
        assert target.exists(), link
        assert not anchor or anchors(target).count(anchor) == 1, link


@each(NOTEBOOKS)
def test_a_notebook_is_under_a_megabyte(path):
    assert path.stat().st_size < 10**6


def test_the_index_links_to_every_notebook():
    assert {path.name for path in NOTEBOOKS if path != INDEX} <= set(links(prose(INDEX)))


@each(LESSONS)
def test_the_index_gives_a_lesson_s_own_title_and_time(path):
    number = int(path.name[:2])
    (row,) = re.findall(rf"^\| {number} \|(.+)\|$", prose(INDEX), re.M)
    link, _, needs, minutes = map(str.strip, row.split("|"))
    said = re.search(r"takes\s+about\s+(\w+)\s+minutes", cells(path, "markdown")[0])[1]
    assert link == f"[{headings(path)[0]}]({path.name})"
    assert int(minutes) == int(MINUTES.get(said, said))
    assert all(int(need) < number for need in re.findall(r"\d+", needs))


@each(LESSONS)
def test_a_lesson_ends_with_links_to_its_neighbours(path):
    place = LESSONS.index(path)
    wanted = [INDEX if lesson == path else lesson for lesson in LESSONS[max(place - 1, 0) : place + 2]]
    last = "".join(json.loads(path.read_bytes())["cells"][-1]["source"])
    assert links(last) == [target.name for target in wanted], "Run .ci/store_outputs.py --links-only on it."
    assert all(f"[{headings(target)[0]}]" in last for target in wanted if target != INDEX)


@each(LESSONS)
def test_a_lesson_has_two_or_three_exercises(path):
    assert sum("cn.check(" in cell for cell in cells(path, "code")) in (2, 3)


def test_links_follow_a_new_lesson_and_nothing_is_run(tmp_path):
    def write(name, title):
        content = [nbformat.v4.new_markdown_cell(f"# {title}\n\nText"), nbformat.v4.new_code_cell("1 / 0")]
        nbformat.write(nbformat.v4.new_notebook(cells=content), tmp_path / name)

    def relink():
        script = ROOT / ".ci/store_outputs.py"
        subprocess.run([sys.executable, script, "--links-only", "00_a.ipynb"], cwd=tmp_path, check=True)
        return prose(tmp_path / "00_a.ipynb")

    write("00_a.ipynb", "First")
    write("02_c.ipynb", "Third")
    assert relink().endswith("Next: [Third](02_c.ipynb)")
    write("01_b.ipynb", "Second")
    assert links(relink()) == ["index.ipynb", "01_b.ipynb"]
