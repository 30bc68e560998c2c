"""What the kernels over plain matrices share: the Python side of cuda/gemm.cuh, epilogue.cuh and split_k.cuh."""

import math
import struct
from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware import WARP_SIZE, chips
from cutlass_nb.kernels import aligned as lines
from cutlass_nb.kernels.aligned import Lines
from cutlass_nb.kernels.configuration import Call, Configuration, Storage
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div, integers
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import GemmIdentityThreadblockSwizzle, GemmShape, ThreadblockSwizzle

MAX_SLICES = 1024

_CPP_TYPES = {
    dtypes.INT8: "i8",
    dtypes.INT32: "int",
    dtypes.FLOAT16: "half",
    dtypes.BFLOAT16: "nv_bfloat16",
    dtypes.FLOAT32: "float",
    dtypes.BIT: "u32",
}


@dataclass(frozen=True, kw_only=True)
class TiledGemm(Configuration):
    """A kernel in which each block computes a `threadblock` tile of D, and each warp a `warp` part of that.

    Shapes are (m, n, k) in elements. `swizzle` orders the tiles. With `split_k_slices`, that many blocks share each
    tile's K: they add their sums in turn if `split_k_serial`, and else the last to finish adds them all.
    """

    oldest: ClassVar[int] = 75  # the first compute capability that has the family's instructions
    element_accumulator: ClassVar[np.dtype] = dtypes.FLOAT32

    threadblock: Any
    warp: Any = None
    swizzle: ThreadblockSwizzle = GemmIdentityThreadblockSwizzle(8)  # noqa: RUF009 - it is immutable
    split_k_slices: int = 1
    split_k_serial: bool = False

    def __post_init__(self) -> None:
        self._settle_fields()
        if self.threadblock is None:
            self._set(threadblock=self._usual_threadblock())
        tile = GemmShape(*integers("threadblock (m, n, k)", self.threadblock, 3, least=1))
        warp = GemmShape(*integers("warp (m, n, k)", self._usual_warp(tile) if self.warp is None else self.warp, 3, 1))
        (slices,) = integers("split_k_slices", self.split_k_slices, 1, least=1)
        self._set(threadblock=tile, warp=warp)
        self._require(slices <= MAX_SLICES, f"K can be split into at most {MAX_SLICES} slices")
        self._check_sizes()
        self._require(warp.k == tile.k, "a warp must take the threadblock's whole K")
        self._require(
            self.threads <= chips.MAX_THREADS_PER_BLOCK, f"{self.threads} threads are more than a block's 1024"
        )
        self._check_rules()

    @classmethod
    def runs_on(cls, arch: chips.Architecture) -> bool:
        return arch.capability >= cls.oldest

    def _usual_threadblock(self) -> tuple[int, int, int]:
        return next(field.default for field in fields(self) if field.name == "threadblock")  # type: ignore[return-value]

    def _usual_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return (min(tile.m, 64), min(tile.n, 64), tile.k)

    def _check_sizes(self) -> None:
        tile, warp = self.threadblock, self.warp
        self._require(all(size.bit_count() == 1 for size in (*tile, *warp)), "each size must be a power of two")
        self._require(warp.m <= tile.m and warp.n <= tile.n, "the warp shape must divide the threadblock shape")

    @abstractmethod
    def _check_rules(self) -> None:
        """Calls `_require` for each assumption that the family's source makes."""

    def _require(self, holds: bool, rule: str) -> None:
        if not holds:
            raise Error(f"No {type(self).__name__} has threadblock {self.threadblock} and warp {self.warp}: {rule}.")

    def _require_registers(self, accumulators: int) -> None:
        registers = chips.registers_per_thread(self.threads)
        self._require(accumulators < registers, f"a thread's {accumulators} sums must fit in its {registers} registers")

    @property
    def tile(self) -> tuple[int, int, int]:
        return self.threadblock

    @property
    def threads(self) -> int:
        return WARP_SIZE * (self.threadblock.m // self.warp.m) * (self.threadblock.n // self.warp.n)

    def shared_bytes(self, problem: Problem) -> int:
        """The dynamic shared memory of a block."""
        return 0

    def _needs_k_major(self, problem: Problem) -> bool:
        """Whether A must be row-major and B column-major. If not, the kernel is compiled for the orders they have."""
        return False

    def _k_major(self, problem: Problem) -> tuple[bool, bool]:
        """For A and for B."""
        forced = self._needs_k_major(problem)
        return forced or "A" not in problem.column_major, forced or "B" in problem.column_major

    def check(self, problem: Problem, backend: str, device: Device) -> None:
        integer = problem.element in (dtypes.INT8, dtypes.BIT)
        outputs = (
            (dtypes.INT32, dtypes.INT8, dtypes.FLOAT32)
            if integer
            else (dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT32)
        )
        self._check_elements(problem, self.elements, outputs)
        if not self.runs_on(device.arch):
            has_no_kernel = problem.element == dtypes.BFLOAT16 and device.arch.capability < 80
            remedy = "Convert A and B to float32." if has_no_kernel else "Leave kernel out."
            raise Error(f"{self.name} needs sm_{self.oldest}'s instructions, which {device.arch} lacks. {remedy}")
        self._check_shared_bytes(self.shared_bytes(problem.with_row_major_d()), device)
        grid = self._grid(problem.with_row_major_d(), device)[0]
        if any(size > limit for size, limit in zip(grid, chips.MAX_GRID, strict=True)):
            raise Error(f"That takes a grid of {grid} blocks, and the limit is {chips.MAX_GRID}. Split the problem.")

    def storage(self, operand: str, shape: tuple[int, ...], problem: Problem) -> Storage:
        a_k_major, b_k_major = self._k_major(problem)
        column_major = {"A": not a_k_major, "B": b_k_major}.get(operand, "D" in problem.column_major)
        return Lines(shape, problem.element_of(operand), column_major)

    def macros(self, problem: Problem) -> dict[str, object]:
        """A subclass that adds macros which depend on the operands' orders must use `with_row_major_d` too."""
        problem = problem.with_row_major_d()
        a_k_major, b_k_major = self._k_major(problem)
        sizes = (problem.m, problem.n, problem.k)
        whole = (self.threadblock.m, self.threadblock.n, self.threadblock.k * self.split_k_slices)
        return {
            **{f"ELEMENT{name}": _CPP_TYPES[problem.element_of(name[-1:] or "A")] for name in ("", "_C", "_D")},
            "SCALAR": "int" if problem.is_exact else "float",
            "BETA_IS_ZERO": problem.element_c is None,
            "A_IS_K_MAJOR": a_k_major,
            "B_IS_K_MAJOR": b_k_major,
            "RAGGED": not problem.k or any(size % tile for size, tile in zip(sizes, whole, strict=True)),
            **{f"TILE_{axis}": size for axis, size in zip("MNK", self.threadblock, strict=True)},
            **{f"WARP_{axis}": size for axis, size in zip("MN", self.warp[:2], strict=True)},
            "HORIZONTAL": self.swizzle._horizontal,
            "SLICES": self.split_k_slices,
            "SERIAL": self.split_k_serial,
        }

    def _grid(self, problem: Problem, device: Device) -> tuple[tuple[int, ...], int]:
        """The blocks to launch, and the swizzle's `log_tile`."""
        schedule = self.swizzle.schedule((problem.m, problem.n, problem.k), self.threadblock)
        return (*schedule.grid[:2], self.split_k_slices * problem.count), schedule.log_tile

    def call(self, problem: Problem, device: Device, a: Any, b: Any, c: Any, d: Any) -> Call:
        a_k_major, b_k_major = self._k_major(problem)
        a, b = a if a_k_major else lines.transposed(a), lines.transposed(b) if b_k_major else b
        if "D" in problem.column_major:
            a, b, c, d = b, a, None if c is None else lines.transposed(c), lines.transposed(d)
        return self._call(problem.with_row_major_d(), device, a, b, c, d)

    def _call(self, problem: Problem, device: Device, *matrices: Array) -> Call:
        """`matrices` are A, B, C and D as arrays of lines."""
        grid, log_tile = self._grid(problem, device)
        pointers = [None if each is None else arrays.span(each, lines.VECTOR_BYTES) for each in matrices]
        strides = [step for each in matrices for step in ((0, 0) if each is None else lines.element_strides(each))]
        code, scalar = ("i", int) if problem.is_exact else ("f", float)
        sizes = (problem.m, problem.n, problem.k, log_tile)
        packed = struct.pack(f"8q4i2{code}", *strides, *sizes, scalar(problem.alpha), scalar(problem.beta))
        workspace = self._workspace(problem, math.prod(grid), arrays.module_of(matrices[-1]))
        return Call(grid, self.threads, (*pointers, packed, *workspace), self.shared_bytes(problem))

    def _workspace(self, problem: Problem, blocks: int, module: Any) -> tuple[Array, Array]:
        """Room for partial sums of up to 32 bits, and a counter for each tile."""
        if self.split_k_slices == 1:
            return None, None
        tiles = problem.count * math.prod(map(ceil_div, (problem.m, problem.n), self.threadblock))
        slots = tiles * (1 if self.split_k_serial else self.split_k_slices)
        return module.empty(slots * self.threadblock.m * self.threadblock.n, np.int32), module.zeros(tiles, np.int32)
