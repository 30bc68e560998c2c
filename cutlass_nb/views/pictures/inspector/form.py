"""The inspector's form, and what its text spells: the objects in it, the chosen one, and what that still lacks."""

import functools
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Layout
from cutlass_nb.notation.dialect import MissingInput
from cutlass_nb.notation.reading import Found, default, parse_all

_SHARED_TILE = re.compile(r"(?!.*(?i:atom|copy|thr))(.*(?i:smem|shared|memdesc).*|s[A-Z]\w*)")  # as people name one
_LONGEST_LABEL = 48


@dataclass(frozen=True)
class Inputs:
    """What the user has typed, field by field. All but `layout` may be blank, and apply only where it leaves a gap.

    Attributes
    ----------
    layout : str
        The pasted text: one layout, or a whole block of code or log.
    pick : str
        The label of one object in it. The default is the likeliest shared-memory tile.
    values : str
        Numbers for its `?`s and undefined constants, as in "shape0=128, kBlockK=64".
    extent, stride : str
        For a layout with no size of its own, as in "16x64".
    element : str
        The element's type or bits.
    accesses, modes : str
        As `cn.analysis.diagnose` takes them. An access may also be the label of a tiled copy or MMA in the text.
    stage : int, optional
        The stage to report on. The default is the worst.
    """

    layout: str
    pick: str = ""
    values: str = ""
    extent: str = ""
    stride: str = ""
    element: str = ""
    accesses: str = ""
    modes: str = ""
    stage: int | None = None


class FieldError(Error):
    """Raised when one field of the form cannot be used. Whoever shows the message puts the field's name in front."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def entries(form: Inputs, filled: bool = False) -> dict[str, Found]:
    """The objects in the pasted text by their labels, with the one to show by default first.

    Unless `filled`, the text is read alone, so that an entry's error says what it lacks.
    """
    bare = _parsed(form.layout)
    names = [each.name or " ".join(each.text.split())[:_LONGEST_LABEL] for each in bare]
    uses, labels = Counter(names), {}
    for index, (name, each) in enumerate(zip(names, bare, strict=True)):
        label = name if uses[name] == 1 else f"{name} (line {each.line})"
        labels[label if label not in labels else f"{label} {index}"] = index
    tiles = [label for label, index in labels.items() if _is_shared_tile(label, bare[index])]
    first = next(label for label, index in labels.items() if bare[index] is default(bare))
    last = bare[labels[first]]
    if tiles and first not in tiles and (last.name or not isinstance(last.value, Layout)):
        first = tiles[0]
    found = _parsed(form.layout, *_gap_fillers(form, with_element=True)) if filled else bare
    return {label: found[labels[label]] for label in (first, *labels) if labels[label] < len(found)}


def chosen(form: Inputs, filled: bool = False) -> Found:
    """The entry that the form's `pick` names."""
    listed = entries(form, filled)
    if form.pick and form.pick not in listed:
        raise FieldError("pick", f"The text has no {form.pick!r:.80}. It has: {', '.join(listed)}.")
    return listed[form.pick] if form.pick else next(iter(listed.values()))


def needed_values(form: Inputs) -> tuple[str, ...]:
    """The names of the `?`s and undefined constants that the chosen entry depends on."""
    error = chosen(form).error
    return error.names if isinstance(error, MissingInput) and error.field == "values" else ()


def gaps(form: Inputs) -> set[str]:
    """The fields, of "values", "extent", "stride" and "element", that the chosen entry has a use for."""
    found, fields = chosen(form), {"values"} if needed_values(form) else set()
    try:
        if fields:
            found = _parsed(form.layout, *_gap_fillers(form, with_element=False))[_parsed(form.layout).index(found)]
        lacks = getattr(found.error, "field", None)
        if lacks == "element_bits" or (isinstance(found.value, Layout) and not found.value.element_bits):
            fields.add("element")
        later = chosen(form, filled=True)
    except (Error, IndexError):  # a field holds nonsense, so keep them all on show
        return fields | {"extent", "stride", "element"}
    if lacks == "extent":
        fields |= {"extent"} if getattr(later.value, "element_bits", None) is None else {"extent", "element"}
    if found.takes_extent or later.takes_extent or getattr(later.error, "field", None) == "extent":
        fields |= {"extent", "stride"} if found.dialect == "cutlass2" else {"extent"}
    return fields | ({"values"} if getattr(later.error, "field", None) == "values" else set())


def assignments(values: str) -> list[str]:
    """The parts of a text such as "m=128, n=, k=(2,4)" that give a value. Here those are "m=128" and "k=(2,4)"."""
    parts = (part.strip(" ,;") for part in re.split(r"(?<![\w:])(?=[A-Za-z_][\w:]*\s*=)", values))
    return [part for part in parts if part and not part.endswith("=")]


def _is_shared_tile(label: str, found: Found) -> bool:
    """Whether an entry is a tile in shared memory, going by its pointer or else by its name."""
    if found.error:
        return isinstance(found.error, MissingInput) and bool(_SHARED_TILE.fullmatch(label))
    memory = found.value.memory if isinstance(found.value, Layout) else "none"
    return (memory == "smem" and "atom" not in label.lower()) or (not memory and bool(_SHARED_TILE.fullmatch(label)))


def _gap_fillers(form: Inputs, with_element: bool) -> tuple[Any, ...]:
    """The form's extent, stride, element bits and values, as `parse_all` takes them."""
    sizes = []
    for field, text in {"extent": form.extent, "stride": form.stride}.items():
        if not re.fullmatch(r"\s*|[(\[\s]*\d{1,19}([\s,xX×]+\d{1,19})*[,)\]\s]*", text[:200]):
            raise FieldError(field, f"Expected whole numbers, as in 16x64, not {text!r:.80}.")
        sizes.append(tuple(map(int, re.findall(r"\d+", text[:200]))) or None)
    try:
        bits = dtypes.width(form.element.strip()) if with_element and form.element.strip() else None
    except Error as error:
        raise FieldError("element", str(error)) from None
    return *sizes, bits, ", ".join(assignments(form.values))


@functools.lru_cache(maxsize=8)
def _parsed(
    text: str, extent: Any = None, stride: Any = None, bits: int | None = None, values: str = ""
) -> list[Found]:
    try:
        return parse_all(text, extent, stride, bits, values=values)
    except Error as error:  # the other arguments have been checked
        raise FieldError("values", str(error)) from None
