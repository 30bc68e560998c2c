"""Our own kernels as contenders in the benchmark, called through `cn.plan` as a user would call them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from cutlass_nb import dtypes
from cutlass_nb.bench.contender import INTERLEAVED, Builds, Contender, Variant
from cutlass_nb.bench.operands import Operands
from cutlass_nb.bench.workload import BIAS_AND_GELU, SCALES, Workload
from cutlass_nb.kernels.choice import choose
from cutlass_nb.kernels.configuration import Configuration
from cutlass_nb.kernels.frontend import plan
from cutlass_nb.kernels.packed import pack
from cutlass_nb.kernels.problem import Problem as Gemm
from cutlass_nb.runtime.device import Device


@dataclass(frozen=True, kw_only=True)
class Ours(Contender):
    """One of our kernels, as a row of the benchmark.

    `kernel` is a configuration, the name of a kernel family such as "wgmma", or a function that returns a
    configuration. A function is called late, so that invalid options fail only this row. If `kernel` is None, the row's
    `name` is used as the family's name.
    """

    is_ours = True

    kernel: Configuration | str | Callable[[], Configuration] | None = None

    def variants(self, operands: Operands) -> Iterator[Variant]:
        problem = operands.problem
        prepare = partial(plan, alpha=self.alpha(problem), kernel=self._kernel(), backend=operands.backend)
        if self.orders == INTERLEAVED:
            *inputs, packed = operands.interleaved()
            prepared, output, read = prepare(*inputs, out=packed), packed.buffer, packed.unpack
        else:
            a, b = (matrix.array for matrix in operands.plain(self.orders))
            if problem.dtype == "bool":  # or every run would pack the bits again
                a, b = pack(a, "RowMajor"), pack(b, "ColumnMajor")
            d = operands.output(self.output_type(problem), self.orders[2])
            prepared, output, read = prepare(a, b, out=d.array, **operands.fused), d.storage, d.read
        label = "×".join(map(str, prepared.kernel.tile)) + " tile" + ", with copies" * bool(prepared.notes)
        yield Variant(label, prepared.run, output, read)

    def builds(self, problem: Workload, device: Device) -> Builds:
        orders = "rcr" if self.orders == INTERLEAVED else self.orders
        by_columns = frozenset(name for name, order in zip("ABD", orders, strict=True) if order == "c")
        element, output = map(dtypes.resolve, (problem.dtype, self.output_type(problem)))
        gemm = Gemm(problem.m, problem.n, problem.k, element, None, output, self.alpha(problem), 0.0, None, by_columns)
        if problem.epilogue == BIAS_AND_GELU:
            gemm = replace(gemm, bias="column", element_bias=element, activation="gelu_tanh")
        elif problem.epilogue:
            gemm = replace(gemm, scale_a=SCALES[problem.epilogue][0], scale_b=SCALES[problem.epilogue][1])
        kernel = choose(self._kernel(), gemm, "gpu", device)
        return {(kernel.name, str(kernel.macros(gemm))): partial(kernel.compile, gemm, "emulator", device.arch)}

    def _kernel(self) -> Configuration | str:
        return self.kernel() if callable(self.kernel) else self.kernel or self.name
