import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.course.exercises import judges
from cutlass_nb.course.exercises.verdict import EXERCISES, exercise
from cutlass_nb.layout import RowMajor


def transpose(body):
    head = "__global__ void k(const float* x, float* y) { int row = threadIdx.y, lane = threadIdx.x;"
    return cn.Kernel(f"{head}\n{body}\n}}", "k")


@pytest.mark.parametrize("name", EXERCISES)
def test_nonsense_is_turned_down_and_never_raises(name):
    things = [..., None, "", "(2,2", -7, np.nan, [], [[1], [2, 3]], {}, np.zeros((3, 3)), RowMajor, RowMajor()]
    functions = [lambda *_: None, lambda *_: 1 / 0, lambda *_: "text", lambda *_: 0, lambda *_: 10**30]
    for answer in [*things, *functions, cn.Kernel("__global__ void idle() {}", "idle")]:
        verdict = cn.check(name, answer)
        assert not verdict
        assert repr(verdict).startswith("✗ Not yet. ")
        assert " at 0x" not in verdict.message


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(cn.Error, match="Did you mean 'sliding-windows'"):
        cn.check("sliding_windows", 0)


def test_a_name_is_used_once():
    def sliding_windows(answer):
        return cn.Verdict(True, "")

    with pytest.raises(ValueError, match="Two exercises"):
        exercise(sliding_windows)


def test_the_picture_marks_exactly_the_wrong_cells():
    wanted = np.arange(12.0).reshape(3, 4)
    yours = wanted.copy()
    yours[1, 2], yours[2, 0] = np.nan, 0.5
    verdict = judges.table(yours, wanted)
    assert "2 of 12 offsets are wrong. The first is at row 1, column 2: it is nan, and should be 6." in verdict.message
    assert np.argwhere(verdict.picture.build().grids[0].colour).tolist() == [[1, 2], [2, 0]]
    assert cn.plot(verdict.picture).axes


@pytest.mark.parametrize(("guess", "said"), [(3, "more than 3"), (np.int8(5), "less than 5"), (4.0, "Right")])
def test_a_guess_is_told_which_way_to_go(guess, said):
    verdict = cn.check("pairs-of-lanes", guess)
    assert said in repr(verdict)
    assert "4-way" in verdict.picture.build(step=0).title


STAGED = "__shared__ float tile[32][33]; tile[row][lane] = x[32 * row + lane]; {} y[32 * row + lane] = tile[lane][row];"


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("", "1,024 of 1,024 results are wrong"),
        ("y[32 * lane + row] = x[32 * row + lane];", "1,152 global sectors"),
        ("y[1024] = 0;", "out of bounds"),
        (STAGED.format(""), "kernel.cu:2"),
        (STAGED.format("__syncthreads();"), "4,224 shared bytes"),
    ],
)
def test_a_kernel_must_be_right_safe_and_cheap(body, said):
    verdict = cn.check("half-a-swizzle", transpose(body))
    assert not verdict
    assert said in verdict.message
