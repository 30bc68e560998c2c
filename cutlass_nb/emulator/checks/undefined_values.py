"""Notes results that PTX leaves undefined, such as that of a shuffle from a lane which takes no part."""

import numpy as np

from cutlass_nb.emulator.checks.findings import Check
from cutlass_nb.emulator.machine.lanes import first


class UndefinedValueCheck(Check):
    """Like an uninitialised read, an undefined result is only a suspect: correct kernels compute and discard them."""

    def undefined(self, lanes: np.ndarray, title: str, deed: str) -> None:
        here, who = self.batch.instruction.location, self.batch.describe(first(lanes))
        self.suspect("uninitialised", f"{title} at {here}: {who} {deed}.")
