"""What each instruction does, a family to a module. Importing them fills the table of decoders."""

from cutlass_nb.emulator.instructions import (
    atomics,
    bits,
    compare,
    control,
    convert,
    floats,
    halves,
    integers,
    matrix,
    moves,
    warp,
)

__all__ = [
    "atomics",
    "bits",
    "compare",
    "control",
    "convert",
    "floats",
    "halves",
    "integers",
    "matrix",
    "moves",
    "warp",
]
