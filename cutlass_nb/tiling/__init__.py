"""How a problem is cut into tiles, and the tiles dealt out to blocks and threads."""

from cutlass_nb.layout.base import ceil_div, round_up
from cutlass_nb.tiling.thread_maps import PitchLinearStripminedThreadMap, PitchLinearWarpRakedThreadMap, ThreadMap
from cutlass_nb.tiling.threadblock_swizzles import (
    GemmBatchedIdentityThreadblockSwizzle,
    GemmHorizontalThreadblockSwizzle,
    GemmIdentityThreadblockSwizzle,
    GemmShape,
    GemmSplitKHorizontalThreadblockSwizzle,
    GemmSplitKIdentityThreadblockSwizzle,
)
from cutlass_nb.tiling.tile_traits import (
    TileTraitsContiguousMajor,
    TileTraitsStandard,
    TileTraitsStrideMajor,
    TileTraitsWarpRake,
)

__all__ = [
    "GemmBatchedIdentityThreadblockSwizzle",
    "GemmHorizontalThreadblockSwizzle",
    "GemmIdentityThreadblockSwizzle",
    "GemmShape",
    "GemmSplitKHorizontalThreadblockSwizzle",
    "GemmSplitKIdentityThreadblockSwizzle",
    "PitchLinearStripminedThreadMap",
    "PitchLinearWarpRakedThreadMap",
    "ThreadMap",
    "TileTraitsContiguousMajor",
    "TileTraitsStandard",
    "TileTraitsStrideMajor",
    "TileTraitsWarpRake",
    "ceil_div",
    "round_up",
]
