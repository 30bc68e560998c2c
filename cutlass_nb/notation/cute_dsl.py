"""CuTe in Python: the DSL's calls, its MLIR types and its prints of tensors, and pycute's swizzles."""

from typing import Any

from cutlass_nb.layout.base import integers
from cutlass_nb.layout.cute import CuteLayout
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle
from cutlass_nb.notation.cute_print import Pointer, chain
from cutlass_nb.notation.dialect import Context, Dialect

DIALECT = Dialect(
    "CuTe DSL",
    rewrites={
        r"(?s), data=.*": ")",  # the values in a printed tensor
        r"(raw_ptr\(0x\w+):": r"\1,",
        r"Tensor<0x\w+@\w+ o ": "tensor<",  # an address that says nothing of the layout
    },
)

DIALECT.defines("align", "tensor", "composed_layout", "swizzle")(lambda value: value)
DIALECT.defines("make_swizzle")(Swizzle)
DIALECT.defines(r"SW_\d\d?_\d\d?_\d\d?")(lambda *, name: Swizzle(*map(int, name.split("_")[1:])))


@DIALECT.defines("ptr", "memref", types=True)
def _pointer_type(element: Any, *rest: Any, context: Context) -> Any:
    """MLIR's `ptr<f32, smem, align<1024>, S<3,4,3>>`. A `memref` is the same with a layout at the end."""
    target = Pointer(context.bits(element), next((part for part in rest if isinstance(part, Swizzle)), None))
    return chain(target, rest[-1]) if rest and isinstance(rest[-1], CuteLayout | ComposedLayout) else target


@DIALECT.defines("raw_ptr", types=True)
def _raw_pointer(address: Any, element: Any, *rest: Any, context: Context) -> Any:
    """`raw_ptr(0x400: f16, smem, align<16>)`, as the DSL prints it when the kernel runs."""
    swizzle = next((part for part in rest if isinstance(part, Swizzle)), None)
    return Pointer(context.bits(element), swizzle, *integers("An address", address, 1))
