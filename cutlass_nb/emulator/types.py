"""PTX's types, as NumPy's."""

import ml_dtypes
import numpy as np

SIGNED = ("s16", "s32", "s64")
INTEGERS = (*SIGNED, "u16", "u32", "u64")
BITS = ("b16", "b32", "b64")
FLOATS = ("f32", "f64")
HALVES = ("f16", "f16x2", "bf16", "bf16x2")

DTYPES: dict[str, np.dtype] = {
    **{f"{kind}{8 * size}": np.dtype(f"u{size}") for kind in "bu" for size in (1, 2, 4, 8)},
    **{f"s{8 * size}": np.dtype(f"i{size}") for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f16x2": np.dtype(np.uint32),
    "bf16x2": np.dtype(np.uint32),
    "pred": np.dtype(bool),
}


def raw(dtype: np.dtype) -> np.dtype:
    """The type in which registers and memory hold a value's bits."""
    return dtype if dtype.kind == "b" else np.dtype(f"u{dtype.itemsize}")


def unpack(values: np.ndarray, element: np.dtype) -> np.ndarray:
    """The elements that each value holds side by side, lowest first, along a new last axis."""
    return values[..., None].view(element)


def pack(elements: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(elements).view(dtype)[..., 0]


def bit_count(values: np.ndarray) -> int:
    return 8 * values.dtype.itemsize


def literal(text: str, dtype: np.dtype) -> np.ndarray:
    """A PTX constant, the same in every lane. `0f` and `0d` introduce the bits of a float and of a double."""
    if text[:2].lower() in ("0f", "0d"):
        size = (len(text) - 2) // 2
        bits = np.full((1, 1), int(text[2:], 16), f"u{size}")
        return bits.view(dtype) if dtype.itemsize == size else bits.view(f"f{size}").astype(dtype)
    if "." in text:
        return np.full((1, 1), float(text), dtype)
    return np.full((1, 1), integer(text) % 2**64, np.uint64).view(np.int64).astype(dtype)


def integer(text: str) -> int:
    digits = text.rstrip("U")
    return int(digits, 8 if digits.startswith("0") and digits.isdigit() else 0)
