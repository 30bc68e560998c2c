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
    **dict.fromkeys(("f16x2", "bf16x2", "s16x2", "u16x2"), np.dtype(np.uint32)),
    **dict.fromkeys(("e4m3x2", "e5m2x2"), np.dtype(np.uint16)),
    "b128": np.dtype("V16"),
    "pred": np.dtype(bool),
}
_FP8 = {"e4m3": np.dtype(ml_dtypes.float8_e4m3fn), "e5m2": np.dtype(ml_dtypes.float8_e5m2)}


def raw(dtype: np.dtype) -> np.dtype:
    """The type in which registers and memory hold a value's bits."""
    return dtype if dtype.kind == "b" or dtype.itemsize > 8 else np.dtype(f"u{dtype.itemsize}")


def element_of(type: str) -> np.dtype:
    """The dtype of each half of a pair such as f16x2, or of any other type as a whole."""
    scalar = type.removesuffix("x2")
    return _FP8[scalar] if scalar in _FP8 else DTYPES[scalar]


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
