"""What CuTe's `print` writes for layouts and tensors, such as `Sw<3,4,3>_smem_ptr[16b](0x400) o (_8,_64):(_64,_1)`."""

import re
from dataclasses import dataclass, replace
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout.algebra import composition
from cutlass_nb.layout.base import Layout
from cutlass_nb.layout.cute import CuteLayout
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle
from cutlass_nb.notation.dialect import Dialect, checked_call

DIALECT = Dialect(
    "CuTe's print",
    rewrites={
        r"(?s)\n[ \d]+\n *\+--.*": "",  # the table under print_layout's heading
        r"(?<=\)):\n[\s\d.e+|-]*\Z": "",  # the values under print_tensor's
        r"\b([lL]ayout|[tT]ensor) (?= *\([\d_,() ]+\):)": r"\1:",  # a label, and not a call
    },
    write=lambda layout: str(layout.to_cute()),
)

_SWIZZLE = r"Sw?<[\d\s,-]{1,30}>"
_POINTER = rf"(?:{_SWIZZLE}_)?(?:[a-z]{{0,8}}_?ptr_?|tmem_)(?:{_SWIZZLE}_)?\[?\d{{1,4}}b\]?\s*\([^()]{{0,40}}\)"


@dataclass(frozen=True)
class Pointer:
    """The pointer of a tensor: the width of its elements, the swizzle that acts on its byte addresses, its value."""

    bits: int
    swizzle: Swizzle | None = None
    address: int = 0


def _pointer(text: str) -> Pointer:
    """Reads `smem_ptr[16b](0x400)` and its older spellings, which may have a swizzle attached."""
    swizzle = re.search(r"<(.*)>", text, re.DOTALL)
    numbers = tuple(map(int, re.findall(r"-?\d+", swizzle[1]))) if swizzle else ()
    bits, address = re.findall(r"(\d+)b\]?\s*\(\s*(0x[0-9a-fA-F]+)?", text)[0]
    attached = checked_call("Sw", Swizzle, numbers, {}) if swizzle else None
    return Pointer(dtypes.width(int(bits)), attached, int(address or "0", 16))


DIALECT.literals[_POINTER] = _pointer
DIALECT.defines("Sw", "S")(Swizzle)


@DIALECT.defines(" o ")
def chain(*parts: Any) -> Any:
    """The value of `a o b o ...`, in which a swizzle is followed by an offset, or by a pointer if it acts on bytes."""
    *heads, layout = parts
    if not isinstance(layout, Layout):
        layout = CuteLayout(layout)
    while heads:
        match heads:
            case [*heads, Swizzle() as swizzle, Pointer(swizzle=None) as target]:
                layout = _behind(replace(target, swizzle=swizzle), layout)
            case [*heads, Pointer() as target]:
                layout = _behind(target, layout)
            case [*heads, Layout() as outer, int() as offset]:
                layout = ComposedLayout(outer, offset, layout)
            case [*heads, Layout() as outer]:
                layout = composition(outer, layout)
            case _:
                raise Error("Before 'o' must come a pointer, a layout, or a swizzle and an offset: Sw<3,3,3> o 0 o …")
    return layout


def _behind(target: Pointer, layout: Any) -> Any:
    """A tensor's layout. A swizzle sees the whole address, so a pointer partway through its period gives an offset."""
    if target.swizzle:
        offset = target.address % target.swizzle.size * 8 // target.bits
        return ComposedLayout(target.swizzle, offset, layout, element_bits=target.bits, on_bytes=True)
    return replace(layout, element_bits=target.bits) if isinstance(layout, CuteLayout | ComposedLayout) else layout
