"""Notes results that PTX leaves undefined, such as a division by zero or a shuffle from an absent lane."""

import numpy as np

from cutlass_nb.emulator.checks.findings import Check
from cutlass_nb.emulator.machine.lanes import first


class UndefinedValueCheck(Check):
    """Notes each undefined result, to be reported only if it is used: correct kernels compute and discard them."""

    def undefined(self, lanes: np.ndarray, title: str, problem: str) -> None:
        here, who = self.batch.instruction.location, self.batch.describe(first(lanes))
        message = f"{title} at {here}: {who} {problem}."
        self.suspect("uninitialised" if self.batch.instruction.name == "shfl" else "undefined", message)
