"""The interface through which the benchmark runs a GEMM implementation, ours or another library's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutlass_nb.bench.operands import Operands
from cutlass_nb.bench.results import Measurement
from cutlass_nb.bench.workload import Workload
from cutlass_nb.runtime.device import Device

INTERLEAVED = "interleaved"

Builds = dict[Hashable, Callable[[], object]]  # compilations to run; equal keys compile the same kernel


@dataclass(frozen=True)
class Variant:
    """One configuration of a contender, such as a tile size or a cuBLASLt algorithm, ready to launch."""

    label: str
    launch: Callable[[], object]  # asynchronous, on the current stream
    output: Any  # the device memory that `launch` writes
    read: Callable[[], Any]  # that memory as the logical m×n matrix
    inputs: object = None  # keeps alive the arrays that `launch` knows only by address


@dataclass(frozen=True, kw_only=True)
class Contender(ABC):
    """A GEMM implementation to be timed, which gets one row in a table of results.

    It may offer several variants. The row reports the fastest of those that give the right result.
    """

    is_ours: ClassVar[bool] = False

    name: str
    note: str = ""
    capabilities: range = range(75, 1000)  # of the GPUs that can run it; 90 is compute capability 9.0
    orders: str = "rcr"  # a letter each for A, B and D: r is row-major, c column-major; or INTERLEAVED
    out_dtype: str | None = None  # None means the problem's `result_dtype`
    accumulator: str = "float32"  # the accumulators' type, for float operands
    xor: bool = False  # for 1-bit operands: multiply with XOR, not AND

    @abstractmethod
    def variants(self, operands: Operands) -> Iterator[Variant]: ...

    def builds(self, problem: Workload, device: Device) -> Builds:
        """Returns {key: a function that compiles one kernel}, for the kernels that `problem` needs on `device`.

        Equal keys mean the same kernel, so it is compiled once. The benchmark calls the functions in parallel before it
        times anything. By default there are none.
        """
        return {}

    def check(self, variant: Variant, operands: Operands) -> None:
        """Raises `Error` unless the variant computes the right product for every test input.

        The output is filled with junk before each launch, so that an element which the kernel never writes shows as
        wrong.
        """
        with closing(operands.trials()) as trials:
            for trial in trials:
                variant.output.view(np.uint8).fill(0x5A)
                variant.launch()
                expected = operands.expected(trial, self.output_type(operands.problem), self.xor)
                operands.require_close(variant.read(), expected, trial.is_exact, self.accumulator)

    def output_type(self, problem: Workload) -> str:
        return self.out_dtype or problem.result_dtype

    def alpha(self, problem: Workload) -> float:
        return problem.alpha(self.output_type(problem))

    def row(self, **fields: Any) -> Measurement:
        return Measurement(self.name, ours=self.is_ours, note=self.note, **fields)
