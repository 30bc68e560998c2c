"""Every exercise, as its notebook has it: the starting point fails, and the solution passes."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from IPython.core.inputtransformer2 import TransformerManager

import cutlass_nb as cn
from cutlass_nb.course.exercises.verdict import EXERCISES
from cutlass_nb.runtime.cell import kernels_of

FOLDED = re.compile(
    r"<details>\n<summary>Hint</summary>\n\n.+?\n\n</details>\n\n"
    r"<details>\n<summary>Solution</summary>\n\n(.+?)\n\n</details>",
    re.S,
)


class Written(NamedTuple):
    name: str
    cells: list[str]
    folded: str


def exercises_of(path):
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(path.read_text("utf-8"))["cells"]]
    found, code = [], None
    for kind, text in cells:
        if code is None:
            code = [] if re.search(r"^## Exercises$", text, re.M) else None
        elif kind == "code":
            code.append(text)
        elif text.startswith("<details>"):
            found.append(Written(re.search(r'^cn\.check\("(.+?)", .*\)\Z', code[-1], re.M)[1], code, text))
            code = []
    assert not code, f"{path.name} ends in an exercise with no solution"
    return found


LESSONS = {path.stem: exercises_of(path) for path in sorted(Path(__file__).parents[2].glob("notebooks/[0-9]*.ipynb"))}
WRITTEN = [each for lesson in LESSONS.values() for each in lesson]
every_exercise = pytest.mark.parametrize("written", WRITTEN, ids=lambda written: written.name)


def verdict_of(cells):
    """IPython translates the cells, but no shell is started: it would outlive the test."""

    class Shell:
        def run_cell_magic(self, magic, line, cell):
            assert magic == "cuda"
            names.update(kernels_of(line, "\n" + cell, warn=pytest.fail))

    names = {"np": np, "cn": cn, "get_ipython": Shell}
    body, _, last = cells[-1].rpartition("\n")
    for cell in [*cells[:-1], body]:
        exec(TransformerManager().transform_cell(cell), names)
    return eval(last, names)


def solved(written):
    cells = written.cells
    for language, block in re.findall(r"^```(python|diff)\n(.*?)\n```$", FOLDED.match(written.folded)[1], re.S | re.M):
        if language == "python":
            cells = [*cells, block + "\n" + written.cells[-1].splitlines()[-1]]
        else:
            old, new = ("".join(f"{line[1:]}\n" for line in block.splitlines() if line[:1] != other) for other in "+-")
            assert sum(f"{cell}\n".count(old) for cell in cells) == 1, f"this must match one place:\n{old}"
            cells = [f"{cell}\n".replace(old, new).rstrip() for cell in cells]
    return cells


@every_exercise
def test_the_starting_point_fails(written):
    verdict = verdict_of(written.cells)
    assert verdict.right is False
    assert repr(verdict) == repr(verdict_of(written.cells))


@every_exercise
def test_the_solution_passes(written):
    verdict = verdict_of(solved(written))
    assert verdict.right is True, verdict


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("move-the-barrier", "= next;", "= next; __syncthreads();", "a new barrier"),
        ("add-the-slices", "d[lane] = sum;", "atomicAdd(d + lane, sum);", "Store it once"),
    ],
)
def test_an_edit_that_breaks_the_question_s_rule_fails(name, old, new, said):
    (written,) = (each for each in WRITTEN if each.name == name)
    verdict = verdict_of([cell.replace(old, new) for cell in written.cells])
    assert not verdict
    assert said in verdict.message


def test_each_exercise_is_in_one_notebook():
    assert sorted(each.name for each in WRITTEN) == sorted(EXERCISES)


def test_a_lesson_with_exercises_has_two_or_three():
    assert {name: len(lesson) for name, lesson in LESSONS.items() if len(lesson) not in (0, 2, 3)} == {}
