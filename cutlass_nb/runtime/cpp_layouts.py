"""Any layout that C++ can express, found by compiling it and running it at every coordinate."""

import math
import re
from collections.abc import Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cutlass_nb.compiler.toolkit import cutlass_options
from cutlass_nb.errors import CompileError, Error
from cutlass_nb.layout.base import Index, Layout, ceil_div, integers
from cutlass_nb.layout.equivalence import FormulaLayout
from cutlass_nb.runtime.kernel import Kernel

_MAX_RANK = 8
_MAX_ELEMENTS = 2**22
_THREADS = 256
_PROBLEM = np.dtype(
    [(name, "i8", _MAX_RANK) for name in ("extent", "stride")]
    + [(name, "i8") for name in ("has_stride", "rank", "extents_wanted", "strides_wanted", "needs_stride", "bits")]
    + [("sizes", "i8", _MAX_RANK)]
)

# Headers and namespaces, each with the words that call for it: CuTe and its GMMA atoms are slow to compile.
_HEADERS = ["matrix", "pitch_linear", "tensor", "vector", *(f"tensor_op_multiplicand_sm{n}" for n in (70, 75, 80))]
_CUTE = r"\bcute\b|\b(?:Composed)?Layout\s*<|\bSwizzle\s*<|\bmake_\w*layout\b|GMMA|\bSM\d+_"
_PRELUDES = {
    "": "#include <cutlass/numeric_types.h>\n" + "".join(f"#include <cutlass/layout/{h}.h>\n" for h in _HEADERS),
    _CUTE: "#include <cute/tensor.hpp>\n#define PROBE_CUTE\n",
    "GMMA": "#include <cute/atom/mma_traits_sm90_gmma.hpp>\n",
}
_PROGRAM = """{preludes}#include <layout_probe.cuh>
#line 1 "source"
{source}
{namespaces}
#line 1 "type_text"
{definition};
__global__ void cn_offsets(layout_probe::Problem problem, void* description, long long* offsets, long long count) {{
  layout_probe::run({layout}, problem, static_cast<layout_probe::Problem*>(description), offsets, count);
}}"""


@dataclass(frozen=True, repr=False)
class CppLayout(FormulaLayout):
    """A layout made by `from_cpp`: a table of the offsets that the C++ `text` gave at every coordinate of `extent`.

    `table` holds them as int64, in row-major order. `bits` is the element's width, if the C++ type tells it.
    """

    text: str
    extent: tuple[int, ...]
    bits: int | None
    table: bytes = field(hash=False)

    @property
    def element_bits(self) -> int | None:
        return self.bits

    @property
    def capacity(self) -> int:
        return self._footprint[1] + 1

    @property
    def _floor(self) -> int:
        return min(self._footprint[0], 0)

    def _offset(self, *coordinate: Any, **unused: Any) -> Index:
        offsets = np.frombuffer(self.table, np.int64).reshape(self.extent)[coordinate]
        return offsets if offsets.ndim else int(offsets)

    def to_cpp(self) -> str:
        return self.text

    def __str__(self) -> str:
        return re.sub(r"\b(?:cutlass|layout|cute)::", "", self.text)

    def __repr__(self) -> str:
        return f"from_cpp({self.text!r}, {self.extent})"


