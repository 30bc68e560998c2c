"""Bank conflicts and coalescing without a kernel: what an access to a tile costs, and a layout that makes it cheap."""

from typing import TYPE_CHECKING

from cutlass_nb.namespaces import import_on_demand

if TYPE_CHECKING:
    from cutlass_nb.analysis.accesses import Access, Column, Ldmatrix, Row, Stmatrix, Threads
    from cutlass_nb.analysis.cost import Collision, Conflicts, conflicts
    from cutlass_nb.analysis.diagnosis import Diagnosis, assert_conflict_free, diagnose
    from cutlass_nb.analysis.solver import Solution, solve

import_on_demand(__name__)

__all__ = [
    "Access",
    "Collision",
    "Column",
    "Conflicts",
    "Diagnosis",
    "Ldmatrix",
    "Row",
    "Solution",
    "Stmatrix",
    "Threads",
    "assert_conflict_free",
    "conflicts",
    "diagnose",
    "solve",
]
