"""The family `igemm`: the configuration of cuda/igemm.cu."""

from dataclasses import dataclass
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.kernels.aligned import VECTOR_BYTES
from cutlass_nb.kernels.configuration import Configuration, TileParameters
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.tiling.igemm_epilogue import LANES, RUN, IgemmEpilogueTraits
from cutlass_nb.tiling.threadblock_swizzles import GemmShape

_STAGES = 3


@dataclass(frozen=True, kw_only=True)
class Igemm(TileParameters, Configuration):
    """The int8 kernel for `dp4a`, with no tensor cores, and with the shared-memory epilogue of CUTLASS 1.x's IGEMM.

    Parameters
    ----------
    threadblock, warp : (m, n, k), optional
        The tile of a block, and a warp's part of it. Powers of two, with K from 32 to 128.
    swizzle, split_k_slices, split_k_serial : optional
        The order in which blocks take the tiles of D; how many blocks share each tile's K; and whether those add
        their results to a running total in turn, rather than the last to finish adding them all.
    skew : int
        The words of padding before the odd rows in the epilogue's shared memory. With 0, it has bank conflicts.

    Examples
    --------
    >>> a = np.ones((8, 16), "int8")
    >>> int(cn.gemm(a, a.T, kernel=cn.kernels.Igemm(skew=0))[0, 0])
    16
    """

    name = "igemm"
    elements = (dtypes.INT8,)
    element_accumulator = dtypes.INT32
    priority = 50
    _emulated_work = (0.5, 45)

    threadblock: Any = (64, 128, 64)
    skew: int = 16

    def _default_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return min(tile.m, 32), min(tile.n, 64), tile.k

    def _check_rules(self) -> None:
        self._require(32 <= self.threadblock.k <= 128, "K must be from 32 to 128")
        self._require(self.warp.m >= 16 and self.warp.n >= 32, "a warp must take at least 16×32")
        self._require_registers()
        self._set(skew=self.epilogue().skew)

    def epilogue(self, dtype: Any = "int8") -> IgemmEpilogueTraits:
        """A model of the epilogue for a D of `dtype`: which thread stores and loads each accumulator, and where."""
        accumulators = (self.warp.m // LANES.row, self.warp.n // LANES.column)
        return IgemmEpilogueTraits(self.threadblock[:2], accumulators, dtype, self.skew)

    def _needs_k_major(self, problem: Problem) -> bool:
        return True

    def shared_bytes(self, problem: Problem) -> int:
        m, n, k = self.threadblock
        stage = (m + n) * k + (m + n) // RUN * VECTOR_BYTES
        return max(_STAGES * stage, self.epilogue().shared_bytes)

    def _macros(self, problem: Problem) -> dict[str, object]:
        access = self.epilogue("int8" if problem.element_d == dtypes.INT8 else "int32").elements_per_access
        return {"SKEW": self.skew, "ACCESS": access, "SHARED_BYTES": self.shared_bytes(problem)}