def from_cpp(
    type_text: str, extent: Any = None, stride: Any = None, *, source: str = "", backend: str | None = None
) -> Layout:
    """The layout that a C++ type stands for: a class of `cutlass::layout`, a CuTe layout, or a struct in `source`.

    The text is compiled with CUTLASS's headers and run at every coordinate, so give it only C++ that you trust.

    Parameters
    ----------
    type_text
        A C++ type, or an expression such as `tile_to_shape(...)`.
    extent
        The size of each axis. A CuTe layout with a static shape needs none.
    stride
        The layout's run-time strides, in elements. For a CUTLASS 2.x layout the default is that of `packed(extent)`.
    source
        C++ that defines any names of your own that the text uses.
    backend
        "gpu" or "emulator", as for `Kernel`.

    Examples
    --------
    >>> cn.from_cpp("cutlass::layout::ColumnMajor", (2, 3)).offsets().tolist()
    [[0, 2, 4], [1, 3, 5]]
    """
    if not isinstance(type_text, str) or not isinstance(source, str) or not type_text.strip():
        raise Error("from_cpp takes C++ as text, as in from_cpp('cutlass::layout::TensorNDHWC', (1, 2, 4, 4, 8)).")
    text = re.sub(r"^using \w+ ?= ?| ?;$", "", " ".join(re.sub(r"//.*", "", type_text).split()))
    extent, stride = _numbers("extent", extent, least=1), _numbers("stride", stride, least=0)
    kernel = _compile(text, source, backend)

    problem = np.zeros(1, _PROBLEM)
    problem["extent"], problem["stride"] = ((*given, *[1] * _MAX_RANK)[:_MAX_RANK] for given in (extent, stride))
    problem["has_stride"] = bool(stride)
    description = problem.copy()
    kernel(1, 1, (problem.tobytes(), description.view(np.uint8), None, 0))
    sizes = _checked_sizes(text, description[0], extent, stride)

    offsets = np.zeros(math.prod(sizes), np.int64)
    kernel(ceil_div(offsets.size, _THREADS), _THREADS, (problem.tobytes(), None, offsets, offsets.size))
    return CppLayout(text, sizes, int(description[0]["bits"]) or None, offsets.tobytes())


def _numbers(what: str, value: Any, least: int) -> tuple[int, ...]:
    count = len(value) if isinstance(value, Sized) and np.iterable(value) else 1
    numbers = () if value is None else integers(f"The {what}", value, min(max(count, 1), _MAX_RANK), least)
    if any(number >= 2**31 for number in numbers):
        raise Error(f"C++ layouts may keep the {what} in an `int`, so its parts must be below 2^31, not {numbers}.")
    return numbers


def _compile(text: str, source: str, backend: str | None) -> Kernel:
    both = f"{source}\n{text}"
    is_value = text.endswith((")", "}")) and not text.startswith("decltype")
    program = _PROGRAM.format(
        preludes="".join(prelude for words, prelude in _PRELUDES.items() if re.search(words, both)),
        source=source,
        namespaces="".join(
            f"using namespace {name};"
            for name in (["cute"] if re.search(_CUTE, both) else ["cutlass"]) + ["cutlass::layout"]
        ),
        definition=f"auto cn_layout() {{ return {text}; }}" if is_value else f"using cn_layout = {text}",
        layout="cn_layout()" if is_value else "layout_probe::make<cuda::std::decay_t<cn_layout>>(problem)",
    )
    try:
        return Kernel(program, "cn_offsets", cutlass_options(), backend=backend)
    except CompileError as error:
        advice = "Spell out every template argument, or define the names that it uses in source=."
        raise CompileError(f"`{text}` does not compile as a layout. {advice}\n{error}") from None


def _checked_sizes(text: str, found: np.void, extent: tuple[int, ...], stride: tuple[int, ...]) -> tuple[int, ...]:
    """The size of each axis of the C++ layout `text`. Raises `Error` if the given `extent` or `stride` is unsuitable.

    `found` is a record that the compiled layout filled in: its rank and sizes, and how many extents and strides it
    takes.
    """
    sizes = tuple(map(int, found["sizes"][: found["rank"]]))
    if (wanted := found["extents_wanted"]) and len(extent) != wanted:
        raise Error(f"`{text}` needs an extent of length {wanted}, but was given {extent or 'none'}.")
    if extent and not wanted and extent != sizes:
        raise Error(f"`{text}` has the extent {sizes}, not {extent}. Leave that out, or repeat it with tile_to_shape.")
    if len(extent) == len(sizes) and extent != sizes:
        raise Error(f"`{text}` fixes part of its shape, so with {extent} it would have the extent {sizes}. Give that.")
    if (stride or found["needs_stride"]) and len(stride) != (wanted := found["strides_wanted"]):
        takes = f"a stride of length {wanted}" if wanted else "no stride"
        raise Error(f"`{text}` takes {takes}, but was given {stride or 'none'}.")
    if not 0 < math.prod(sizes) <= _MAX_ELEMENTS:
        raise Error(f"from_cpp lists 1 to {_MAX_ELEMENTS:,} offsets, and the extent is {sizes}. Give a smaller one.")
    return sizes
