"""CUTLASS 2.x's layout classes as C++ spells them, such as `cutlass::layout::ColumnMajorInterleaved<32>`."""

import inspect
from typing import Any

from cutlass_nb.layout import matrix, pitch_linear, tensor, tensor_op, volta
from cutlass_nb.layout.base import Layout
from cutlass_nb.layout.cutlass import CutlassLayout
from cutlass_nb.notation.dialect import Context, Dialect, checked_call

DIALECT = Dialect("CUTLASS 2.x", write=lambda layout: layout.to_cpp())

_CLASSES = {
    name: cls
    for module in (matrix, pitch_linear, tensor, tensor_op, volta)
    for name, cls in inspect.getmembers(module, inspect.isclass)
    if issubclass(cls, CutlassLayout) and not inspect.isabstract(cls) and cls is not tensor_op.Multiplicand
}

DIALECT.defines("MatrixCoord", "PitchLinearCoord", "Tensor4DCoord", "make_Coord")(lambda *parts: parts)
DIALECT.defines("kRowMajor", "kColumnMajor")(lambda *, name: name)
DIALECT.defines("LayoutTranspose")(matrix.LayoutTranspose)


@DIALECT.defines(*_CLASSES)
def _layout(*values: Any, name: str, template: tuple, context: Context, **named: Any) -> Layout:
    """`RowMajor(64)` gives a stride, as in C++; `RowMajorInterleaved(32)` gives template arguments, as in Python."""
    positional = [
        each for each in inspect.signature(_CLASSES[name]).parameters.values() if each.kind != each.KEYWORD_ONLY
    ]
    orders = tuple(value for value in values if isinstance(value, str))
    numbers = tuple(value for value in values if not isinstance(value, str))
    if orders and len(numbers) == len(
        positional
    ):  # ContiguousMatrix(ldm, order), GeneralMatrix(order, ldm, interleave)
        template, values = orders + numbers[1:], numbers[:1]
    elif positional and not template:
        template, values = values, ()
    spelled = {"stride": values[0] if len(values) == 1 else values} if values else {}
    given = {key: value for key, value in (("extent", context.extent), ("stride", context.stride)) if value is not None}
    context.extent_used = True
    return checked_call(name, _CLASSES[name], template, spelled | named | given)
