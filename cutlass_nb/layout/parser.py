"""Layouts from their C++ names."""

import re
from collections.abc import Sequence

from cutlass_nb.errors import Error
from cutlass_nb.layout import matrix
from cutlass_nb.layout.base import Layout


def parse(text: str, extent: Sequence[int] | None = None, stride: Sequence[int] | None = None) -> Layout:
    """The layout that C++ calls `text`."""
    match = re.fullmatch(
        r"(?:cutlass::)?(?:layout::)?((?:Row|Column)Major)(?:(Interleaved)<(\d+)>)?", "".join(text.split())
    )
    if not match:
        raise Error(f"{text!r} is not a layout. Use RowMajor, ColumnMajor, or either with Interleaved<N> appended.")
    arguments = [int(match[3])] if match[2] else []
    return getattr(matrix, match[1] + (match[2] or ""))(*arguments, extent=extent, stride=stride)
