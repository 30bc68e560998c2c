"""The configuration of cuda/mma.cu."""

from dataclasses import dataclass
from typing import Any, Self

from cutlass_nb import dtypes
from cutlass_nb.kernels.aligned import VECTOR_BYTES
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.kernels.tiled import TiledGemm
from cutlass_nb.runtime.device import Device

_SHARED_LAYOUTS = ("swizzled", "padded", "plain")


@dataclass(frozen=True, kw_only=True)
class MmaGemm(TiledGemm):
    """fp16 and bf16 on `mma.sync`, fed through `stages` of shared memory by `cp.async`.

    `shared_layout` is "swizzled", "padded" by 16 bytes a line, or "plain", which has bank conflicts.
    """

    name = "mma"
    elements = (dtypes.FLOAT16, dtypes.BFLOAT16)
    oldest = 80

    threadblock: Any = (128, 128, 64)
    stages: int = 3
    shared_layout: str = "swizzled"

    def _check_rules(self) -> None:
        self._require(2 <= self.stages <= 16, f"there must be 2 to 16 stages, not {self.stages}")
        self._require(self.shared_layout in _SHARED_LAYOUTS, f"shared_layout must be one of {_SHARED_LAYOUTS}")
        self._require(min(self.warp) >= 16 and self.warp.k >= 32, "a warp must take at least 16×16×32")
        self._require(max(self.threadblock) <= 8 * self.threads, "the threads must cover a line of a tile in one pass")
        self._require_registers(self.warp.m * self.warp.n // 32)

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        """The wide tile draws less from the L2 cache, if shared memory has room and there are enough to go round."""
        wide, problem = cls(threadblock=(128, 256, 64)), problem.with_row_major_d()
        tiles = problem.count * (problem.m // 128) * (problem.n // 256)
        fits = wide.shared_bytes(problem) <= device.arch.shared_bytes
        return wide if fits and tiles >= device.multiprocessors else cls()

    def shared_bytes(self, problem: Problem) -> int:
        m, n, k = self.threadblock
        lines = sum(size if k_major else k for size, k_major in zip((m, n), self._k_major(problem), strict=True))
        stage = 2 * (m + n) * k + lines * VECTOR_BYTES * (self.shared_layout == "padded")
        rows_of_d = self.threads // 32 * 16 * (self.warp.n + 8) * problem.element_d.itemsize
        return max(self.stages * stage, rows_of_d)

    def macros(self, problem: Problem) -> dict[str, object]:
        layout = {"SWIZZLED": self.shared_layout == "swizzled", "PADDED": self.shared_layout == "padded"}
        return {**super().macros(problem), "STAGES": self.stages, **layout}
