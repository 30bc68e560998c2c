"""Reads and writes CUTLASS 2.x's layout classes in C++, such as `cutlass::layout::ColumnMajorInterleaved<32>`."""

import inspect
from dataclasses import replace
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.layout import matrix, pitch_linear, tensor, tensor_op, volta
from cutlass_nb.layout.base import Layout, integers
from cutlass_nb.layout.cute import CuteLayout, make_ordered_layout
from cutlass_nb.layout.cutlass import CutlassLayout
from cutlass_nb.layout.int_tuples import leaves
from cutlass_nb.notation.cute_print import as_cute
from cutlass_nb.notation.dialect import Context, Dialect, checked_call

DIALECT = Dialect(
    "CUTLASS 2.x",
    write=lambda layout: (layout if isinstance(layout, Layout) else as_cute(layout)).to_cpp(),
    embedded=r"cutlass::layout::",
)

_CLASSES = {
    name: cls
    for module in (matrix, pitch_linear, tensor, tensor_op, volta)
    for name, cls in inspect.getmembers(module, inspect.isclass)
    if issubclass(cls, CutlassLayout) and not inspect.isabstract(cls) and cls is not tensor_op.Multiplicand
}

_PARTS = {"kM": 0, "kN": 1, "kK": 2, "kRow": 0, "kColumn": 1, "kContiguous": 0, "kStrided": 1}

DIALECT.defines("(Matrix|PitchLinear|Gemm)(Coord|Shape)", "Tensor4DCoord", "make_Coord")(lambda *parts: parts)
DIALECT.defines("kRowMajor", "kColumnMajor")(lambda *, name: name)
DIALECT.defines("LayoutTranspose")(matrix.LayoutTranspose)


@DIALECT.defines(*_CLASSES)
def _layout(*values: Any, name: str, template: tuple, context: Context, **named: Any) -> Layout:
    """Constructs the CUTLASS 2.x layout class called `name` from the arguments in the text.

    Arguments in parentheses are the stride, as in C++'s `RowMajor(64)`. If the class needs template arguments and the
    text gives none, they are those instead, as in Python's `RowMajorInterleaved(32)`.
    """
    parameters = inspect.signature(_CLASSES[name]).parameters.values()
    positional = [each for each in parameters if each.kind != each.KEYWORD_ONLY]
    orders = tuple(value for value in values if isinstance(value, str))
    numbers = tuple(value for value in values if not isinstance(value, str))
    if orders and len(numbers) == len(positional):  # ContiguousMatrix(ldm, order), GeneralMatrix(order, ldm, n)
        template, values = orders + numbers[1:], numbers[:1]
    elif positional and not template:
        template, values = values, ()
    spelled = {"stride": values[0] if len(values) == 1 else values} if values else {}
    context.extent_used = context.overrides or "extent" not in named
    options = spelled | named | _given(context) if context.overrides else _given(context) | spelled | named
    return checked_call(name, _CLASSES[name], template, options)


@DIALECT.defines("TensorNDHWC", "AffineRankN", "AffineRank2RowMajor", "AffineRank2ColumnMajor")
def _strided(*stride: Any, name: str, template: tuple, context: Context) -> Layout:
    """Returns a CuTe layout for `TensorNDHWC` or an `AffineRank` class, which are only a stride for each axis."""
    (rank,) = integers(f"{name}'s rank", 5 if name == "TensorNDHWC" else template[:1] or 2, 1, least=1)
    context.extent_used = True
    extent = integers(f"{name}'s extent", context.extent or (8 if rank < 3 else 4,) * min(rank, 8), rank)
    if not (given := context.stride or leaves(stride)):
        return make_ordered_layout(extent, "LayoutLeft" if "Column" in name else "LayoutRight")
    strides = integers(f"{name}'s stride", given, rank - (name == "TensorNDHWC"))
    return CuteLayout(extent, (*strides[::-1], 1) if name == "TensorNDHWC" else strides)


@DIALECT.defines(*(f".{name}" for name in _PARTS))
def _part(shape: Any, *, name: str) -> Any:
    """Evaluates a named size of a shape, such as `GemmShape<128, 64, 32>::kN`, which is 64."""
    if not isinstance(shape, tuple) or len(shape) <= _PARTS[name]:
        raise Error(f"{shape} has no member {name}.")
    return shape[_PARTS[name]]


@DIALECT.defines(".packed")
def _packed(layout: Any, first: Any, *others: Any, context: Context) -> Layout:
    """`RowMajor::packed({8, 16})`: the layout with that extent, and with no padding."""
    if not isinstance(layout, CutlassLayout):
        raise Error("packed() is not read for this layout. Give its extent instead.")
    context.extent_used = context.overrides
    options: dict[str, Any] = {"extent": (first, *others) if others else first, "stride": None}
    return replace(layout, **options | _given(context) if context.overrides else options)


def _given(context: Context) -> dict[str, Any]:
    """Returns the extent and the stride that were passed to `parse`, if any were, as keyword arguments."""
    return {key: value for key, value in (("extent", context.extent), ("stride", context.stride)) if value is not None}
