"""CUTLASS's own interleaved kernels, built from the headers in its wheel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from cutlass_nb.bench.contender import Contender, Variant
from cutlass_nb.bench.problem import Operands, Problem
from cutlass_nb.kernels.packed import pack
from cutlass_nb.runtime import Kernel, cutlass_options

_SOURCE = Path(__file__).with_name("cutlass_peer.cu")
_TILES = [(128, 128), (256, 128), (128, 256)]
_ELEMENTS = {"int8": "int8_t", "int4": "cutlass::int4b_t"}
_LAUNCH = np.dtype(
    [("grid", "i4", 3), ("threads", "i4"), ("shared_bytes", "i4"), ("params_bytes", "i4"), ("params", "u1", 1000)]
)


@dataclass(frozen=True, kw_only=True)
class Cutlass(Contender):
    """`kernel::DefaultGemm` on interleaved operands, with one variant for each threadblock tile."""

    arch_tag: str
    mma_m: int
    mma_k: int
    stages: int

    def variants(self, operands: Operands) -> Iterator[Variant]:
        problem = operands.problem
        a, b = operands.interleaved()
        zeros = operands.xp.zeros((problem.m, problem.n), np.int8)
        d = pack(zeros, f"ColumnMajorInterleaved<{problem.interleave}>", dtype=problem.dtype)

        for tile in _TILES:
            describe, gemm = (self.kernel(problem, tile, name) for name in ("describe", "gemm"))
            memory = operands.xp.zeros(_LAUNCH.itemsize, np.uint8)
            describe(1, 1, (memory, a.buffer, b.buffer, d.buffer, problem.m, problem.n, problem.k, problem.alpha))
            (launch,) = memory.get().view(_LAUNCH)
            params = launch["params"][: launch["params_bytes"]].tobytes()
            run = gemm.bind(launch["grid"], launch["threads"], (params,), launch["shared_bytes"])
            yield Variant(f"{tile[0]}×{tile[1]} tile", run, d.buffer, d.unpack, inputs=(a, b))

    def slow_builds(self, problem: Problem) -> Sequence[Callable[[], object]]:
        return [partial(self.kernel, problem, tile, name) for tile, name in product(_TILES, ("gemm", "describe"))]

    def kernel(self, problem: Problem, tile: tuple[int, int], name: str, backend: str = "gpu") -> Kernel:
        element, interleave = _ELEMENTS[problem.dtype], problem.interleave
        macros = {
            "ELEMENT": element,
            "LAYOUT_A": f"ColumnMajorInterleaved<{interleave}>",
            "LAYOUT_B": f"RowMajorInterleaved<{interleave}>",
            "LAYOUT_D": f"ColumnMajorInterleaved<{interleave}>",
            "ALIGNMENT": interleave // 2,  # 16 bytes
            "OP_CLASS": "OpClassTensorOp",
            "ARCH": self.arch_tag,
            "TILE": f"{tile[0]}, {tile[1]}, {2 * interleave}",
            "WARP_TILE": f"64, 64, {2 * interleave}",
            "INSTRUCTION": f"{self.mma_m}, 8, {self.mma_k}",
            "EPILOGUE": f"LinearCombinationClamp<{element}, {interleave // 4}, int, float>",
            "STAGES": self.stages,
            "OPERATOR": "OpMultiplyAddSaturate",
            "SWIZZLE": 8,
        }
        defines = "".join(f"#define {macro} {value}\n" for macro, value in macros.items())
        return Kernel(defines + _SOURCE.read_text(), name, options=cutlass_options(), backend=backend)
