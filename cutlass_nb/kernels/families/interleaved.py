"""The configuration of cuda/interleaved.cu, in the terms of CUTLASS's `gemm::kernel::DefaultGemm`."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cutlass_nb import dtypes, layout
from cutlass_nb.errors import Error
from cutlass_nb.hardware import chips
from cutlass_nb.kernels.configuration import Call
from cutlass_nb.kernels.interleaved import InterleavedFamily
from cutlass_nb.kernels.packed import Packed
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import integers
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import GemmIdentityThreadblockSwizzle, GemmShape, ThreadblockSwizzle

_STAGES = 2


@dataclass(frozen=True)
class Mma:
    """The main loop. The shared-memory layouts span both stages, side by side along K."""

    shape: GemmShape
    warp_count: GemmShape
    stages: int
    smem_layout_a: layout.Layout
    smem_layout_b: layout.Layout
    instruction: str
    shared_storage_bytes: int


@dataclass(frozen=True)
class Epilogue:
    """The way from accumulators to D. It needs shared memory only to sum the partitions of K."""

    elements_per_access: int
    reads_c: bool
    shared_storage_bytes: int


@dataclass(frozen=True)
class GemmKernel:
    """The main loop, then the epilogue, which reuses its shared memory."""

    mma: Mma
    epilogue: Epilogue
    threads: int
    shared_storage_bytes: int


@dataclass(frozen=True)
class DefaultGemm(InterleavedFamily):
    """The interleaved tensor-op GEMM of CUTLASS 2.x for Turing, on int8 or int4.

    Shapes are (m, n, k) in elements; those left out suit the element. `split_k_slices` blocks share each tile's K,
    which needs `split_k_serial`. `saturate` clamps the int32 accumulators where they would wrap. `is_beta_zero`
    compiles the reading of C away. Unless an accumulator saturates, every configuration gives the same bits.
    """

    name = "interleaved"
    elements = (dtypes.INT8, dtypes.INT4)

    element: Any = "int8"
    threadblock: Any = None
    warp: Any = None
    instruction: Any = None
    swizzle: ThreadblockSwizzle = GemmIdentityThreadblockSwizzle(8)  # noqa: RUF009 - it is immutable
    split_k_serial: bool = False
    split_k_slices: int = 1
    saturate: bool = False
    is_beta_zero: bool = False

    def __post_init__(self) -> None:
        self._settle_fields()
        tile = self._settle("threadblock", (128, 128, 2 * self.interleave))
        self._settle("warp", (math.gcd(tile.m, 64), math.gcd(tile.n, 64), tile.k))
        self._settle("instruction", (8, 8, self.interleave // 2))
        integers("split_k_slices", self.split_k_slices, 1, least=1)
        self._check_rules()

    def _settle(self, name: str, default: tuple[int, int, int]) -> GemmShape:
        given = getattr(self, name)
        shape = GemmShape(*integers(f"{name} (m, n, k)", default if given is None else given, 3, least=1))
        self._set(**{name: shape})
        return shape

    def _check_rules(self) -> None:
        def require(holds: bool, rule: str) -> None:
            if not holds:
                raise Error(
                    f"No DefaultGemm has threadblock {tile}, warp {warp}, instruction {self.instruction}: {rule}."
                )

        tile, warp, group = self.threadblock, self.warp, self.interleave
        require(self.instruction == (8, 8, group // 2), f"Turing's instruction for {self.element} is 8×8×{group // 2}")
        require(not any(np.mod(tile, warp)), "the warp shape must divide the threadblock shape")
        require(warp.m % 8 == 0, "a warp's M must be a multiple of the instruction's 8 rows")
        require(warp.n % group == 0, f"a warp's N must be a multiple of the interleave, {group}, to store whole runs")
        require(warp.k % group == 0, f"a warp's K must be a multiple of the interleave, {group}, to read whole chunks")

        threads, shared = self.gemm_kernel.threads, self.gemm_kernel.shared_storage_bytes
        require(threads <= chips.MAX_THREADS_PER_BLOCK, f"it needs {threads} threads, and a block has at most 1024")
        registers, accumulators = chips.registers_per_thread(threads), warp.m * warp.n // 32
        require(
            accumulators < registers, f"a thread's {accumulators} accumulators must fit in its {registers} registers"
        )
        require(shared <= chips.HOPPER.shared_bytes, f"it needs {shared} bytes of shared memory, more than any GPU has")

        if self.split_k_slices > (chips.MAX_GRID[2] if self.split_k_serial else 1):
            raise Error(
                f"{self.split_k_slices} split_k_slices need split_k_serial=True, and there can be at most 65535."
            )

    # The members that CUTLASS derives.

    @property
    def element_accumulator(self) -> np.dtype:
        return dtypes.INT32

    @property
    def layout_a(self) -> layout.Layout:
        """The layout of A, over one threadblock tile; likewise `layout_b` and `layout_c`."""
        return layout.ColumnMajorInterleaved(self.interleave, extent=(self.threadblock.m, self.threadblock.k))

    @property
    def layout_b(self) -> layout.Layout:
        return layout.RowMajorInterleaved(self.interleave, extent=(self.threadblock.k, self.threadblock.n))

    @property
    def layout_c(self) -> layout.Layout:
        return layout.ColumnMajorInterleaved(self.interleave, extent=(self.threadblock.m, self.threadblock.n))

    @property
    def partitions_k(self) -> int:
        return self.warp_count.k

    @property
    def warp_count(self) -> GemmShape:
        return GemmShape(*(whole // part for whole, part in zip(self.threadblock, self.warp, strict=True)))

    @property
    def mma(self) -> Mma:
        (m, n, k), bits = self.threadblock, dtypes.bits(self.element)
        overflow = ".satfinite" if self.saturate else ""
        return Mma(
            shape=self.threadblock,
            warp_count=self.warp_count,
            stages=_STAGES,
            smem_layout_a=layout.RowMajorTensorOpMultiplicandCrosswise(bits, self.interleave, extent=(m, _STAGES * k)),
            smem_layout_b=layout.ColumnMajorTensorOpMultiplicandCrosswise(
                bits, self.interleave, extent=(_STAGES * k, n)
            ),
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
        return GemmKernel(mma, epilogue, 32 * math.prod(self.warp_count), shared_bytes)

    # What `plan` needs.

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        """From Blackwell on, the 8×8 instruction takes more registers, and a 64×64 warp would spill."""
        usual = cls(problem.element, is_beta_zero=problem.beta == 0)
        return replace(usual, warp=(32, *usual.warp[1:])) if device.arch.capability >= 100 else usual

    @property
    def tile(self) -> tuple[int, int, int]:
        return self.threadblock

    def check(self, problem: Problem, backend: str, device: Device) -> None:
        super().check(problem, backend, device)
        if self.is_beta_zero and problem.beta != 0:
            raise Error(f"beta is {problem.beta:g}, but this kernel never reads C. Set is_beta_zero=False.")
        self._check_shared_bytes(self.gemm_kernel.shared_storage_bytes, device)

    def macros(self, problem: Problem) -> dict[str, object]:
        return {
            **super().macros(problem),
            **{f"TILE_{axis}": size for axis, size in zip("MNK", self.threadblock, strict=True)},
            **{f"WARP_{axis}": size for axis, size in zip("MNK", self.warp, strict=True)},
            "HORIZONTAL": self.swizzle._horizontal,
            "SPLIT_K_SERIAL": self.split_k_serial,
            "SATURATE": self.saturate,
            "BETA_IS_ZERO": self.is_beta_zero,
        }

    def call(self, problem: Problem, device: Device, a: Packed, b: Packed, c: Packed | None, d: Packed) -> Call:
        schedule = self.swizzle.schedule((problem.m, problem.n, problem.k), self.threadblock, self.split_k_slices)
        tiles = schedule.tiled_shape.m * schedule.tiled_shape.n if self.split_k_serial else 0
        module = arrays.module_of(d.buffer)
        partial_sums = module.empty(tiles * self.threadblock.m * self.threadblock.n, np.int32)
        args = (*self._arguments(problem, schedule.log_tile, a, b, c, d), partial_sums, module.zeros(tiles, np.int32))
        return Call(schedule.grid, self.gemm_kernel.threads, args, self.gemm_kernel.shared_storage_bytes)
