"""What the benchmark asks of a kernel, whoever wrote it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutlass_nb.bench.operands import Operands
from cutlass_nb.bench.problem import Problem
from cutlass_nb.bench.results import Row
from cutlass_nb.runtime.device import Device

INTERLEAVED = "interleaved"

Builds = dict[Hashable, Callable[[], object]]  # equal keys compile the same thing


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

    is_ours: ClassVar[bool] = False

    name: str
    note: str = ""
    capabilities: range = range(75, 1000)  # of the GPUs that can run it; 90 is compute capability 9.0
    orders: str = "rcr"  # whether A, B and D are in rows or columns; or INTERLEAVED
    out_dtype: str | None = None  # None is the operands' own
    sum_dtype: str = "float32"  # for floats
    xor: bool = False  # for bits: whether it counts those that differ, not those set in both

    @abstractmethod
    def variants(self, operands: Operands) -> Iterator[Variant]: ...

    def builds(self, problem: Problem, device: Device) -> Builds:
        """Compilations to run in parallel beforehand, to fill the disk cache."""
        return {}

    def check(self, variant: Variant, operands: Operands) -> None:
        """Raises unless, in each trial, one launch turns an output full of junk into the right answer."""
        with closing(operands.trials()) as trials:
            for trial in trials:
                variant.output.view(np.uint8).fill(0x5A)
                variant.launch()
                expected = operands.expected(trial, self.output_type(operands.problem), self.xor)
                operands.require_close(variant.read(), expected, trial.is_exact, self.sum_dtype)

    def output_type(self, problem: Problem) -> str:
        return self.out_dtype or problem.dtype

    def alpha(self, problem: Problem) -> float:
        return problem.alpha(self.output_type(problem))

    def row(self, **fields: Any) -> Row:
        return Row(self.name, ours=self.is_ours, note=self.note, **fields)
