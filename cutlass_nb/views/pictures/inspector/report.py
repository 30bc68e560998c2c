"""The inspector's verdict and fix, as text. The notebook's inspector and `cutlass-nb show` both print this."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from cutlass_nb.analysis.arguments import UnknownAccess
from cutlass_nb.analysis.diagnosis import Diagnosis, diagnose
from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Layout
from cutlass_nb.notation.dialect import MissingInput
from cutlass_nb.notation.reading import Found, write
from cutlass_nb.views.pictures.grids import times
from cutlass_nb.views.pictures.inspector.form import FieldError, Inputs, chosen, entries, gaps
from cutlass_nb.views.scene import Remark

_NOTATIONS = {"cute_print": "CuTe's print", "cute_cpp": "C++", "cute_dsl": "The CuTe DSL", "triton": "Triton"}
_FLAGS = {"element": "dtype", "accesses": "access"}  # where the command's flag is not named as the form's field is


@dataclass(frozen=True)
class Report:
    """What the inspector has to say about a form.

    Attributes
    ----------
    lead : list of Remark
        The verdict, the fix and its code, and what they assume; or else what is wrong with the form, or missing.
    found : Found, optional
        The object that was inspected, unless it could not be read.
    diagnosis : Diagnosis, optional
        The analysis behind the verdict, if there is one.
    notes : list of str
        Details: the cost of each access, and the layout in other notations.
    failed : bool
        Whether the form has a mistake, or the text cannot be read without more from the user.
    """

    lead: list[Remark]
    found: Found | None = None
    diagnosis: Diagnosis | None = None
    notes: tuple[str, ...] = ()
    failed: bool = False


@functools.lru_cache(maxsize=4)
def inspect(form: Inputs, command_line: bool = False) -> Report:
    """Reads the form, and judges its layout. Messages name the form's boxes, or on the `command_line` the flags."""
    report = _judged(form, command_line)
    warnings = (Remark(each, "warning") for each in getattr(report.found and report.found.value, "warnings", ()))
    return replace(report, lead=list(dict.fromkeys([*report.lead, *warnings])))


def _judged(form: Inputs, command_line: bool) -> Report:
    """The report, without the layout's own warnings."""

    def field(name: str) -> str:
        return f"--{_FLAGS.get(name, name)}" if command_line else f"the {name} box"

    def ask(name: str, reason: str, example: str) -> Remark:
        return Remark(f"{reason} {'Give' if command_line else 'Fill in'} {field(name)}, as in {example}.", "warning")

    try:
        found = chosen(form, filled=True)
    except FieldError as error:
        return Report([Remark(f"In {field(error.field)}: {error}", "bad")], failed=True)
    if isinstance(lack := found.error, MissingInput):
        name = lack.field.replace("element_bits", "element")
        example = {"extent": "128x64", "element": "half"}.get(name) or ", ".join(f"{each}=…" for each in lack.names)
        return Report([ask(name, lack.reason, example)], failed=True)
    if found.error:
        return Report([Remark(str(found.error), "bad")], failed=True)

    layout = found.value
    if not isinstance(layout, Layout):
        advice = f"To count its bank conflicts, inspect a shared-memory layout with this in {field('accesses')}."
        return Report([Remark(advice)] * _is_access(layout), found, notes=tuple(_spellings(found)))
    report = Report([], found, notes=tuple(_spellings(found)))
    if found.takes_extent and not form.extent.strip():
        reason = f"No verdict: the text gives no extent, so {times(layout.extent)} is only a guess."
        return replace(report, lead=[ask("extent", reason, "128x64")])
    accesses = _accesses(form)
    dtype = layout.element_bits or form.element.strip() or None
    if not dtype and not form.accesses.strip():
        return replace(report, lead=[ask("element", "No verdict: the text does not give the element type.", "half")])
    try:
        diagnosis = diagnose(layout, accesses, dtype, modes=form.modes.strip() or None, stage=form.stage)
    except UnknownAccess as error:
        return replace(report, lead=[Remark(f"In {field('accesses')}: {error}", "bad")], failed=True)
    except Error as error:
        if "dtype" in str(error):
            return replace(report, lead=[ask("element", "No verdict: nothing gives the element type.", "half")])
        asked = bool(form.accesses.strip() or form.modes.strip() or form.stage)
        return replace(report, lead=[Remark(f"No verdict. {error}", "bad" if asked else "info")], failed=asked)

    tile, used = diagnosis.tile, gaps(form)
    basis = f"The tile is {times(tile.layout.extent)}" + f" (from {field('extent')})" * ("extent" in used)
    basis += f", of {tile.bits}-bit elements" + f" (from {field('element')})" * bool("element" in used and form.element)
    basis += f"; {tile.description}. To choose other modes, use {field('modes')}." if tile.description else "."
    basis += f" This is stage {tile.stage}." * (form.stage is not None and tile.stages > 1)
    if not form.accesses.strip():
        basis += f" The accesses are assumed: put your kernel's in {field('accesses')}"
        offered = [label for label, each in entries(form, filled=True).items() if _is_access(each.value)]
        basis += f", such as {offered[0]}." if offered else "."
    lead = [Remark(diagnosis.verdict, "good" if diagnosis.ok else "bad"), *_fix(diagnosis, found), Remark(basis)]
    costs = [f"  {each.access}: {each.summary()}" for each in diagnosis.conflicts]
    notes = ("The cost of each access:", *costs, *diagnosis.faults[1:], *report.notes)
    return Report([*lead, *(Remark(note, "warning") for note in diagnosis.notes)], found, diagnosis, notes)


def _is_access(thing: Any) -> bool:
    """Whether an object says which thread touches which element, as a tiled copy or a Triton layout does."""
    return hasattr(type(thing), "thread_values") or hasattr(thing, "by_step")


def _accesses(form: Inputs) -> Any:
    """The form's accesses, with the objects themselves in place of labels of the pasted text."""
    listed, parts = entries(form, filled=True), [part.strip() for part in form.accesses.split(",")]
    if not any(part in listed for part in parts):
        return form.accesses
    return [(listed[part].value or listed[part].text) if part in listed else part for part in parts if part]


def _fix(diagnosis: Diagnosis, found: Found) -> Iterator[Remark]:
    """A sentence on the fix, and its code in the notation that was pasted. A print is answered in C++."""
    if not (fix := diagnosis.fix):
        return
    words = f"Fix: {fix.change}."
    if not fix.solved:
        words = f"Nothing tried clears every conflict. With {fix.change}, the worst is "
        words += f"{max(each.ways for each in fix.conflicts)}-way."
    name = found.name if found.name.isidentifier() else ""
    code = fix.cpp
    if found.dialect == "cute_cpp" and name:
        code = code.replace("SmemLayout", name, 1)
    if found.dialect not in ("cute_cpp", "cute_print", "cutlass2"):
        try:
            code = f"{found.name} = " * bool(re.fullmatch(r"#?\w+", found.name)) + write(fix.layout, found.dialect)
        except Error as error:
            words += f" {error} Here it is in C++."
    yield Remark(words, "good" if fix.solved else "warning")
    yield Remark(code, "code")


def _spellings(found: Found) -> Iterator[str]:
    """The object in each notation that can express it, as lines of a note."""
    texts: dict[str, str] = {}
    for dialect, title in _NOTATIONS.items():
        with suppress(Error):
            texts.setdefault(write(found.value, dialect), title)
    for text, title in texts.items():
        yield f"{title}:\n  {text}"
