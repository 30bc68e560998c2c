"""The family `mma`: the configuration of cuda/mma.cu."""

from dataclasses import dataclass
from typing import Any, Self

from cutlass_nb import dtypes
from cutlass_nb.kernels.aligned import VECTOR_BYTES
from cutlass_nb.kernels.configuration import Configuration, TileParameters
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime.device import Device


@dataclass(frozen=True, kw_only=True)
class MmaGemm(TileParameters, Configuration):
    """The fp16 and bf16 kernel for Ampere's `mma.sync`, fed through a multistage pipeline of `cp.async` copies.

    Parameters
    ----------
    threadblock, warp : (m, n, k), optional
        The tile of a block, and a warp's part of it. Powers of two.
    swizzle, split_k_slices, split_k_serial : optional
        The order in which blocks take the tiles of D; how many blocks share each tile's K; and whether those add
        their results to a running total in turn, rather than the last to finish adding them all.
    stages : int
        How many tiles of A and B shared memory holds, 2 to 16.
    shared_layout : {"swizzled", "padded", "plain"}
        How a tile lies in shared memory. "padded" adds 16 bytes to each row, and "plain" has bank conflicts.

    Examples
    --------
    >>> a = np.ones((8, 16), "float16")
    >>> int(cn.gemm(a, a.T, kernel=cn.kernels.MmaGemm(stages=4))[0, 0])
    16
    """

    name = "mma"
    elements = (dtypes.FLOAT16, dtypes.BFLOAT16)
    oldest = 80
    priority = 40
    _emulated_work = (0.8, 30)

    threadblock: Any = (128, 128, 64)
    stages: int = 3
    shared_layout: str = "swizzled"

    def _check_rules(self) -> None:
        self._require(2 <= self.stages <= 16, f"there must be 2 to 16 stages, not {self.stages}")
        self._require_one_of("shared_layout", ("swizzled", "padded", "plain"))
        self._require(min(self.warp) >= 16 and self.warp.k >= 32, "a warp must take at least 16×16×32")
        self._require(max(self.threadblock) <= 8 * self.threads, "the threads must cover a row of a tile in one pass")
        self._require_registers()

    @classmethod
    def candidates(cls, problem: Problem, device: Device) -> list[Self]:
        """The configurations worth timing, best first: tiles of 128×256, 128×128, 128×64 and 64×64.

        The first needs the least L2 bandwidth. It is left out unless it fits in shared memory and gives every
        multiprocessor a tile.
        """
        wide, problem = cls(threadblock=(128, 256, 64)), problem.with_row_major_d()
        tiles = problem.count * (problem.m // 128) * (problem.n // 256)
        fits = wide.shared_bytes(problem) <= device.arch.shared_bytes
        smaller = [cls(), *(cls(threadblock=(m, 64, 64), warp=(m // 2, 32, 64)) for m in (128, 64))]
        return [wide] * (fits and tiles >= device.multiprocessors) + smaller

    def shared_bytes(self, problem: Problem) -> int:
        """The bytes of shared memory in a block: enough for the stages, and for the epilogue, which reuses them.

        The epilogue stages 16 rows of D for each warp.
        """
        m, n, k = self.threadblock
        rows = sum(size if k_major else k for size, k_major in zip((m, n), self._k_major(problem), strict=True))
        stage = 2 * (m + n) * k + rows * VECTOR_BYTES * (self.shared_layout == "padded")
        rows_of_d = self.threads // 32 * 16 * (self.warp.n + 8) * problem.element_d.itemsize
        return max(self.stages * stage, rows_of_d)

    def _macros(self, problem: Problem) -> dict[str, object]:
        layout = self.shared_layout
        return {"STAGES": self.stages, "SWIZZLED": layout == "swizzled", "PADDED": layout == "padded"}
