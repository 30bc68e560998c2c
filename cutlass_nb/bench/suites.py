"""Who is timed against whom, and on what."""

from dataclasses import dataclass

from cutlass_nb.bench.bare import BareLaunch
from cutlass_nb.bench.contender import Contender
from cutlass_nb.bench.cublaslt import CublasLt
from cutlass_nb.bench.cutlass import Cutlass
from cutlass_nb.bench.ours import Ours
from cutlass_nb.bench.problem import Problem
from cutlass_nb.bench.results import ClockName


@dataclass(frozen=True)
class Suite:
    """Square problems of one type. Speeds are also given as multiples of the first contender's."""

    name: str
    dtype: str
    sizes: tuple[int, ...]
    contenders: tuple[Contender, ...]
    clock: ClockName = "device"

    @property
    def problems(self) -> list[Problem]:
        return [Problem(self.dtype, size, size, size) for size in self.sizes]


_INTERLEAVED = Ours(name="interleaved")
_INTERLEAVED_SM90 = Ours(name="interleaved_sm90", capabilities=range(90, 91))

SUITES = (
    Suite(
        "int8",
        "int8",
        (4096, 8192),
        (
            Cutlass(name="cutlass_sm75", arch_tag="Sm75", mma_m=8, mma_k=16, stages=2),
            Cutlass(name="cutlass_sm80", arch_tag="Sm80", mma_m=16, mma_k=32, stages=4, capabilities=range(80, 1000)),
            CublasLt(name="cublaslt"),
            CublasLt(name="cublaslt_int32", out_dtype="int32"),
            _INTERLEAVED,
            _INTERLEAVED_SM90,
        ),
    ),
    Suite(
        "int4",
        "int4",
        (4096,),
        (Cutlass(name="cutlass_sm75", arch_tag="Sm75", mma_m=8, mma_k=32, stages=2), _INTERLEAVED),
    ),
    Suite(
        "launch", "int8", (128,), (BareLaunch(name="cupy_raw_kernel"), _INTERLEAVED, _INTERLEAVED_SM90), clock="host"
    ),
)
