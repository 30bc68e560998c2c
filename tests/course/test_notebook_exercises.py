"""Every exercise, as its notebook has it: the starting point fails, and the solution and other right answers pass."""

import re

import pytest

import cutlass_nb as cn
from cutlass_nb.course.exercises.verdict import EXERCISES
from tests.course.answers import ANSWERS, Body, Change, Miss
from tests.course.notebooks import LESSONS, exercises, replaced, run

WRITTEN = {each.name: each for path in LESSONS for each in exercises(path)}


def verdict_of(sources):
    return run(["import numpy as np\nimport cutlass_nb as cn", *sources])[-1].value


def verdict_on(name, answer):
    sources = WRITTEN[name].cells
    if isinstance(answer, Body):
        head = re.match(r".*__global__[^{]*{", sources[0], re.S)[0]
        return verdict_of([f"{head}\n{answer}\n}}", *sources[1:]])
    if isinstance(answer, Change):
        for old, new in answer.items():
            sources = replaced(sources, old, new)
        return verdict_of(sources)
    return cn.check(name, answer)


def is_drawn(verdict):
    return verdict.picture is None or cn.show(verdict.picture, **verdict.options).scene.grids


def answers(missing):
    every = [(name, index, each) for name, given in ANSWERS.items() for index, each in enumerate(given)]
    chosen = [
        pytest.param(name, each, id=f"{name}-{i}") for name, i, each in every if isinstance(each, Miss) == missing
    ]
    return pytest.mark.parametrize(("name", "answer"), chosen)


@pytest.mark.parametrize("name", WRITTEN)
def test_the_starting_point_fails_and_the_solution_passes(name):
    assert verdict_of(WRITTEN[name].cells).right is False
    assert (verdict := verdict_of(WRITTEN[name].solved())).right is True, verdict


@answers(missing=False)
def test_another_right_answer_passes(name, answer):
    assert (verdict := verdict_on(name, answer)), verdict


@answers(missing=True)
def test_a_near_miss_is_told_why(name, answer):
    verdict = verdict_on(name, answer.answer)
    assert not verdict
    assert answer.told in verdict.message
    assert is_drawn(verdict)


def test_no_verdict_advises_the_barrier_that_its_question_forbids():
    verdict = verdict_of(WRITTEN["move-the-barrier"].cells)
    assert "race" in verdict.message
    assert "__syncthreads" not in verdict.message + repr(verdict.picture)


def test_each_exercise_is_in_one_notebook_and_has_other_answers():
    assert sorted(each.name for path in LESSONS for each in exercises(path)) == sorted(EXERCISES)
    assert {name: {isinstance(each, Miss) for each in given} for name, given in ANSWERS.items()} == {
        name: {False, True} for name in EXERCISES
    }
