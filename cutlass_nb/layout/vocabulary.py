"""The names that pasted text may use, and what each of them builds."""

import difflib
import functools
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cutlass_nb.layout as layouts
from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout import algebra
from cutlass_nb.layout.base import CutlassLayout, Layout, ceil_div, integers
from cutlass_nb.layout.cute import Cute, CuteLayout, make_layout, make_ordered_layout
from cutlass_nb.layout.int_tuples import wrap
from cutlass_nb.layout.swizzle import GMMA_MODES, ComposedLayout, Swizzle, gmma_atom


@dataclass
class Hints:
    """What the caller supplied beside the text."""

    extent: Any = None
    stride: Any = None
    element_bits: int | None = None
    used: bool = False  # whether some name took the extent
    element_name: str | None = None  # the unknown type that `element_bits` has stood in for


class Arguments(NamedTuple):
    template: tuple[Any, ...]  # in <>
    values: tuple[Any, ...]  # in () or {}
    named: dict[str, Any]


@dataclass(frozen=True)
class Pointer:
    """The part of a printed tensor that says what it points to."""

    bits: int
    swizzle: Swizzle | None = None
    address: int = 0


@dataclass(frozen=True)
class Unknown:
    """A name with no meaning here. That is an error unless it stands where a type is expected."""

    name: str
    position: int
    called: bool = False

    @property
    def is_type(self) -> bool:
        try:
            return dtypes.width(self.name) > 0
        except Error:
            return False

    def complaint(self) -> str:
        if self.name.startswith("#") and self.called:
            return (
                f"Of Triton's layouts, swizzled_shared can be read, and {self.name[:80]!r} cannot. "
                "For nvmma_shared, write tile_to_shape(GMMA::Layout_K_SW128_Atom<half_t>{}, shape) or the like."
            )
        if self.is_type and not self.called:
            return f"{self.name!r} is a type. If it stands for a number known only at run time, write that number."
        spellings = {name.lower(): name for name in _builders()}
        cutoff = 0.6 if self.called else 0.85
        nearest = difflib.get_close_matches(_last(self.name).lower(), spellings, n=1, cutoff=cutoff)
        name = self.name[:80]
        guess = f" Did you mean {spellings[nearest[0]]}?" if nearest and len(name) > 2 else ""
        remedy = f" If it is a constant, replace it with its value, or put '{name} = …;' in front."
        return f"{name!r} is not a known name.{guess}{'' if self.called else remedy}"


def knows(name: str) -> bool:
    return _last(name) in _builders() or _PYCUTE_SWIZZLE.fullmatch(name) is not None


def takes_types(name: str) -> bool:
    return _last(name) in _TYPED


def build(name: str, arguments: Arguments, hints: Hints) -> Any:
    if match := _PYCUTE_SWIZZLE.fullmatch(name):
        return Swizzle(*map(int, match.groups()))
    builder = _builders()[_last(name)]
    if isinstance(builder, type) and issubclass(builder, CutlassLayout):
        return _cutlass_layout(builder, arguments, hints)
    template, values = arguments.template, arguments.values
    if template and values and _last(name) in _OF_A_MODE:
        values = (functools.reduce(_mode, template, values[0]), *values[1:])
    elif template and values and isinstance(template[0], Unknown):
        values = template + values
    elif template and values != template[: len(values)]:  # C++ may repeat a type's parts in its value
        raise Error(f"{_last(name)} has arguments in both <> and (), and they differ. Give one or the other.")
    else:
        values = template or values
    named = arguments.named
    match values:
        case [dict() as named]:  # Triton's <{vec = 8, ...}>
            values = ()
    if "hints" in inspect.signature(builder).parameters:
        named = {**named, "hints": hints}
    return _call(_last(name), builder, values, named)


def _call(name: str, builder: Callable[..., Any], values: tuple[Any, ...], named: dict[str, Any]) -> Any:
    signature = inspect.signature(builder)
    try:
        signature.bind(*values, **named)
    except TypeError as error:
        wanted = ", ".join(each for each in signature.parameters if each != "hints")
        raise Error(f"{name} takes ({wanted}): {error}.") from None
    return builder(*values, **named)


def _last(name: str) -> str:
    return re.split(r"[:.!#\s]", name)[-1]


def pointer(text: str) -> Pointer:
    """From `smem_ptr[16b](0x400)` and its older spellings, which may have a swizzle attached."""
    swizzle = re.search(r"<(.*)>", text, re.DOTALL)
    numbers = tuple(map(int, re.findall(r"-?\d+", swizzle[1]))) if swizzle else ()
    bits, address = re.findall(r"(\d+)b\]?\s*\(\s*(0x[0-9a-fA-F]+)?", text)[0]
    attached = _call("Sw", Swizzle, numbers, {}) if swizzle else None
    return Pointer(dtypes.width(int(bits)), attached, int(address or "0", 16))


