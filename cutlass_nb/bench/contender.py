"""What the benchmark asks of a kernel, whoever wrote it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutlass_nb.bench.problem import Operands, Problem
from cutlass_nb.errors import Error


@dataclass(frozen=True)
class Variant:
    """One configuration of a contender, bound to its operands."""

    label: str
    launch: Callable[[], object]  # asynchronous, on the current stream
    output: Any  # the device memory that `launch` writes
    read: Callable[[], Any]  # that memory as the logical m×n matrix
    inputs: object = None  # keeps alive the arrays that `launch` knows only by address


@dataclass(frozen=True, kw_only=True)
class Contender(ABC):
    """A row of the results. The fastest of its variants that give the right answer stands for it."""

    name: str
    capabilities: range = range(75, 1000)  # of the GPUs that can run it; 90 is compute capability 9.0
    out_dtype: str | None = None  # None is the operands' own

    @abstractmethod
    def variants(self, operands: Operands) -> Iterator[Variant]: ...

    def check(self, variant: Variant, operands: Operands) -> None:
        """Raises unless one launch turns an output full of junk into exactly the right answer."""
        variant.output.view(np.uint8).fill(0x5A)
        variant.launch()
        expected = operands.expected(self.out_dtype or operands.problem.dtype)
        actual = operands.xp.asarray(variant.read().astype(expected.dtype))
        if wrong := int((actual != expected).sum()):
            raise Error(f"{wrong:,} of {expected.size:,} elements differ from the exact result.")

    def slow_builds(self, problem: Problem) -> Sequence[Callable[[], object]]:
        """Compilations that are worth running in parallel beforehand, to fill the disk cache."""
        return ()
