"""Which tensor-core instructions exist, and their names in PTX and in CuTe."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from cutlass_nb.errors import Error

VOLTA = 70
_MAX_NAME = 2000  # characters, with room for operands or template arguments


class MmaInstruction(NamedTuple):
    """A parsed `mma.sync` or `wgmma` name: (M, N, K), element types, operand orders and least compute capability."""

    name: str
    shape: tuple[int, int, int]
    types: tuple[str, str, str, str]  # D, A, B, C
    orders: str | None  # as in "row.col"; wgmma has none
    capability: int


@dataclass(frozen=True)
class _TypeFamily:
    """Element types that tensor cores multiply with each other, with their accumulator types and instruction shapes."""

    elements: tuple[str, ...]
    accumulators: tuple[str, ...]
    shapes: dict[str, int]  # of mma.sync, each with the compute capability that brought it
    wgmma_k: int | None = None  # the K of wgmma, or None if it does not take these types
    options: tuple[str, ...] = ("",)  # the allowed modifiers, such as ".satfinite"; "" stands for none


_SATURATING = ("", ".satfinite")
_ROUNDING = ("", ".rn", ".rz", ".rm", ".rp")
_BITWISE = (".xor.popc", ".and.popc")
_FAMILIES = (
    _TypeFamily(("f16",), ("f32", "f16"), {"m8n8k4": VOLTA, "m16n8k8": 75, "m16n8k16": 80}, 16),
    _TypeFamily(("bf16",), ("f32",), {"m16n8k8": 80, "m16n8k16": 80}, 16),
    _TypeFamily(("tf32",), ("f32",), {"m16n8k4": 80, "m16n8k8": 80}, 8),
    _TypeFamily(("f64",), ("f64",), {"m8n8k4": 80, "m16n8k4": 90, "m16n8k8": 90, "m16n8k16": 90}, None, _ROUNDING),
    _TypeFamily(("e4m3", "e5m2"), ("f32", "f16"), {"m16n8k16": 89, "m16n8k32": 89}, 32),
    _TypeFamily(("s8", "u8"), ("s32",), {"m8n8k16": 75, "m16n8k16": 80, "m16n8k32": 80}, 32, _SATURATING),
    _TypeFamily(("s4", "u4"), ("s32",), {"m8n8k32": 75, "m16n8k32": 80, "m16n8k64": 80}, None, _SATURATING),
    _TypeFamily(("b1",), ("s32",), {"m8n8k128": 75, "m16n8k128": 80, "m16n8k256": 80}, 256, _BITWISE),
)
_ORDERS = {"TN": "row.col", "NT": "col.row", "NN": "col.col", "TT": "row.row"}
_ATOM_OPTIONS = {"": "", "_SATURATE": ".satfinite", "_XORPOPC": ".xor.popc", "_ANDPOPC": ".and.popc"}

_SIZE = r"[1-9]\d{0,3}"
_PTX = re.compile(
    rf"(?:mma|(?P<wgmma>wgmma\.mma_async))\.sync\.aligned\.(?P<shape>m(?P<m>{_SIZE})n(?P<n>{_SIZE})k(?P<k>{_SIZE}))"
    r"(?(wgmma)|\.(?P<orders>(?:row|col)\.(?:row|col)))(?P<early>\.satfinite|\.r[nzmp])?"
    r"\.(?P<d>\w+)\.(?P<a>\w+)\.(?P<b>\w+)(?(wgmma)|\.(?P<c>\w+))"
    r"(?P<late>\.satfinite|\.(?:xor|and)\.popc|\.r[nzmp])?(?![\w.])"
)
_ATOM = re.compile(
    r"\b(?:SM\d+|MMA)_(?P<m>\d+)x(?P<n>\d+)x(?P<k>\d+)_(?P<types>[A-Z0-9]+)(?P<wgmma>_[RS]S)?"
    rf"(?:_(?P<orders>[TN][TN]))?(?P<option>{'|'.join(_ATOM_OPTIONS)})\b"
)


def mma_names(wgmma_n: int | None = 64) -> list[str]:
    """List the PTX name of every instruction that `cn.hardware.mma` knows, without saturation or rounding modifiers.

    Parameters
    ----------
    wgmma_n : int or None
        The N at which the `wgmma` instructions are listed. None lists them at every N.

    Examples
    --------
    >>> [name for name in cn.hardware.mma_names() if "m16n8k4" in name and "tf32" in name]
    ['mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32']
    """
    if wgmma_n is not None and wgmma_n not in range(8, 257, 8):
        raise Error(f"wgmma's N is a multiple of 8 up to 256, not {wgmma_n!r}.")
    warp, warpgroup = [], []
    for family in _FAMILIES:
        pairs = [f"{a}.{b}" for a in family.elements for b in family.elements]
        options = [""] if "" in family.options else family.options
        for shape, capability in family.shapes.items():
            warp += [
                f"mma.sync.aligned.{shape}.{orders}.{d}.{pair}.{c}{option}"
                for d, c in _accumulators(family, capability)
                for pair in pairs
                for orders in (_ORDERS.values() if capability == VOLTA else ["row.col"])
                for option in options
            ]
        warpgroup += [
            f"wgmma.mma_async.sync.aligned.m64n{n}k{family.wgmma_k}.{d}.{pair}{options[-1]}"
            for d in family.accumulators
            for pair in pairs
            for n in _wgmma_widths(family)
            if wgmma_n in (n, None)
        ]
    return warp + warpgroup


def read_instruction(text: object) -> MmaInstruction:
    """Finds a matrix instruction's name in a piece of PTX or C++, and checks that such an instruction exists."""
    match = _find(text)
    (m, n, k), shape = (int(match[axis]) for axis in "mnk"), match["shape"]
    d, a, _, c = types = match["d"], match["a"], match["b"], match["c"] or match["d"]
    family = _family(*types)
    option = (match["early"] or "") + (match["late"] or "")
    if option not in family.options:
        allowed = " or ".join(filter(None, family.options)) or "no option"
        raise Error(f"An instruction on {a} takes {allowed}, but this one has {option or 'none'}.")

    if match["wgmma"]:
        if not family.wgmma_k:
            raise Error(f"wgmma does not multiply {a}. Use mma.sync, which has {', '.join(family.shapes)}.")
        if (m, k) != (64, family.wgmma_k) or n not in _wgmma_widths(family):
            widths = "8, 24 or a multiple of 16" if d == "s32" else "a multiple of 8"
            raise Error(f"wgmma has no {shape} for {a}. It has m64nNk{family.wgmma_k}, with N {widths} up to 256.")
        if option == ".xor.popc":
            raise Error("wgmma has no .xor.popc. Use .and.popc, or mma.sync.")
        return MmaInstruction(match[0], (m, n, k), types, None, 90)

    if shape not in family.shapes:
        raise Error(f"mma.sync has no {shape} for {a}. It has {', '.join(family.shapes)}.")
    capability = family.shapes[shape]
    if match["orders"] != "row.col" and capability != VOLTA:
        raise Error(f"{shape} on {a} takes only .row.col operands (TN, to CuTe), not .{match['orders']}.")
    if (d, c) not in _accumulators(family, capability):
        raise Error(f"{shape} cannot add a C of {c} into a D of {d}. Give both the same type.")
    return MmaInstruction(match[0], (m, n, k), types, match["orders"], max(capability, 80 * (option == ".and.popc")))


