"""Reading what callers pass as a tile and as accesses, in all the forms that `cn.analysis` accepts."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.analysis.accesses import Access, Column, Ldmatrix, Row, Stmatrix, Threads, has_threads
from cutlass_nb.analysis.tile import Tile
from cutlass_nb.errors import Error
from cutlass_nb.hardware.banks import MATRIX_OPS
from cutlass_nb.hardware.thread_values import ThreadValueMap
from cutlass_nb.layout.base import Layout
from cutlass_nb.layout.cute import CuteLayout
from cutlass_nb.layout.matrix import RowMajor
from cutlass_nb.layout.pitch_linear import PitchLinear, PitchLinearShape
from cutlass_nb.notation.dialect import MissingInput
from cutlass_nb.notation.reading import Found, chosen, context_of, read
from cutlass_nb.tiling.copy_atoms import CopyAtom

_MAX_ACCESSES = 64
_ROW_OR_COLUMN = re.compile(r"(row|column)(?:\.(load|store))?(?:\.(\d{1,3})b)?")
_MATRICES = re.compile(r"(ld|st)matrix(?:\.sync|\.aligned|\.m8n8|\.x(\d{1,3})|\.trans|\.shared(?:::cta)?|\.b16)*")
_NAMES = re.compile(r"""[\s'"\[]*(?:row|col|ldmatrix|stmatrix)[\w.:\s;'"\]]*""", re.IGNORECASE)
_EXAMPLES = (
    'Use a name such as "row", "column", "row.store.16B", "ldmatrix.x4.trans" or "stmatrix.x2", or a tiled copy, a '
    "tiled MMA, a thread-value layout or a Triton layout."
)


class UnknownAccess(Error):
    """Raised for an invalid `accesses` argument, so that the inspector can show the message beside that field."""


def read_arguments(
    layout: Any, accesses: Any, dtype: Any, modes: Any, stage: int = 0, optional: bool = False
) -> tuple[Tile, list[Access]]:
    """Converts the arguments of `conflicts`, `diagnose` or `solve` to a `Tile` and a list of `Access` objects.

    The two are read together because either may supply the element type that the other lacks. An empty list of accesses
    is an error unless `optional` is set.
    """
    layout = _layout(layout, dtype)
    bits = layout.element_bits if dtype is None else dtypes.width(dtype)
    if len(listed := split_accesses(accesses)) > _MAX_ACCESSES:
        raise UnknownAccess(f"Give at most {_MAX_ACCESSES} accesses.")
    if not (listed or optional):
        raise UnknownAccess('There are no accesses. Give the kernel\'s, such as ["row.store.16B", "ldmatrix.x4"].')
    made = [_access(each, bits) for each in listed]
    widths = (getattr(source, "element_bits", None) for _, source in made)
    return Tile.of(layout, bits or next(filter(None, widths), None), modes, stage), [access for access, _ in made]


def require_extent(layout: Layout) -> None:
    """Refuses a CUTLASS 2.x layout that was given no extent, since its conflicts depend on the extent."""
    if layout.extent_is_guessed:
        raise MissingInput("extent", f"{layout} has no extent, and its bank conflicts depend on one.")


def _layout(given: Any, dtype: Any) -> Layout:
    """Converts a layout's text, or the extent of a row-major matrix, to a layout. A layout is returned as it is.

    `dtype` stands in for an element type that the text names but does not define.
    """
    if isinstance(given, str):
        found = _parsed(given, dtype)
        if not isinstance(layout := found.value, Layout):
            raise Error(
                f"{given!r:.80} is not a layout of memory. If it says which thread holds what, it is an access."
            )
        if layout.element_bits is None:  # the tensor-op layouts, which have one, fix the length of a row themselves
            require_extent(layout)
        if found.takes_extent and found.dialect in ("triton", "gluon"):
            raise MissingInput("extent", f"{found.text[:80]!r} has no extent, and its bank conflicts depend on one.")
        return layout
    if isinstance(given, PitchLinearShape):
        return PitchLinear(extent=given)
    if isinstance(given, tuple | list | np.ndarray):
        return RowMajor(extent=given)  # type: ignore[arg-type]
    if not isinstance(given, Layout):
        raise Error(f"A tile is a layout, its text, or an extent such as (128, 64), not {given!r}.")
    return given


