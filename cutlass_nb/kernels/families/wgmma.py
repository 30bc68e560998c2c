"""The configuration of cuda/wgmma.cu."""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import Any, Self

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware.chips import HOPPER
from cutlass_nb.hardware.tensor_maps import TENSOR_MAP_BYTES
from cutlass_nb.kernels import aligned
from cutlass_nb.kernels.configuration import Configuration, TileParameters
from cutlass_nb.kernels.persistent import Rasterisation, persistent_blocks, rasterisation, resident_blocks
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import ceil_div, integers, round_up
from cutlass_nb.runtime.arrays import Array
from cutlass_nb.runtime.device import Device
from cutlass_nb.runtime.tensor_map import TensorMap, tensor_map
from cutlass_nb.tiling.threadblock_swizzles import GemmShape

_WARPGROUP, _WARP_ROWS, _MOST_STAGES, _CLUSTER_STEPS = 128, 16, 16, 20
_STAYS_IN_L2 = 2**25  # bytes; a matrix of more would only push the others out
_STREAM_K_CYCLES = 26_000  # it breaks even on an H100 when it saves each block so many


@dataclass(frozen=True, kw_only=True)
class WgmmaGemm(TileParameters, Configuration):
    """fp16, bf16 and int8 on Hopper's `wgmma`. `warp` is the shape of a warpgroup's part of the tile.

    The options are explained at the top of the source, and `steps` turns them on one at a time. `stages=None` is as
    many as shared memory holds.
    """

    name = "wgmma"
    elements = (dtypes.BFLOAT16, dtypes.FLOAT16, dtypes.INT8)
    oldest = 90
    priority = 80
    _hopper_only = True

    threadblock: Any = (128, 256, 64)
    tma: bool = True
    swizzle_bytes: int = 128
    stages: int | None = None
    specialised: bool = True
    persistent: bool = True
    cluster: tuple[int, ...] = (2, 1)
    tma_store: bool = True
    stream_k: bool = False

    @classmethod
    def steps(cls) -> dict[str, Self]:
        """From bare `wgmma` to the full kernel, for 16-bit elements. Each adds one option to the one before."""
        options: dict[str, tuple[str, Any, Any]] = {
            "swizzle": ("swizzle_bytes", 0, 128),
            "TMA": ("tma", False, True),
            "stages": ("stages", 1, 4),
            "producer warpgroup": ("specialised", False, True),
            "persistent": ("persistent", False, True),
            "cluster": ("cluster", (1, 1), (2, 1)),
            "TMA store": ("tma_store", False, True),
        }
        kernel = cls(**{name: off for name, off, _ in options.values()})
        ladder = {"wgmma": kernel}
        for label, (name, _, on) in options.items():
            ladder[f"+ {label}"] = kernel = replace(kernel, **{name: on})
        return ladder

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        """The tile and the split of K whose `_estimate` is least."""
        problem = problem.with_row_major_d()
        k = 128 // problem.element.itemsize

        def cluster(m: int, n: int, slices: int) -> tuple[int, int]:
            """Pairs of blocks share B, or A if it is larger and all tiles run at once. A short K cannot repay that."""
            at_once = ceil_div(problem.m, m) * ceil_div(problem.n, n) <= device.multiprocessors
            if problem.k < _CLUSTER_STEPS * k * slices:
                return (1, 1)
            return (1, 2) if problem.m > problem.n > n and at_once else (2, 1) if problem.m > m else (1, 1)

        # A third of the multiprocessors can draw all that memory delivers, so only fewer tiles than that are split.
        is_narrow = 3 * problem.count * ceil_div(problem.m, 64) * ceil_div(problem.n, 64) < device.multiprocessors
        choices = itertools.product((128, 64), (256, 192, 128, 96, 64), (1, 2, 4, 8, 16) if is_narrow else (1,))
        kernels = (_member(cls, (m, n, k), cluster(m, n, slices), slices) for m, n, slices in choices)
        streaming = _member(cls, (128, 256, k), cluster(128, 256, 1), 1, stream_k=True)
        return min([*kernels, streaming], key=lambda kernel: kernel._estimate(problem, device))

    def _estimate(self, problem: Problem, device: Device) -> float:
        """Clock cycles. Shared memory sets the pace: it moves a line of 128 bytes in each."""
        (m, n, k), slices = self.threadblock, self.split_k_slices
        step = max(256, m + n + m // 64 * (64 + n))  # every row is written once, and each wgmma reads its own
        finish = m * n / 16 + (slices > 1) * (7000 + slices * m * n / 4)
        waves = self._tiles(problem) / resident_blocks(math.prod(self.cluster), device)
        tile = ceil_div(problem.k, k * slices) * step + finish
        return max(waves, 1) * tile + _STREAM_K_CYCLES if self.stream_k else math.ceil(waves) * tile

    def _usual_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return (max(64, tile.m // 2), tile.n, tile.k)

    def _check_sizes(self) -> None:
        (m, n, k), warp = self.threadblock, self.warp
        self._require(
            warp.m in (64, 128) and m in (warp.m, 2 * warp.m), "one or two warpgroups take 64 or 128 rows each"
        )
        self._require(n == warp.n and n in range(32, 257, 32), "they take the whole width, a multiple of 32 up to 256")
        self._require(k in (32, 64, 128, 256), "K must be 32, 64, 128 or 256")
        self._require(warp.k == k, "a warpgroup must take the threadblock's whole K")

    def _check_rules(self) -> None:
        self._set(cluster=integers("cluster (m, n)", self.cluster, 2, least=1))
        self._require(self.warp.m * self.warp.n <= 128 * _WARPGROUP, "a thread holds at most 128 accumulators")
        self._require(self.swizzle_bytes in (0, 32, 64, 128), "swizzle_bytes must be 0, 32, 64 or 128")
        self._require(
            self.stages in (None, *range(1 + self.specialised, 33)), "a producer needs 2 to 32 stages, else 1 will do"
        )
        self._require(math.prod(self.cluster) in (1, 2, 4), "a cluster has 1, 2 or 4 blocks")
        self._require(
            self.tma or self.cluster == (1, 1), "a cluster multicasts by TMA, so without it use cluster=(1, 1)"
        )
        self._require(self.tma or self.threadblock.n.bit_count() == 1, "without TMA, N must be a power of two")
        self._require(
            not self.stream_k or (self.persistent and self.split_k_slices == 1),
            "stream_k cuts K itself, among persistent blocks, so it needs persistent=True and split_k_slices=1",
        )

    def check(self, problem: Problem, backend: str, device: Device) -> None:
        super().check(problem, backend, device)
        if self.threadblock.k * problem.element.itemsize > 256:
            raise Error(
                f"A threadblock's K may be at most 256 bytes, and {self.threadblock.k} {problem.element} are more."
            )

    @property
    def _consumers(self) -> int:
        return self.threadblock.m // self.warp.m

    @property
    def threads(self) -> int:
        return _WARPGROUP * (self._consumers + bool(self.specialised))

    def _needs_k_major(self, problem: Problem) -> bool:
        return problem.element == dtypes.INT8  # wgmma transposes only 16-bit elements

    # Shared memory.

    def _widths(self, problem: Problem) -> list[int]:
        """The bytes in a line of a panel of A, of B, and of a box of D."""
        m, n, k = self.threadblock
        lengths = [k if k_major else size for size, k_major in zip((m, n), self._k_major(problem), strict=True)]
        operands = [math.gcd(length * problem.element.itemsize, self.swizzle_bytes or 16) for length in lengths]
        return [*operands, math.gcd(n * problem.element_d.itemsize, 128)]

    def _rows_of_a(self, problem: Problem) -> int:
        """How many a stage holds. TMA is slow to fill rows with zeros, so a skinny A has no more than it needs."""
        m, n, k = self.threadblock
        has_room = m == 64 <= n and k * problem.element.itemsize >= 64  # B follows it, and stages stay aligned
        is_skinny = has_room and self.tma and self._k_major(problem)[0] and self.cluster[1] == 1
        return min(m, round_up(max(problem.m, 1), 16)) if is_skinny else m

    def _plan_memory(self, problem: Problem) -> tuple[int, int, int]:
        """The stages, each warp's boxes of D, and the bytes of it all. Two boxes come first, then stages, then more."""
        _, n, k = self.threadblock
        width = self._widths(problem)[2]
        stage = (self._rows_of_a(problem) + n) * k * problem.element.itemsize + 16  # with its two mbarriers
        box, wanted = 4 * self._consumers * _WARP_ROWS * width, self.tma_store * n * problem.element_d.itemsize // width
        room = HOPPER.shared_bytes
        if not self.stages and 8 * stage + min(wanted, 2) * box <= room // 2 - 1024:
            room = room // 2 - 1024  # so that a block of the next launch can start beside this one
        stages = self.stages or max(2, min(_MOST_STAGES, (room - min(wanted, 2) * box) // stage))
        boxes = min(wanted, max(1, (room - stages * stage) // box))
        return stages, boxes, stages * stage + boxes * box

    def shared_bytes(self, problem: Problem) -> int:
        return self._plan_memory(problem)[2]

    def _b_passes_through(self, problem: Problem) -> bool:
        """Whether each part of B is read once, and there is too much of it to stay in the L2 cache."""
        is_large = problem.k * problem.n * problem.element.itemsize >= _STAYS_IN_L2
        return is_large and problem.count == 1 and problem.m <= self.tile[0] * self.cluster[0]

    def _macros(self, problem: Problem) -> dict[str, object]:
        stages, boxes, _ = self._plan_memory(problem)
        return {
            **dict(zip(("WIDTH_A", "WIDTH_B", "BOX_WIDTH"), self._widths(problem), strict=True)),
            **dict(zip(("CLUSTER_M", "CLUSTER_N"), self.cluster, strict=True)),
            "ACCUMULATOR": "int" if problem.element == dtypes.INT8 else "float",
            "RAGGED": True,  # TMA minds the edges, so there is nothing to gain from a second build
            "TMA": self.tma,
            "SPECIALISED": self.specialised,
            "STREAM_K": self.stream_k,
            "ROWS_A": self._rows_of_a(problem),
            "BANDS_OF_ROWS": self._order.bands_of_rows,
            "B_PASSES_THROUGH": self._b_passes_through(problem),
            "D_IS_LARGE": math.prod(problem.shape) * problem.element_d.itemsize >= _STAYS_IN_L2,
            "STAGES": stages,
            "BOXES": boxes,
        }

    # The launch.

    def _tiles(self, problem: Problem) -> int:
        """Counting each slice of K, and those that only fill up a cluster."""
        sheet = map(round_up, map(ceil_div, (problem.m, problem.n), self.threadblock), self.cluster)
        return problem.count * self.split_k_slices * math.prod(sheet)

    @property
    def _order(self) -> Rasterisation:
        if self.swizzle._horizontal:
            return Rasterisation(bands_of_rows=True, log_width=0)
        return rasterisation(self.threadblock, self.cluster, getattr(self.swizzle, "width", 1))

    def _grid(self, problem: Problem, device: Device) -> tuple[tuple[int, ...], int]:
        blocks, cluster = self._tiles(problem), math.prod(self.cluster)
        if self.stream_k:
            blocks = min(blocks, resident_blocks(cluster, device))
        elif self.persistent:
            blocks = persistent_blocks(blocks, cluster, device)
        return (blocks, 1, 1), self._order.log_width

    def _workspace(self, problem: Problem, blocks: int) -> tuple[int, int]:
        """Stream-K needs a tile of partial sums for each block, and a counter for each of its consumer warps."""
        return (blocks, blocks * 4 * self._consumers) if self.stream_k else super()._workspace(problem, blocks)

    def _arguments(self, problem: Problem, matrices: tuple[Array, ...], *others: int) -> tuple[Any, ...]:
        """The usual ones, then the size of the batch, and tensor maps for A, B and D."""
        a, b, _, d = matrices
        (_, n, k), (a_k_major, b_k_major), widths = self.threadblock, self._k_major(problem), self._widths(problem)
        maps = [
            _map(a if self.tma else None, (self._rows_of_a(problem) if a_k_major else k) // self.cluster[1], widths[0]),
            _map(b if self.tma else None, (n if b_k_major else k) // self.cluster[0], widths[1]),
            _map(d if self.tma_store else None, _WARP_ROWS, widths[2]),
        ]
        return (*super()._arguments(problem, matrices, *others), problem.count, *maps)


@functools.cache
def _member(family: Any, threadblock: tuple[int, ...], cluster: tuple[int, ...], slices: int, **options: bool) -> Any:
    return family(threadblock=threadblock, cluster=cluster, split_k_slices=slices, **options)


def _map(matrix: Array | None, height: int, width: int) -> TensorMap | bytes:
    """Boxes of `height` lines of `width` bytes. A matrix that the whole batch shares is a batch of one."""
    if matrix is None or not matrix.size:
        return bytes(TENSOR_MAP_BYTES)
    batch = matrix[None] if matrix.ndim == 2 else matrix if aligned.strides(matrix)[1] else matrix[:1]
    return tensor_map(batch, (1, height, width // matrix.itemsize), width if width > 16 else 0)
