"""Our own kernels, called as a user would call them."""

from collections.abc import Iterator
from dataclasses import dataclass

from cutlass_nb.bench.contender import Contender, Variant
from cutlass_nb.bench.problem import Operands
from cutlass_nb.kernels.frontend import plan


@dataclass(frozen=True, kw_only=True)
class Ours(Contender):
    """The kernel that `cn.plan` knows by this name, in its default configuration."""

    def variants(self, operands: Operands) -> Iterator[Variant]:
        problem = operands.problem
        a, b = operands.interleaved()
        prepared = plan(
            a,
            b,
            alpha=problem.alpha,
            out_dtype=problem.dtype,
            out_layout=f"ColumnMajorInterleaved<{problem.interleave}>",
            kernel=self.name,
            backend="gpu",
        )
        d = prepared.run()
        yield Variant("default", prepared.run, d.buffer, d.unpack)
