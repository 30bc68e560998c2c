"""The configurations of the `wgmma` kernel that the cost model chooses among."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from cutlass_nb.tiling.threadblock_swizzles import GemmHorizontalThreadblockSwizzle

_WIDTHS = {64: range(32, 257, 16), 128: range(48, 257, 16), 192: range(48, 225, 16), 256: range(48, 193, 16)}
_CLUSTERS = ((1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (1, 4), (4, 2), (2, 4))
_TILES = tuple((m, n) for m, widths in _WIDTHS.items() for n in widths)
_SMALL_TILES = ((64, 64), (64, 128), (128, 32), (128, 64), (128, 128))
_SPLIT_TILES = (*itertools.product((64, 128), range(64, 257, 32)), (192, 128), (256, 128))
_STREAMED_TILES = ((128, 128), (128, 192), (128, 256), (192, 192), (256, 128), (256, 192))
_ROW_BY_ROW_TILES = ((64, 256), (128, 128), (128, 192), (128, 256), (192, 192), (256, 128))
_UNALIGNED_TILES = (*_SMALL_TILES, (64, 32), (64, 256), (256, 32), (256, 64))

# Each line is every combination of (tiles, clusters, slices of K), with some other parameters.
_CHOICES: list[tuple[Any, ...]] = [
    (_TILES, _CLUSTERS, [1], {}),
    (_SPLIT_TILES, _CLUSTERS, (2, 3, 4), {}),
    (_SMALL_TILES, _CLUSTERS[:1], (6, 8, 12, 16), {}),
    (((64, 32), (64, 64)), _CLUSTERS[:1], (24, 32, 48), {}),
    (_ROW_BY_ROW_TILES, _CLUSTERS[:3], [1], {"swizzle": GemmHorizontalThreadblockSwizzle()}),
    (_STREAMED_TILES, _CLUSTERS[1:3], [1], {"stream_k": True}),
    (_UNALIGNED_TILES, _CLUSTERS[:1], (1, 2, 3, 4, 6, 8, 12, 16), {"tma": False}),
]


@functools.cache
def search_space(family: Callable[..., Any], k: int) -> list[Any]:
    """Every configuration, for tiles whose K is `k` elements. `family` makes one from its parameters.

    Those whose N is no multiple of 64, and so could not be a tile's M, are also listed with `transposed=True`.
    """
    return [
        family(threadblock=(m, n, k), cluster=cluster, split_k_slices=slices, transposed=transposed, **options)
        for *axes, options in _CHOICES
        for (m, n), cluster, slices in itertools.product(*axes)
        for transposed in ([False, True] if n % 64 else [False])
    ]