def chain(*parts: Any) -> Any:
    """`a o b o ...`, in which a swizzle is followed by an offset, or by a pointer if it acts on bytes."""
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
                layout = algebra.composition(outer, layout)
            case _:
                raise Error("Before 'o' must come a pointer, a layout, or a swizzle and an offset: Sw<3,3,3> o 0 o …")
    return layout


def _behind(target: Pointer, layout: Any) -> Any:
    """A tensor's layout. A swizzle sees the whole address, so a pointer partway through it gives an offset."""
    if target.swizzle:
        offset = target.address % target.swizzle.size * 8 // target.bits
        return ComposedLayout(target.swizzle, offset, layout, element_bits=target.bits, on_bytes=True)
    return replace(layout, element_bits=target.bits) if isinstance(layout, CuteLayout | ComposedLayout) else layout


def _cutlass_layout(cls: type[CutlassLayout], arguments: Arguments, hints: Hints) -> Layout:
    """`RowMajor(64)` gives a stride, as in C++; `RowMajorInterleaved(32)` gives template arguments, as in Python."""
    template, values, named = arguments
    positional = [each for each in inspect.signature(cls).parameters.values() if each.kind != each.KEYWORD_ONLY]
    orders = tuple(value for value in values if isinstance(value, str))
    numbers = tuple(value for value in values if not isinstance(value, str))
    if orders and len(numbers) == len(
        positional
    ):  # ContiguousMatrix(ldm, order), GeneralMatrix(order, ldm, interleave)
        template, values = orders + numbers[1:], numbers[:1]
    elif positional and not template:
        template, values = values, ()
    given = {"extent": hints.extent, "stride": hints.stride}
    spelled = {"stride": values[0] if len(values) == 1 else values} if values else {}
    hints.used = True
    options = {**spelled, **named, **{name: value for name, value in given.items() if value is not None}}
    return _call(cls.__name__, cls, template, options)


def _bits(element: Any, *, hints: Hints) -> int:
    """The width of a type. For one that we do not know, such as `Element`, the caller's hint stands in."""
    name = _last(element.name)[:80] if isinstance(element, Unknown) else element
    if isinstance(element, Unknown) and (vector := _CUDA_VECTOR.fullmatch(name)):
        return dtypes.width(vector[1]) * int(vector[2])
    with suppress(Error):
        return dtypes.width(name)
    if not (hints.element_bits and isinstance(element, Unknown)):
        raise Error(f"The width of {name!r} is unknown. Write a type such as half_t, or pass element_bits=.")
    if hints.element_name not in (None, name):
        raise Error(f"element_bits is the width of {hints.element_name!r}. Put 'using {name} = …;' in front.")
    hints.element_name = name
    return hints.element_bits


def _atom(major: str | None, mode: str) -> Callable[..., Layout]:
    def atom(element: Any, given_major: Any = None, *, hints: Hints) -> Layout:
        return gmma_atom(major or _last(getattr(given_major, "name", "")), mode, _bits(element, hints=hints))

    return atom


def _mlir_pointer(element: Any, *rest: Any, hints: Hints) -> Any:
    """`ptr<f32, smem, align<1024>, S<3,4,3>>`; a `memref` ends with its layout."""
    target = Pointer(_bits(element, hints=hints), next((part for part in rest if isinstance(part, Swizzle)), None))
    return chain(target, rest[-1]) if rest and isinstance(rest[-1], CuteLayout | ComposedLayout) else target


def _raw_pointer(address: Any, element: Any, *rest: Any, hints: Hints) -> Any:
    """`raw_ptr(0x400: f16, smem, align<16>)`, as the DSL prints it when the kernel runs."""
    swizzle = next((part for part in rest if isinstance(part, Swizzle)), None)
    return Pointer(_bits(element, hints=hints), swizzle, *integers("An address", address, 1))


