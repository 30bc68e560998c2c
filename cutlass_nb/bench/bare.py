"""The least that a launch from Python can cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from cutlass_nb.bench.contender import Contender, Variant
from cutlass_nb.bench.problem import Operands

_SOURCE = 'extern "C" __global__ void nothing(const char* a, const char* b, char* d) {}'


@dataclass(frozen=True, kw_only=True)
class BareLaunch(Contender):
    """A `cupy.RawKernel` that takes a GEMM's three arrays and does nothing."""

    def variants(self, operands: Operands) -> Iterator[Variant]:
        cupy = operands.xp
        d = cupy.empty_like(operands.a)
        run = partial(cupy.RawKernel(_SOURCE, "nothing"), (1,), (32,), (operands.a, operands.b, d))
        yield Variant("empty kernel", run, d, d.view)

    def check(self, variant: Variant, operands: Operands) -> None:
        """There is no answer to compare: it only has to launch."""
        variant.launch()
