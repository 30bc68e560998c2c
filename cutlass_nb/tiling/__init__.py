"""How a problem is cut into tiles, and the tiles dealt out to blocks and threads."""

from cutlass_nb.tiling.threadblock_swizzles import (
    GemmBatchedIdentityThreadblockSwizzle,
    GemmHorizontalThreadblockSwizzle,
    GemmIdentityThreadblockSwizzle,
    GemmShape,
    GemmSplitKHorizontalThreadblockSwizzle,
    GemmSplitKIdentityThreadblockSwizzle,
)

__all__ = [
    "GemmBatchedIdentityThreadblockSwizzle",
    "GemmHorizontalThreadblockSwizzle",
    "GemmIdentityThreadblockSwizzle",
    "GemmShape",
    "GemmSplitKHorizontalThreadblockSwizzle",
    "GemmSplitKIdentityThreadblockSwizzle",
]
