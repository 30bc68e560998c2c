"""What each instruction does, a family to a module. Importing them fills the table of decoders."""

from cutlass_nb.emulator.instructions import (
    asynchronous,
    atomics,
    bits,
    cluster,
    compare,
    control,
    convert,
    floats,
    halves,
    integers,
    library,
    matrix,
    moves,
    warp,
    wgmma,
    wmma,
)

__all__ = [
    "asynchronous",
    "atomics",
    "bits",
    "cluster",
    "compare",
    "control",
    "convert",
    "floats",
    "halves",
    "integers",
    "library",
    "matrix",
    "moves",
    "warp",
    "wgmma",
    "wmma",
]
