import os
import subprocess
import sys

import nbformat
import pytest

import cutlass_nb as cn
from tests.course.notebooks import run

IMPORTS = "import numpy as np\nimport cutlass_nb as cn"


def claimed(check):
    return f'x = np.arange(99)\nwith cn.claim("all is well"):\n    {check}\n"the picture"'


def test_a_true_claim_is_silent():
    assert run([IMPORTS, claimed("assert x.size == 99")])[1] == ("", "the picture")


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("assert x.size == 32", "x.size is 99"),
        ("assert x[0] == 0\n    assert (\n        x[1]\n        > 5\n    )", "x[1] is 1"),
        ("for i in (0, 7): assert x[i] == 0", "x[i] is 7"),
        ("assert x.tolist() == []", "this is false: x.tolist() == []"),
        ("assert not x.any()", "this is false: not x.any()"),
        ("assert x[100] == 0", "cannot be checked (IndexError"),
        ("np.testing.assert_equal(x, 0)", "one of its assertions is false"),
    ],
)
def test_a_false_claim_says_what_differs_and_the_cell_goes_on(check, said):
    printed, value = run([IMPORTS, claimed(check)])[1]
    assert "The text says that all is well." in printed
    assert said in printed
    assert "AssertionError" not in printed
    assert value == "the picture"


def test_a_cell_that_was_skipped_is_not_taken_for_an_edit():
    with pytest.raises(NameError):
        run([IMPORTS, claimed("assert profile")])


def test_a_false_claim_raises_when_outputs_are_stored(monkeypatch):
    monkeypatch.setenv("CUTLASS_NB_STRICT", "1")
    with pytest.raises(AssertionError), cn.claim("all is well"):
        assert os.sep == ""


def test_a_false_claim_fails_nbval_even_if_outputs_are_not_compared(tmp_path):
    sources = [IMPORTS, claimed("assert x.size == 99"), claimed("assert x.size == 32")]
    nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)]), tmp_path / "a.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "a.ipynb"]
    assert "1 failed, 2 passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
