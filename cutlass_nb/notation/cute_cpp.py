"""CuTe as C++ source and compiler messages spell it. The DSL shares most of these names."""

import functools
from dataclasses import replace
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout import algebra
from cutlass_nb.layout.base import Layout, ceil_div
from cutlass_nb.layout.cute import Cute, CuteLayout, make_layout, make_ordered_layout
from cutlass_nb.layout.int_tuples import wrap
from cutlass_nb.layout.swizzle import GMMA_MODES, ComposedLayout, Swizzle, gmma_atom
from cutlass_nb.notation.cute_print import Pointer, chain
from cutlass_nb.notation.dialect import Context, Dialect, unqualified

DIALECT = Dialect(
    "CuTe C++",
    rewrites={r"(?m)^ *#define +(\w+) +(.*?)(?://.*)?$": r"\1 = \2;", r"\bint(?=\()": "Int"},
    write=lambda layout: layout.to_cute().to_cpp(),
)
defines = DIALECT.defines

_ALGEBRA = """coalesce complement composition left_inverse right_inverse tile_to_shape logical_divide zipped_divide
    tiled_divide flat_divide logical_product zipped_product tiled_product flat_product blocked_product raked_product"""
for _name in _ALGEBRA.split():
    defines(_name)(getattr(algebra, _name))

defines("Shape", "Stride", "Step", "Tile", "tuple", "make_(shape|stride|step|tile|tuple)")(lambda *parts: parts)
defines("decltype")(lambda value: value)
defines("constant", "integral_constant", types=True)(lambda integer_type, value: value)
defines("[tT]rue", "[fF]alse")(lambda *, name: int(name.lower() == "true"))
defines("LayoutLeft", "GenColMajor")(lambda: "LayoutLeft")
defines("LayoutRight", "GenRowMajor")(lambda: "LayoutRight")
defines("make_ordered_layout")(make_ordered_layout)
defines("Swizzle")(Swizzle)
defines("smem_ptr_flag_bits", "smem_ptr_flag")(lambda bits=1: Pointer(dtypes.width(bits)))
defines("sizeof_bits", "sizeof_bits_v", types=True)(lambda element, *, context: context.bits(element))
defines("sizeof", types=True)(lambda element, *, context: ceil_div(context.bits(element), 8))


@defines("Int", "C")
def _number(value: Any) -> Any:
    return _number(value[0]) if isinstance(value, tuple) and len(value) == 1 else value


@defines("Layout", "CuteLayout", "make_layout")
def _layout(shape: Any, *others: Any, stride: Any = None) -> Any:
    return shape if isinstance(shape, ComposedLayout) and not others else make_layout(shape, *others, stride=stride)


@defines("ComposedLayout", "make_composed_layout")
def _composed(outer: Any, *rest: Any, element_bits: Any = None, on_bytes: Any = False) -> Any:
    layout = chain(outer, *rest)
    if element_bits and isinstance(layout, ComposedLayout):
        return replace(layout, element_bits=element_bits, on_bytes=bool(on_bytes))
    return layout


@defines(*(f"Layout_{major}{mode}_Atom" for major in ("K_", "MN_", "") for mode in GMMA_MODES), types=True)
def _gmma_atom(element: Any, major: Any = None, *, name: str, context: Context) -> Layout:
    """`Layout_K_SW128_Atom<T>`, or `Layout_SW128_Atom<T, Major::K>`."""
    *in_name, mode = name.split("_")[1:-1]
    return gmma_atom(in_name[0] if in_name else unqualified(getattr(major, "name", "")), mode, context.bits(element))


def _mode(value: Any, index: Any) -> Any:
    if isinstance(value, ComposedLayout):
        return replace(value, inner=_mode(value.inner, index))
    modes = value.modes if isinstance(value, CuteLayout) else wrap(value)
    if not isinstance(value, CuteLayout | tuple | int) or not isinstance(index, int) or not 0 <= index < len(modes):
        raise Error(f"{value} has no mode {index}.")
    return modes[index]


@defines("size", "cosize", "shape", "layout", "get")
def _of_a_mode(value: Any = None, *, template: tuple, name: str) -> Any:
    """`size<1, 0>(layout)` and its like, whose template arguments are a path to a mode."""
    value = template[0] if value is None and template else functools.reduce(_mode, template, value)
    if name in ("size", "cosize"):
        layout = value if isinstance(value, Layout) else CuteLayout(value)
        return layout.size if name == "size" else layout.capacity
    return value.shape if name == "shape" and isinstance(value, Cute) else value
