"""The family `hfma2`: the configuration of cuda/hfma2.cu."""

from dataclasses import dataclass
from typing import Any, Self

from cutlass_nb import dtypes
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.kernels.configuration import Configuration, TileParameters
from cutlass_nb.kernels.half_mma import FORMS
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import GemmShape


@dataclass(frozen=True, kw_only=True)
class Hgemm(TileParameters, Configuration):
    """The fp16 kernel for `HFMA2`, with no tensor cores. Its accumulators are fp16 too, so a long K loses accuracy.

    Parameters
    ----------
    threadblock, warp : (m, n, k), optional
        The tile of a block, and a warp's part of it. By default, the largest that fit in registers.
    swizzle, split_k_slices, split_k_serial : optional
        The order in which blocks take the tiles of D; how many blocks share each tile's K; and whether those add
        their results to a running total in turn, rather than the last to finish adding them all.
    form : {"diagonal", "outer", "inner", "scalar"}
        What one instruction computes: two adjacent elements of D ("outer"), two on a diagonal of a 2×2 block (the same
        results, faster), two consecutive k of one element ("inner"), or one product ("scalar"). See `HalfMma`.

    Examples
    --------
    >>> a = np.ones((8, 16), "float16")
    >>> int(cn.gemm(a, a.T, kernel=cn.kernels.Hgemm(threadblock=(32, 32, 16)))[0, 0])
    16
    """

    name = "hfma2"
    elements = (dtypes.FLOAT16,)
    element_accumulator = dtypes.FLOAT16  # which loses accuracy, so it has no priority and runs only when named
    _emulated_work = (10, 45)

    threadblock: Any = None
    form: str = "diagonal"

    def _default_threadblock(self) -> tuple[int, int, int]:
        return (128 * self._per_register, 256, 16)

    @property
    def _per_register(self) -> int:
        """How many elements of D share an accumulator register."""
        return 1 if self.form in ("inner", "scalar") else 2

    def _default_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        """The default warp shape: half the tile's M and N and all its K, but at least 8×16 if the tile is that large.

        So that the accumulators fit in registers, it is at most 64×128, or 64×64 in the "inner" and "scalar" forms.
        """
        m, n = min(max(tile.m // 2, 8), 64), min(max(tile.n // 2, 16), 64 * self._per_register)
        return min(m, tile.m), min(n, tile.n), tile.k

    def _check_rules(self) -> None:
        self._require_one_of("form", FORMS)
        self._require(self.warp.m >= 8 and self.warp.n >= 16, "a warp must take at least 8×16, which is 2×2 a thread")
        self._require(8 <= self.threadblock.k <= 32, "a tile's K must be 8, 16 or 32")
        self._require(max(self.threadblock) <= 8 * self.threads, "the threads must cover a row of a tile in one pass")
        self._require_registers(self._per_register)

    @classmethod
    def candidates(cls, problem: Problem, device: Device) -> list[Self]:
        """One configuration: the largest square tile that gives 85% of the multiprocessors a block, or else 64×64.

        256×256 is used only if it divides the problem exactly, since its bounds checks would spill registers.
        """
        ragged = problem.m % 256 or problem.n % 256 or problem.k % 16
        for side in (128, 64) if ragged else (256, 128, 64):
            if problem.count * ceil_div(problem.m, side) * ceil_div(problem.n, side) >= 0.85 * device.multiprocessors:
                break
        return [cls(threadblock=(side, side, 16))]

    def _needs_k_major(self, problem: Problem) -> bool:
        return self.form == "inner"

    def shared_bytes(self, problem: Problem) -> int:
        """The bytes of shared memory in a block: two stages of A and B.

        A K-major operand is transposed as it is stored there, and gets padding against bank conflicts.
        """
        m, n, k = self.threadblock
        cell_bytes = 4 if self.form == "inner" else 2
        return 2 * (2 * (m + n) * k + sum(self._k_major(problem)) * WARP_SIZE * cell_bytes)

    def _macros(self, problem: Problem) -> dict[str, object]:
        return {"FORM": f"k{self.form.title()}"}
