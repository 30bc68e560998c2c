"""The family `volta`: the configuration of cuda/volta.cu."""

from dataclasses import dataclass
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.kernels.configuration import Configuration, TileParameters
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.tiling.threadblock_swizzles import GemmShape


@dataclass(frozen=True, kw_only=True)
class VoltaGemm(TileParameters, Configuration):
    """The fp16 kernel for Volta's `mma.sync.m8n8k4`, with CUTLASS's Congruous and Crosswise shared-memory layouts.

    Turing's tensor cores still have the instruction. Later chips, Hopper included, run it as ordinary arithmetic.

    Parameters
    ----------
    threadblock, warp : (m, n, k), optional
        The tile of a block, and a warp's part of it. Powers of two, with K = 32.
    swizzle, split_k_slices, split_k_serial : optional
        The order in which blocks take the tiles of D; how many blocks share each tile's K; and whether those add
        their results to a running total in turn, rather than the last to finish adding them all.

    Examples
    --------
    >>> a = np.ones((8, 16), "float16")
    >>> int(cn.gemm(a, a.T, kernel=cn.kernels.VoltaGemm(threadblock=(64, 64, 32)))[0, 0])
    16
    """

    name = "volta"
    elements = (dtypes.FLOAT16,)
    priority = 20
    _emulated_work = (1.5, 30)

    threadblock: Any = (128, 128, 32)

    def _default_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return (min(tile.m, 64), 32, tile.k)

    def _check_rules(self) -> None:
        m, n, k = self.threadblock
        self._require(k == 32, "K must be 32, for which Crosswise is made")
        self._require(min(m, n) >= 64, "M and N must be at least 64, which the Congruous layouts permute at a time")
        self._require(min(self.warp) >= 32, "a warp must take at least 32×32")
        self._require_registers()

    def shared_bytes(self, problem: Problem) -> int:
        m, n, k = self.threadblock
        return 2 * (m + n) * k * dtypes.FLOAT16.itemsize