def _triton(vec: int, perPhase: int, maxPhase: int, order: Any, *, hints: Hints, **others: Any) -> Layout:
    """Along `order[0]`, each group of `vec` is XORed with (position along `order[1]` / perPhase) % maxPhase."""
    numbers = integers("vec, perPhase and maxPhase", (vec, perPhase, maxPhase), 3, least=1)
    rank = len(order) if isinstance(order, tuple) else 0
    if not rank or sorted(integers("order", order, rank)) != list(range(rank)):
        raise Error("order must list each dimension once, fastest first, as in [1, 0].")
    if others.get("hasLeadingOffset"):
        raise Error("With hasLeadingOffset this is a wgmma operand. Write it as a GMMA atom, with tile_to_shape.")
    places = tuple(map(order.index, range(rank)))
    telling = [(max(vec * maxPhase, 8), max(perPhase * maxPhase, 8), 1)[min(place, 2)] for place in places]
    extent = integers("The extent", telling if hints.extent is None else hints.extent, rank, least=1)
    hints.used = hints.stride is None
    tile, line = make_ordered_layout(extent, places), extent[order[0]]
    lines = extent[order[1]] if rank > 1 else 1
    phases = min(maxPhase, line // vec, ceil_div(lines, perPhase) if rank > 2 else maxPhase)
    if phases <= 1 or rank == 1:
        return tile
    if any(number.bit_count() != 1 for number in (*numbers, line, lines if rank > 2 else 1)):
        raise Error(f"Triton swizzles powers of two only, which {numbers} and the extent {extent} are not all.")
    bits, base, source = (number.bit_length() - 1 for number in (phases, vec, line * perPhase))
    return ComposedLayout(Swizzle(bits, base, source - base), 0, tile)


def _composed(outer: Any, *rest: Any, element_bits: Any = None, on_bytes: Any = False) -> Any:
    layout = chain(outer, *rest)
    if element_bits and isinstance(layout, ComposedLayout):
        return replace(layout, element_bits=element_bits, on_bytes=bool(on_bytes))
    return layout


def _make_layout(shape: Any, *others: Any, stride: Any = None) -> Any:
    return shape if isinstance(shape, ComposedLayout) and not others else make_layout(shape, *others, stride=stride)


def _mode(value: Any, index: Any) -> Any:
    """What `<index>` picks, as in `size<1>(layout)`."""
    if isinstance(value, ComposedLayout):
        return replace(value, inner=_mode(value.inner, index))
    modes = value.modes if isinstance(value, CuteLayout) else wrap(value)
    if not isinstance(value, CuteLayout | tuple | int) or not isinstance(index, int) or not 0 <= index < len(modes):
        raise Error(f"{value} has no mode {index}.")
    return modes[index]


def _number(value: Any) -> Any:
    """Without brackets that only group."""
    return _number(value[0]) if isinstance(value, tuple) and len(value) == 1 else value


def _measure(of: Callable[[Layout], int]) -> Callable[[Any], int]:
    return lambda layout: of(layout if isinstance(layout, Layout) else CuteLayout(layout))


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value


_PYCUTE_SWIZZLE = re.compile(r"SW_(\d\d?)_(\d\d?)_(\d\d?)")
_CUDA_VECTOR = re.compile(r"(?:__)?(?:nv_)?u?(char|short|int|float|double|half|bfloat16)([24])")  # int4 has 16 bytes
_OF_A_MODE = ("size", "cosize", "shape", "layout", "get")
_ALGEBRA = """coalesce complement composition left_inverse right_inverse tile_to_shape logical_divide zipped_divide
    tiled_divide flat_divide logical_product zipped_product tiled_product flat_product blocked_product raked_product"""

# Names whose arguments may be types.
_TYPED: dict[str, Callable[..., Any]] = {
    "sizeof_bits": _bits,
    "sizeof_bits_v": _bits,
    "sizeof": lambda element, *, hints: ceil_div(_bits(element, hints=hints), 8),
    "constant": lambda integer_type, value: value,
    "integral_constant": lambda integer_type, value: value,
    "ptr": _mlir_pointer,
    "raw_ptr": _raw_pointer,
    "memref": _mlir_pointer,
    **{f"Layout_{mode}_Atom": _atom(None, mode) for mode in GMMA_MODES},
    **{f"Layout_{major}_{mode}_Atom": _atom(major, mode) for major in ("K", "MN") for mode in GMMA_MODES},
}


@functools.cache
def _builders() -> dict[str, Callable[..., Any]]:
    """By the last part of the name: `cute::Layout` and `Layout` are one."""
    groups: dict[str, Callable[..., Any]] = {
        "Shape Stride Step Tile tuple make_shape make_stride make_step make_tile make_tuple": lambda *parts: parts,
        "MatrixCoord PitchLinearCoord Tensor4DCoord make_Coord": lambda *parts: parts,
        "Int C": _number,
        "decltype get align tensor layout composed_layout swizzle": lambda value: value,
        "Layout CuteLayout make_layout": _make_layout,
        "make_ordered_layout": make_ordered_layout,
        "Swizzle Sw S make_swizzle": Swizzle,
        "ComposedLayout make_composed_layout": _composed,
        "smem_ptr_flag_bits": lambda bits: Pointer(dtypes.width(bits)),
        "smem_ptr_flag": _constant(Pointer(1)),
        "LayoutLeft GenColMajor": _constant("LayoutLeft"),
        "LayoutRight GenRowMajor": _constant("LayoutRight"),
        "kRowMajor": _constant("kRowMajor"),
        "kColumnMajor": _constant("kColumnMajor"),
        "true True": _constant(1),
        "false False": _constant(0),
        "size": _measure(lambda layout: layout.size),
        "shape": lambda layout: layout.shape if isinstance(layout, Cute) else layout,
        "cosize": _measure(lambda layout: layout.capacity),
        "LayoutTranspose": layouts.LayoutTranspose,
        "swizzled_shared shared": _triton,
    }
    exported = (getattr(layouts, name) for name in layouts.__all__)
    return {
        **{cls.__name__: cls for cls in exported if isinstance(cls, type) and issubclass(cls, CutlassLayout)},
        **{name: builder for names, builder in groups.items() for name in names.split()},
        **{name: getattr(algebra, name) for name in _ALGEBRA.split()},
        **_TYPED,
    }
