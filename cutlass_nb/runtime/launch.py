"""A launch whose sizes and arguments have been checked."""

from dataclasses import dataclass
from typing import Any

from cutlass_nb.hardware.tensor_maps import Boxing
from cutlass_nb.runtime.arrays import Array

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Launch:
    grid: Dim3
    block: Dim3
    arguments: dict[str, Any]  # by name: the bytes of a value, or the array behind a pointer
    shared_mem: int
    boxings: dict[str, Boxing]  # for the arrays that are behind a tensor map, and not a pointer

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: value for name, value in self.arguments.items() if not isinstance(value, bytes)}
