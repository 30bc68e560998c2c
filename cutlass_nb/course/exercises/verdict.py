"""`cn.check`, the `Verdict` that it returns, and the registry of exercises in which it looks a name up."""

import difflib
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.runtime.cell import FailedCellError
from cutlass_nb.views.renderers.display import show

_LINE = 100  # the characters of output that fit across a notebook on a laptop


@dataclass(frozen=True, repr=False)
class Verdict:
    """What `cn.check` says of an answer. It is true if the answer is right.

    As the last line of a notebook's cell, it prints its message and shows its picture.

    Attributes
    ----------
    right
        Whether the answer is right.
    message
        Why it is right, or where it goes wrong.
    picture
        Anything that `cn.show` can draw, or None.
    options
        Keyword arguments for `cn.show`.

    Examples
    --------
    >>> verdict = cn.check("pairs-of-lanes", 2)
    >>> bool(verdict), verdict.message
    (False, 'It is more than 2.')
    """

    right: bool
    message: str
    picture: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.right

    def __repr__(self) -> str:
        first, *rest = f"{'✓ Right.' if self.right else '✗ Not yet.'} {self.message}".splitlines()
        return "\n".join([textwrap.fill(first, _LINE, break_on_hyphens=False), *rest])

    def _ipython_display_(self) -> None:
        from IPython.display import display

        print(self)
        if self.picture is not None:
            try:
                display(show(self.picture, **self.options))
            except Error as error:
                print(f"It cannot be drawn: {error}")


Exercise = Callable[[Any], Verdict]
EXERCISES: dict[str, Exercise] = {}


def exercise(judge: Exercise) -> Exercise:
    """A decorator that registers a function from an answer to a `Verdict` as an exercise.

    The exercise takes the function's name, with hyphens for underscores. The function may also reject an answer by
    raising `cn.Error`, whose text becomes the verdict's message.
    """
    if EXERCISES.setdefault(name := judge.__name__.replace("_", "-"), judge) is not judge:
        raise ValueError(f"Two exercises are called {name}.")
    return judge


def check(name: str, answer: Any) -> Verdict:
    """Checks an answer to one of the course's exercises, and returns a `Verdict`.

    A wrong answer never raises: the verdict says, and usually draws, where it goes wrong. Kernels are run in the
    emulator; one whose cell failed to compile is no answer, and raises a `CompileError`.

    Parameters
    ----------
    name
        The exercise's name, as its cell in the lesson gives it.
    answer
        What the question asks for: a number, an array, a layout or its text, a function, a configuration or a kernel.

    Examples
    --------
    >>> cn.check("sliding-windows", "(5,6):(2,1)")
    ✓ Right. All 30 offsets came out as wanted.
    >>> cn.check("sliding-windows", "(5,6):(6,1)")
    ✗ Not yet. 24 of 30 offsets are wrong. The first is at row 1, column 0: it is 6, and should be 2.
    """
    if not isinstance(name, str) or name not in EXERCISES:
        nearest = "".join(f" Did you mean {each!r}?" for each in difflib.get_close_matches(str(name), EXERCISES, n=1))
        raise Error(f"There is no exercise called {name!r:.60}. Write cn.check(name, answer) as in its cell.{nearest}")
    if answer is ...:
        return Verdict(False, "Put your answer in place of the three dots, and run the cell again.")
    try:
        return EXERCISES[name](answer)
    except FailedCellError:
        raise
    except Error as error:
        return Verdict(False, str(error))
