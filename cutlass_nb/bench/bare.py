"""An empty kernel, whose launch is the baseline when the benchmark measures host time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from cutlass_nb.bench.contender import Contender, Variant
from cutlass_nb.bench.operands import Operands

_SOURCE = 'extern "C" __global__ void nothing(const char* a, const char* b, char* d) {}'


@dataclass(frozen=True, kw_only=True)
class BareLaunch(Contender):
    """A `cupy.RawKernel` that takes a GEMM's three arrays and does nothing."""

    def variants(self, operands: Operands) -> Iterator[Variant]:
        cupy = operands.xp
        a, b = (matrix.storage for matrix in operands.plain(self.orders))
        d = cupy.empty_like(a)
        run = partial(cupy.RawKernel(_SOURCE, "nothing"), (1,), (32,), (a, b, d))
        yield Variant("empty kernel", run, d, d.view)

    def check(self, variant: Variant, operands: Operands) -> None:
        """Launches the kernel once. It computes nothing, so there is no result to compare."""
        variant.launch()
