"""The list of exercises, and what `check` says of an answer."""

import difflib
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.views.renderers.display import show

_LINE = 110  # characters


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the answer is right. At the end of a cell it prints its `message`, and shows its `picture` if any."""

    right: bool
    message: str
    picture: Any = None  # anything that `cn.show` takes
    options: Mapping[str, Any] = field(default_factory=dict)  # for `cn.show`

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
    """Lists `judge` under its name, with hyphens. It may turn an answer down by raising an `Error`."""
    if EXERCISES.setdefault(name := judge.__name__.replace("_", "-"), judge) is not judge:
        raise ValueError(f"Two exercises are called {name}.")
    return judge


def check(name: str, answer: Any) -> Verdict:
    """Tries `answer` to the course's exercise `name`. A wrong one never raises: the verdict says and draws where."""
    if not isinstance(name, str) or name not in EXERCISES:
        nearest = "".join(f" Did you mean {each!r}?" for each in difflib.get_close_matches(str(name), EXERCISES, n=1))
        raise Error(f"There is no exercise called {name!r:.60}. Write cn.check(name, answer) as in its cell.{nearest}")
    if answer is ...:
        return Verdict(False, "Put your answer in place of the three dots, and run the cell again.")
    try:
        return EXERCISES[name](answer)
    except Error as error:
        return Verdict(False, str(error))
