"""The course's exercises, and `check`, which judges a reader's answer.

To add one, write a function from the answer to a `Verdict` in its lesson's module, under `@exercise`, and have it call
one of the `judges`. `def sliding_windows` is the exercise "sliding-windows". Import a new module below.

The question, the starting point and the solution are written in the notebook only. Its last section, "## Exercises",
has these cells for each of two or three, as 01_layouts shows:

1. Markdown that starts with "### ", and asks the question.
2. The starting point: code cells that need only `np` and `cn`. The last line is `cn.check("name", answer)`. Start a
   prediction at `...`, since the picture for a wrong guess gives the number away.
3. Markdown with two `<details>`, whose summaries are "Hint" and "Solution", with blank lines around their contents. The
   solution is a ```python block that redefines the answer, or ```diff blocks that each edit one place of those cells.

tests/course runs each starting point and each solution.
"""

from cutlass_nb.course.exercises import gemms, hopper, layouts, memory  # noqa: F401
from cutlass_nb.course.exercises.verdict import Verdict, check

__all__ = ["Verdict", "check"]
