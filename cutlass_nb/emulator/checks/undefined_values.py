"""Notes results that PTX leaves undefined, such as a division by zero or a shuffle from an absent lane."""

import numpy as np

from cutlass_nb.emulator.checks.findings import Check
from cutlass_nb.emulator.machine.lanes import first


class UndefinedValueCheck(Check):
    """Like an uninitialised read, an undefined result is only a suspect: correct kernels compute and discard them."""

    def undefined(self, lanes: np.ndarray, title: str, deed: str) -> None:
        here, who = self.batch.instruction.location, self.batch.describe(first(lanes))
        message = f"{title} at {here}: {who} {deed}."
        self.suspect("uninitialised" if self.batch.instruction.name == "shfl" else "undefined", message)
