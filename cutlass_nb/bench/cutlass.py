"""CUTLASS's own interleaved kernels, built from the headers in its wheel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from itertools import product
from pathlib import Path

import numpy as np

from cutlass_nb.bench.contender import Contender, Variant
from cutlass_nb.bench.problem import Operands, Problem
from cutlass_nb.errors import Error
from cutlass_nb.kernels.packed import pack
from cutlass_nb.runtime import Kernel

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
        macros = {
            "ELEMENT": _ELEMENTS[problem.dtype],
            "INTERLEAVE": problem.interleave,
            "ARCH": self.arch_tag,
            "TILE_M": tile[0],
            "TILE_N": tile[1],
            "MMA_M": self.mma_m,
            "MMA_K": self.mma_k,
            "STAGES": self.stages,
        }
        options = [f"-I{_headers()}", "-default-device", *(f"-D{macro}={value}" for macro, value in macros.items())]
        return Kernel(_SOURCE.read_text(), name, options=options, backend=backend)


def _headers() -> Path:
    try:
        wheel = metadata.distribution("nvidia-cutlass")
    except metadata.PackageNotFoundError:
        raise Error('CUTLASS\'s headers are missing. In your clone, run: pip install ".[cutlass]"') from None
    return Path(str(wheel.locate_file("cutlass_library/source/include")))