def _find(text: object) -> re.Match[str]:
    """Finds a matrix instruction in `text`. Returns a regex match whose named groups are its shape, types and so on.

    The name of a CuTe atom is translated to PTX's first. Raises if there is no instruction, or a sparse one.
    """
    if isinstance(text, str) and len(text) <= _MAX_NAME:
        if re.search(r"mma(_async)?\.sp\b|SPARSE", text):
            raise Error("Sparse instructions are not covered: where A's values lie depends on metadata.")
        if match := _PTX.search(_ptx_of(atom) if (atom := _ATOM.search(text)) else text):
            return match
    raise Error(
        f"{text!r:.200} is not a matrix instruction. Spell it as PTX does, such as "
        "'mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32', or as CuTe does, such as 'SM80_16x8x16_F32F16F16F32_TN'. "
        "cn.hardware.mma_names() lists them."
    )


def _ptx_of(atom: re.Match[str]) -> str:
    """Translates the name of a CuTe atom, such as SM80_16x8x16_F32F16F16F32_TN, into PTX's name."""
    types = re.findall(r"e\dm\d|[a-z]+\d+", atom["types"].lower())
    if "c64" in types:
        raise Error(f"{atom[0]} is several f64 instructions, not one. Name the atom with F64F64F64F64.")
    shape, option = f"m{atom['m']}n{atom['n']}k{atom['k']}", _ATOM_OPTIONS[atom["option"]]
    tail = ".".join("b1" if each == "u1" else each for each in types) + option
    if atom["wgmma"]:
        return f"wgmma.mma_async.sync.aligned.{shape}.{tail}"
    return f"mma.sync.aligned.{shape}.{_ORDERS[atom['orders'] or 'TN']}.{tail}"


def _family(d: str, a: str, b: str, c: str) -> _TypeFamily:
    """The type family that multiplies the PTX types `a` and `b`. Raises unless it can accumulate in `c` and `d`."""
    for family in _FAMILIES:
        if {a, b} <= set(family.elements):
            if not {c, d} <= set(family.accumulators):
                raise Error(f"{a} accumulates in {' or '.join(family.accumulators)}. Types go D, A, B, C.")
            return family
    known = ", ".join("/".join(family.elements) for family in _FAMILIES)
    raise Error(f"Tensor cores do not multiply {a} by {b}. Types go D, A, B, C; A and B are {known}.")


def _accumulators(family: _TypeFamily, capability: int) -> list[tuple[str, str]]:
    """The (D, C) pairs of element types that a family allows in an instruction of this compute `capability`.

    D and C have the same type, except that Volta's instruction (70) can also add an f16 C into an f32 D.
    """
    return [(each, each) for each in family.accumulators] + [("f32", "f16")] * (capability == VOLTA)


def _wgmma_widths(family: _TypeFamily) -> list[int]:
    """The values of N at which `wgmma` exists for a family of element types."""
    step = 16 if family.accumulators == ("s32",) else 8
    return [8, 16, 24, *range(32, 257, step)] if family.wgmma_k else []
