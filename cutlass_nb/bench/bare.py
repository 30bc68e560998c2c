"""The least that a launch from Python can cost."""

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
        a, b = (matrix.lines for matrix in operands.plain(self.orders))
        d = cupy.empty_like(a)
        run = partial(cupy.RawKernel(_SOURCE, "nothing"), (1,), (32,), (a, b, d))
        yield Variant("empty kernel", run, d, d.view)

    def check(self, variant: Variant, operands: Operands) -> None:
        """There is no answer to compare: it only has to launch."""
        variant.launch()
