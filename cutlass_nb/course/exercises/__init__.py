"""The course's exercises: a checker for each, and `cn.check`, which calls it on a reader's answer.

The questions, starting points and solutions are in the notebooks. docs/contributing.md says how to add an exercise.
"""

from cutlass_nb.course.exercises import gemms, layouts, memory  # noqa: F401 (importing them registers their exercises)
from cutlass_nb.course.exercises.verdict import Verdict, check

__all__ = ["Verdict", "check"]