def _parsed(text: str, dtype: Any) -> Found:
    """Parses `text` as `cn.parse` does. `dtype` stands in for a type that it does not define, such as `Element`."""
    try:
        return chosen(text, context_of(None, None, None, None))
    except MissingInput:
        return chosen(text, context_of(None, None, dtype, None))


def split_accesses(accesses: Any) -> list[Any]:
    """Returns one access or several as a list. Text is split at commas outside brackets, and between plain names."""
    if not isinstance(accesses, str):
        several = np.iterable(accesses) and not isinstance(accesses, np.ndarray) and not _is_tiled_layout(accesses)
        return list(accesses) if several else [] if accesses is None else [accesses]
    text = re.sub(r"^\s*\[(.*)\]\s*$", r"\1", accesses, flags=re.DOTALL)
    pieces, depth, start = [], 0, 0
    for mark in re.finditer(r"<<|->|[(\[{<>}\]),=]", text):
        depth += (mark[0] in "([{<") - (mark[0] in ")]}>")
        if mark[0] == "=" and not depth:  # declarations, whose commas are their own
            break
        if mark[0] == "," and not depth:
            pieces.append(text[start : mark.start()])
            start = mark.end()
    pieces = [piece for piece in (*pieces, text[start:]) if piece.strip()]
    groups = (re.findall(r"[\w.:]+", piece) if _NAMES.fullmatch(piece) else [piece] for piece in pieces)
    return [each for group in groups for each in group]


def _is_tiled_layout(value: Any) -> bool:
    """Whether `value` is (a tile's extent, a thread-value layout of that tile), as `cute.make_layout_tv` returns."""
    return isinstance(value, tuple) and list(map(type, value)) == [tuple, CuteLayout]


def _tiled_layout(text: str) -> Any:
    """Parses `text` as a pair (tile extent, thread-value layout). Returns None if it is anything else."""
    with suppress(Error):
        return value if _is_tiled_layout(value := read(text)) else None


def _access(given: Any, bits: int | None) -> tuple[Access, Any]:
    """Converts an access's name, a copy atom, anything that `Threads` takes, or the text of those, to an `Access`.

    Returns (the access, the object that it was made from or None), since that object may know the element width. `bits`
    is the tile's element width, if known; it stands in for a type that the text names but does not define.
    """
    if isinstance(given, Access):
        return given, getattr(given, "source", None)
    try:
        if isinstance(given, str) and re.fullmatch(r"\s*[a-zA-Z]+(?:[.:]+\w+)*\s*", given):
            return _named(given.strip()), None
        source = (_tiled_layout(given) or _parsed(given, bits).value) if isinstance(given, str) else given
        if isinstance(source, CopyAtom):
            if source.instruction not in MATRIX_OPS:
                raise Error(f"A {source} does not say which thread moves what. Give the tiled copy that uses it.")
            return _named(source.instruction), source
        if _is_tiled_layout(source):
            source = ThreadValueMap.from_layout(source[1], CuteLayout(source[0]).extent)
        if not (isinstance(source, np.ndarray) or has_threads(source)):
            raise Error(f"{given!r:.80} is not an access. {_EXAMPLES}")
        return Threads(source), source
    except Error as error:
        raise UnknownAccess(str(error)) from None


def _named(name: str) -> Access:
    """The access with a name such as "row.store.16B" or "ldmatrix.x4.trans"."""
    if match := _ROW_OR_COLUMN.fullmatch(name.lower()):
        return (Row if match[1] == "row" else Column)(int(match[3]) if match[3] else None, match[2] or "load")
    if (match := _MATRICES.fullmatch(name.lower())) and name.lower().count(".x") < 2:
        if match[2] not in (None, "1", "2", "4"):
            raise Error(f"{name} is not an access: {match[1]}matrix moves 1, 2 or 4 matrices. Write .x1, .x2 or .x4.")
        return (Ldmatrix if match[1] == "ld" else Stmatrix)(int(match[2] or 4), ".trans" in match[0])
    raise Error(f"{name!r:.80} is not an access. {_EXAMPLES}")
