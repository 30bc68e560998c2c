"""The family `interleaved`: the configuration of cuda/interleaved.cu, in the terms of CUTLASS's `DefaultGemm`."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware import chips
from cutlass_nb.kernels.configuration import USUAL_SWIZZLE, Configuration
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import Layout
from cutlass_nb.layout.matrix import ColumnMajorInterleaved, RowMajorInterleaved
from cutlass_nb.layout.tensor_op import ColumnMajorTensorOpMultiplicandCrosswise, RowMajorTensorOpMultiplicandCrosswise
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import GemmShape, ThreadblockSwizzle

_STAGES = 2


@dataclass(frozen=True)
class ThreadblockMma:
    """The main loop's sizes, layouts and instruction.

    The shared-memory layouts span both stages, side by side along K.
    """

    shape: GemmShape
    warp_count: GemmShape
    stages: int
    smem_layout_a: Layout
    smem_layout_b: Layout
    instruction: str
    shared_storage_bytes: int


@dataclass(frozen=True)
class Epilogue:
    """The epilogue's sizes. It needs shared memory only to add up the accumulators of warps that split a tile's K."""

    elements_per_access: int
    reads_c: bool
    shared_storage_bytes: int


@dataclass(frozen=True)
class GemmKernel:
    """A description of the whole kernel: its main loop (`mma`), its epilogue, and a block's threads and shared memory.

    The epilogue reuses the main loop's shared memory, so `shared_storage_bytes` is the larger of their two needs.
    """

    mma: ThreadblockMma
    epilogue: Epilogue
    threads: int
    shared_storage_bytes: int


@dataclass(frozen=True)
class DefaultGemm(Configuration):
    """The interleaved int8 and int4 tensor-core kernel of CUTLASS 2.x for Turing.

    Unless an accumulator saturates, every configuration gives the same bits.

    Parameters
    ----------
    element : {"int8", "int4"}
        The type of A and B.
    threadblock, warp, instruction : (m, n, k), optional
        The tile of a block, of a warp and of one `mma`, in elements. The defaults suit the element.
    swizzle : ThreadblockSwizzle
        The order of the tiles.
    split_k_serial, split_k_slices : bool, int
        Whether K is split, and among how many blocks. They add their accumulators to a running total in turn.
    saturate : bool
        Whether the int32 accumulators clamp where they would wrap.
    is_beta_zero : bool
        Whether to compile the reading of C away.

    Examples
    --------
    >>> kernel = cn.kernels.DefaultGemm("int8", threadblock=(128, 64, 64))
    >>> kernel.gemm_kernel.threads, kernel.mma.instruction
    (64, 'mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32')
    """

    name = "interleaved"
    elements = (dtypes.INT8, dtypes.INT4)
    element_accumulator = dtypes.INT32
    priority = 60
    _interleaved = True
    _most_slices = chips.MAX_GRID[2]
    _emulated_work = (1.3, 20)

    element: Any = "int8"
    threadblock: Any = None
    warp: Any = None
    instruction: Any = None
    swizzle: ThreadblockSwizzle = USUAL_SWIZZLE
    split_k_serial: bool = False
    split_k_slices: int = 1
    saturate: bool = False
    is_beta_zero: bool = False

    def _default_threadblock(self) -> tuple[int, int, int]:
        return (128, 128, 2 * self.interleave)

    def _check_sizes(self) -> None:
        require, warp, group = self._require, self.warp, self.interleave
        native = (8, 8, group // 2)
        instruction = self._normalise_shape("instruction", native)
        require(instruction == native, f"Turing's instruction for {self.element} is 8×8×{group // 2}")
        require(not any(np.mod(self.threadblock, warp)), "the warp shape must divide the threadblock shape")
        require(warp.m % 8 == 0, "a warp's M must be a multiple of the instruction's 8 rows")
        require(warp.n % group == 0, f"a warp's N must be a multiple of the interleave, {group}, to store whole runs")
        require(warp.k % group == 0, f"a warp's K must be a multiple of the interleave, {group}, to read whole chunks")

    def _check_rules(self) -> None:
        self._require_registers()
        needed, room = self.gemm_kernel.shared_storage_bytes, chips.HOPPER.shared_bytes
        self._require(needed <= room, f"it needs {needed} bytes of shared memory, more than any GPU has")
        self._require(self.split_k_slices == 1 or self.split_k_serial, "split_k_slices need split_k_serial=True")

    # The members that CUTLASS derives.

    @property
    def layout_a(self) -> Layout:
        """The interleaved layout of A in global memory, with the extent of one threadblock tile, M×K."""
        return ColumnMajorInterleaved(self.interleave, extent=(self.threadblock.m, self.threadblock.k))

    @property
    def layout_b(self) -> Layout:
        return RowMajorInterleaved(self.interleave, extent=(self.threadblock.k, self.threadblock.n))

    @property
    def layout_c(self) -> Layout:
        return ColumnMajorInterleaved(self.interleave, extent=(self.threadblock.m, self.threadblock.n))

    @property
    def partitions_k(self) -> int:
        """How many warps share each tile's K (CUTLASS's sliced-K)."""
        return self.warp_count.k

    @property
    def warp_count(self) -> GemmShape:
        """How many warps lie along the tile's M, N and K."""
        return GemmShape(*(whole // part for whole, part in zip(self.threadblock, self.warp, strict=True)))

    @property
    def mma(self) -> ThreadblockMma:
        (m, n, k), bits = self.threadblock, dtypes.bits(self.element)
        overflow = ".satfinite" if self.saturate else ""
        return ThreadblockMma(
            shape=self.threadblock,
            warp_count=self.warp_count,
            stages=_STAGES,
            smem_layout_a=RowMajorTensorOpMultiplicandCrosswise(bits, self.interleave, extent=(m, _STAGES * k)),
            smem_layout_b=ColumnMajorTensorOpMultiplicandCrosswise(bits, self.interleave, extent=(_STAGES * k, n)),
            instruction=f"mma.sync.aligned.m8n8k{self.instruction.k}.row.col{overflow}.s32.s{bits}.s{bits}.s32",
            shared_storage_bytes=_STAGES * (m + n) * k * bits // 8,
        )

    @property
    def epilogue(self) -> Epilogue:
        eight_rows_of_each_warp = math.prod(self.warp_count) * 8 * self.warp.n * dtypes.INT32.itemsize
        return Epilogue(self.interleave // 4, not self.is_beta_zero, eight_rows_of_each_warp * (self.partitions_k > 1))

    @property
    def gemm_kernel(self) -> GemmKernel:
        mma, epilogue = self.mma, self.epilogue
        shared_bytes = max(mma.shared_storage_bytes, epilogue.shared_storage_bytes)
        return GemmKernel(mma, epilogue, self.threads, shared_bytes)

    # What `plan` needs.

    @classmethod
    def candidates(cls, problem: Problem, device: Device) -> list[Self]:
        """One configuration, with the default tile.

        From Blackwell on, the `mma` instruction takes more registers, so each warp gets 32 rows and not 64.
        """
        usual = cls(problem.element, is_beta_zero=problem.beta == 0)
        return [replace(usual, warp=(32, *usual.warp[1:])) if device.arch.capability >= 100 else usual]

    def check(self, problem: Problem, backend: str, device: Device) -> None:
        super().check(problem, backend, device)
        if self.is_beta_zero and problem.beta != 0:
            raise Error(f"beta is {problem.beta:g}, but this kernel never reads C. Set is_beta_zero=False.")

    def shared_bytes(self, problem: Problem) -> int:
        return self.gemm_kernel.shared_storage_bytes

    def _arguments(self, *others: Any) -> tuple[Any, ...]:
        """The base class's kernel arguments, with the pointers to the scales and the bias moved to the end.

        The emulator's traces name an array by its position among the arguments, and lessons rely on those names.
        """
        usual = super()._arguments(*others)
        return (*usual[:4], *usual[7:], *usual[4:7])

    def _macros(self, problem: Problem) -> dict[str, object]:
        """This family's preprocessor definitions.

        RAGGED (check bounds) is always on, and SLICES (the number of split-K slices) always 1, because the kernel reads
        the real number from its grid. So one build serves every size.
        """
        return {"SATURATE": self.saturate, "BETA_IS_ZERO": self.is_beta_zero, "RAGGED": True, "SLICES": 1}
