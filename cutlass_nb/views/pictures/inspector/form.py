"""Reads the layout inspector's form: the objects in the pasted text, the chosen one, and the inputs that it needs."""

import functools
import re
import textwrap
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.analysis.arguments import split_accesses
from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Layout
from cutlass_nb.notation.dialect import MissingInput
from cutlass_nb.notation.reading import Found, parse_all

_SHARED_TILE = re.compile(r"(?!.*(?i:copy|thr))(.*(?i:smem|shared|memdesc).*|s[A-Z]\w*)")  # as people name one
_SMALLEST_TILE = 32  # elements; anything less in shared memory is more likely an array of barriers
_LONGEST_LABEL = 72


@dataclass(frozen=True)
class Inputs:
    """What the user has typed, field by field. All but `layout` may be blank, and none overrides the text.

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
    accesses : str
        What the kernel does to the tile, as in "row.store.16B, ldmatrix.x4", or the name of a tiled copy in the text.
    modes : str
        Which of the layout's modes are the tile's rows and columns.
    stage : int, optional
        The pipeline stage to report on, if the tile has several. The default is the worst.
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


def entries(form: Inputs) -> dict[str, Found]:
    """The layouts, tiled copies and other objects in the pasted text, by their labels in the inspector's menu.

    The likeliest shared-memory tile comes first, and unreadable objects last. The labels and their order depend on the
    text alone. The form's other fields only supply what the text omits, such as an extent.
    """
    filled = {(each.line, each.text): each for each in _parsed(form.layout, *_gap_fillers(form))}
    return {label: filled.get((each.line, each.text), each) for label, each in _labelled(form.layout).items()}


def chosen(form: Inputs) -> Found:
    """The object of the pasted text that `form.pick` names, or the first of `entries` if that is blank."""
    listed = entries(form)
    if form.pick and form.pick not in listed:
        raise FieldError("pick", f"The text has no {form.pick!r:.80}. It has: {', '.join(listed)}.")
    return listed[form.pick] if form.pick else next(iter(listed.values()))


def accesses(form: Inputs) -> list[Any]:
    """The accesses in the form's accesses field, as a list for `cn.analysis.diagnose`.

    One that names something in the pasted text, such as a tiled copy, becomes that object. The others stay text.
    """
    made = []
    for part in split_accesses(form.accesses):
        found, operand = _referred_to(form, part)
        if not found:
            made.append(part)
        elif found.error:
            raise found.error if lack_of(found) else FieldError("accesses", str(found.error))
        elif operand and not hasattr(found.value, "partition_C"):
            raise FieldError("accesses", f"{found.name} is not a tiled MMA, so it has no operand {operand}.")
        else:
            made.append(getattr(found.value, operand.lower()) if operand else found.value)
    return made


def lack_of(found: Found | None) -> str:
    """The form's field that must be filled in before the pasted object `found` can be parsed: "values" (for its
    undefined constants), "extent" or "element" (its type). It is "" if none is lacking.
    """
    return found.error.field.removesuffix("_bits") if found and isinstance(found.error, MissingInput) else ""


def needed_values(form: Inputs) -> list[str]:
    """The names of the `?`s and undefined constants that the chosen object and the accesses depend on."""
    bare = Inputs(form.layout, form.pick)
    used: list[Any] = [chosen(bare)]
    with suppress(FieldError):
        used += [_referred_to(bare, part)[0] for part in split_accesses(form.accesses)]
    return list(dict.fromkeys(name for each in used if lack_of(each) == "values" for name in each.error.names))


def gaps(form: Inputs) -> set[str]:
    """The fields, of "values", "extent", "stride" and "element", that supply something which the pasted text omits.

    A field is listed whether or not it has been filled in. The inspector hides the others.
    """
    try:
        untyped, unsized = chosen(replace(form, element="")), chosen(replace(form, extent="", stride=""))
    except FieldError:  # a field holds nonsense, so keep them all on show
        return {"values", "extent", "stride", "element"}
    fields = {lack_of(untyped), lack_of(unsized), "values" * bool(needed_values(form))} - {""}
    if isinstance(untyped.value, Layout) and not untyped.value.element_bits:
        fields.add("element")
    if unsized.takes_extent or "extent" in fields:
        fields |= {"extent", "stride"} if unsized.dialect == "cutlass2" else {"extent"}
    return fields


def assignments(values: str) -> list[str]:
    """The parts of a text such as "m=128, n=, k=(2,4)" that give a value. Here those are "m=128" and "k=(2,4)"."""
    parts = (part.strip(" ,;") for part in re.split(r"(?<![\w:])(?=[A-Za-z_][\w:]*\s*=)", values))
    return [part for part in parts if part and not part.endswith("=")]


def _referred_to(form: Inputs, access: str) -> tuple[Found | None, str]:
    """The object of the pasted text that `access` refers to, or None; and the MMA operand that it names, or "".

    The access may be a label, as in "copyA" or "mma.B" (operand "B"), or an expression over the text's names, as in
    "make_tiled_copy_A(atom, mma)".
    """
    label, operand = re.fullmatch(r"\s*(.*?)(?:\.([ABCabc]))?\s*", access, re.DOTALL).groups("")  # type: ignore[union-attr]
    if label in (listed := entries(form)):
        return listed[label], operand
    if rivals := [name for name, each in listed.items() if label and each.name == label]:
        raise FieldError("accesses", f"The text declares {label} more than once. Write {' or '.join(rivals)}.")
    if not re.match(r"[A-Za-z#][\w:.]*\s*[(<]", label):
        return None, ""
    block = re.sub(r"(?m)(?:^[ \t]*\}[ \t;]*(?://.*)?\n*)+\Z", "", form.layout.rstrip())  # stay inside its last scope
    last = _parsed(f"{block}\n{label}", *_gap_fillers(form))[-1]
    is_read = last.line > block.count("\n") + 1 and (lack_of(last) or not last.error)
    return (last if is_read else None), operand


@functools.lru_cache(maxsize=2)
def _labelled(text: str) -> dict[str, Found]:
    """The objects in the pasted `text` by menu label, the likeliest shared-memory tile first. No other field is used.

    A label is the object's name, or the start of its text. One that occurs twice gains its line number.
    """
    found, lines = _parsed(text), ["", *text.rstrip().split("\n")]
    comments = {number for number, line in enumerate(lines) if line.lstrip().startswith(("//", "# "))}
    live = {each.name for each in found if each.name and each.line not in comments}
    found = [each for each in found if not (each.line in comments and each.name in live)]
    found = [each for each in found if each.name or lack_of(each) or not each.error] or found
    names = [each.name or textwrap.shorten(each.text, _LONGEST_LABEL, placeholder=" …") for each in found]
    uses, labelled = Counter(names), {}
    for index, (name, each) in enumerate(zip(names, found, strict=True)):
        label = name if uses[name] == 1 else f"{name} (line {each.line})"
        labelled[label if label not in labelled else f"{label} {index}"] = each
    return dict(sorted(labelled.items(), key=lambda item: _rank(item[1], len(lines) - 1)))


def _rank(found: Found, last_line: int) -> tuple[bool, ...]:
    """A sort key for the objects of a pasted text, lowest for the one that the user most likely wants to inspect.

    First comes an unnamed layout that ends on `last_line`, the text's last. Then come tiles in shared memory, going by
    their pointers or names, with those that need no more input first. Unreadable objects come last.
    """
    layout = found.value if isinstance(found.value, Layout) else None
    is_asked = layout is not None and not found.name and found.line + found.text.count("\n") == last_line
    memory, is_named = layout.memory if layout else "", bool(_SHARED_TILE.fullmatch(found.name or found.text[:20]))
    is_tile = "atom" not in found.name.lower() and (memory == "smem" if memory else is_named)
    is_tile &= layout.size >= _SMALLEST_TILE if layout else bool(lack_of(found))
    if is_asked or is_tile:
        return False, not is_asked, found.takes_extent or lack_of(found) == "values"
    return True, bool(found.error) and not lack_of(found), not found.is_default


def _gap_fillers(form: Inputs) -> tuple[Any, ...]:
    """Parses the fields that supply what the pasted text omits. Returns (extent, stride, bits in an element, values):
    two tuples and an integer, each None if its field is blank, and a text such as "m=128, k=64".
    """
    sizes = []
    for field, text in {"extent": form.extent, "stride": form.stride}.items():
        if not re.fullmatch(r"\s*|[(\[\s]*\d{1,19}([\s,xX×]+\d{1,19})*[,)\]\s]*", text[:200]):
            raise FieldError(field, f"Expected whole numbers, as in 16x64, not {text!r:.80}.")
        sizes.append(tuple(map(int, re.findall(r"\d+", text[:200]))) or None)
    try:
        bits = dtypes.width(form.element.strip()) if form.element.strip() else None
    except Error as error:
        raise FieldError("element", str(error)) from None
    return *sizes, bits, ", ".join(assignments(form.values))


@functools.lru_cache(maxsize=8)
def _parsed(
    text: str, extent: Any = None, stride: Any = None, bits: int | None = None, values: str = ""
) -> list[Found]:
    """`parse_all`, cached because every control of the form asks about the same text. Errors become `FieldError`s."""
    try:
        return parse_all(text, extent, stride, bits, values=values)
    except Error as error:  # the other arguments have been checked
        raise FieldError("values", str(error)) from None
