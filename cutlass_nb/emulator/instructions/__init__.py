"""What each instruction does, a family to a module. Importing them fills the table of decoders."""

from cutlass_nb.emulator.instructions import (
    asynchronous,
    atomics,
    bits,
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
    wmma,
)

__all__ = [
    "asynchronous",
    "atomics",
    "bits",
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
    "wmma",
]
