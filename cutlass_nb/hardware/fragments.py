"""Tensor-core fragments: which element of A, B and C each thread holds in each of its values."""

import functools
import re
from dataclasses import dataclass, field

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.hardware.lanes import WARP_SIZE


@dataclass(frozen=True)
class Mma:
    """A matrix instruction, D = A @ B + C.

    `a`, `b` and `c` are indexed [thread, value] and hold (m, k), (k, n) and (m, n). D lies like C, and `b` is None
    where B stays in shared memory. Values count from the low bits of the first register. `threads` gives the thread
    that each row describes.
    """

    name: str
    shape: tuple[int, int, int] = field(repr=False)
    d_type: str = field(repr=False)
    a_type: str = field(repr=False)
    b_type: str = field(repr=False)
    c_type: str = field(repr=False)
    threads: np.ndarray = field(repr=False, compare=False)
    a: np.ndarray = field(repr=False, compare=False)
    b: np.ndarray | None = field(repr=False, compare=False)
    c: np.ndarray = field(repr=False, compare=False)

    def __post_init__(self) -> None:
        for table in (self.threads, self.a, self.b, self.c):
            if table is not None:
                table.flags.writeable = False


@dataclass(frozen=True)
class _Family:
    """Element types that may be multiplied with each other, and the instructions that do so."""

    elements: tuple[str, ...]
    per_register: int
    accumulators: tuple[str, ...]
    shapes: tuple[str, ...]
    wgmma_k: int | None = None


_FAMILIES = (
    _Family(("f64",), 1, ("f64",), ("m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16")),
    _Family(("tf32",), 1, ("f32",), ("m16n8k4", "m16n8k8"), 8),
    _Family(("f16",), 2, ("f16", "f32"), ("m8n8k4", "m16n8k8", "m16n8k16"), 16),
    _Family(("bf16",), 2, ("f32",), ("m16n8k8", "m16n8k16"), 16),
    _Family(("e4m3", "e5m2"), 4, ("f16", "f32"), ("m16n8k16", "m16n8k32"), 32),
    _Family(("s8", "u8"), 4, ("s32",), ("m8n8k16", "m16n8k16", "m16n8k32"), 32),
    _Family(("s4", "u4"), 8, ("s32",), ("m8n8k32", "m16n8k32", "m16n8k64")),
    _Family(("b1",), 32, ("s32",), ("m8n8k128", "m16n8k128", "m16n8k256"), 256),
)
_EXAMPLE = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
_SHAPE = r"(?P<shape>m(?P<m>\d+)n(?P<n>\d+)k(?P<k>\d+))"
_TYPES = r"(?:\.satfinite)?\.(?P<d>\w+)\.(?P<a>\w+)\.(?P<b>\w+)"
_SUFFIX = r"(?:\.satfinite|\.(?:xor|and)\.popc|\.r[nzmp])?"
_MMA = re.compile(rf"mma\.sync\.aligned\.{_SHAPE}\.(?P<orders>(?:row|col)\.(?:row|col)){_TYPES}\.(?P<c>\w+){_SUFFIX}")
_WGMMA = re.compile(rf"wgmma\.mma_async\.sync\.aligned\.{_SHAPE}{_TYPES}{_SUFFIX}")


def mma(name: str) -> Mma:
    """The fragments of a dense `mma.sync` or `wgmma.mma_async` instruction, spelt as in PTX."""
    match = (_MMA.fullmatch(name) or _WGMMA.fullmatch(name)) if isinstance(name, str) else None
    if not match:
        raise Error(f"{name!r} is not a matrix instruction. Spell it as PTX does, such as {_EXAMPLE!r}.")
    return _build(match.re, name)


@functools.cache
def _build(pattern: re.Pattern[str], name: str) -> Mma:
    (match,) = pattern.finditer(name)
    parts = {"c": match["d"]} | match.groupdict()
    m, n, k = (int(parts[axis]) for axis in "mnk")
    family = _family(parts)
    describe = functools.partial(Mma, name, (m, n, k), parts["d"], parts["a"], parts["b"], parts["c"])

    if pattern is _WGMMA:
        if (m, k) != (64, family.wgmma_k) or n not in range(8, 257, 8):
            shapes = f"m64nNk{family.wgmma_k}, with N a multiple of 8 up to 256" if family.wgmma_k else "no shape"
            raise Error(f"wgmma has no {parts['shape']} for {parts['a']}. It has {shapes}.")
        a, c = _warpgroup(_tiled(16, k, family.per_register)), _warpgroup(_tiled(16, n, 2))
        return describe(np.arange(4 * WARP_SIZE), a, None, c)

    if parts["shape"] not in family.shapes:
        raise Error(f"mma.sync has no {parts['shape']} for {parts['a']}. It has {', '.join(family.shapes)}.")
    if (parts["shape"], parts["a"]) == ("m8n8k4", "f16"):
        return describe(*_quad_pair(parts["orders"], parts["c"]))
    if parts["orders"] != "row.col":
        raise Error(f"{parts['shape']} takes only .row.col operands, not .{parts['orders']}.")
    a, b = _tiled(m, k, family.per_register), _tiled(n, k, family.per_register)
    return describe(np.arange(WARP_SIZE), a, b[..., ::-1], _tiled(m, n, 2))


def _family(parts: dict[str, str]) -> _Family:
    for family in _FAMILIES:
        if {parts["a"], parts["b"]} <= set(family.elements):
            if not {parts["c"], parts["d"]} <= set(family.accumulators):
                raise Error(f"{parts['a']} accumulates in {' or '.join(family.accumulators)}. Types go D, A, B, C.")
            return family
    known = ", ".join("/".join(family.elements) for family in _FAMILIES)
    raise Error(f"Tensor cores do not multiply {parts['a']} by {parts['b']}. Types go D, A, B, C; A and B are {known}.")


def _tiled(rows: int, columns: int, run: int) -> np.ndarray:
    """Tiles of 8 rows, taken down and then across. In each, four lanes share a row, `run` neighbours apiece."""
    lane, value = np.indices((WARP_SIZE, rows * columns // WARP_SIZE))
    tile, within = divmod(value, run)
    across, down = divmod(tile, rows // 8)
    return np.stack([8 * down + lane // 4, (4 * across + lane % 4) * run + within], axis=-1)


def _warpgroup(fragment: np.ndarray) -> np.ndarray:
    """Four warps, each 16 rows below the last."""
    return np.concatenate([fragment + np.array([16 * warp, 0]) for warp in range(4)])


def _quad_pair(orders: str, accumulator: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Volta's m8n8k4: lanes 0-3 and 16-19 make one product, and the other three pairs of quads one each."""
    thread, value = np.indices((8, 4))
    along_k = np.stack([thread, value], axis=-1)
    across_k = np.stack([thread // 4 * 4 + value, thread % 4], axis=-1)
    a = along_k if orders.startswith("row") else across_k
    b = along_k if orders.endswith("col") else across_k
    thread, value = np.indices((8, 8))
    c = [thread, value] if accumulator == "f16" else [thread & 5 | value & 2, value & 5 | thread & 2]
    return np.array([0, 1, 2, 3, 16, 17, 18, 19]), a, b[..., ::-1], np.stack(c, axis=-1)
