"""An animation of one thread's fp16 matrix product: the halves of registers that each instruction reads and writes."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.kernels.half_mma import FORMS, LAYOUTS, HalfInstruction, HalfMma
from cutlass_nb.views.colours import Palette
from cutlass_nb.views.explorer import Control, Explorer, accepted
from cutlass_nb.views.pictures.grids import rearranged, times
from cutlass_nb.views.scene import Axis, Grid, Scene

_LARGEST, _REGISTERS_IN_A_ROW, _LISTED = 16, 20, 5
_BY_RULE = "by CUTLASS's rule"
_AXES = {"A": ("m", "k"), "B": ("k", "n"), "D": ("m", "n")}
_HALVES = Axis(names=["H0", "H1"])
_LOW, _HIGH, _BOTH, _UNUSED = range(4)
_PALETTE = Palette("used by", _UNUSED, categorical=True, names=["the low half", "the high half", "both", "neither"])
_IDEAS = {
    "outer": "A register holds two neighbours of D. They share one factor, which the instruction takes twice.",
    "inner": "T accumulates the even k in its low half and the odd k in its high half. An HADD then adds the two.",
    "scalar": "One product at a time: half of each instruction is wasted.",
    "diagonal": "A register holds a diagonal of a 2×2 block of D, so no factor is shared: pairs multiply pairs.",
}


def half_mma(mma: HalfMma | None = None) -> Explorer:
    """Steps through the `HFMA2` instructions with which one thread multiplies two small fp16 matrices.

    Parameters
    ----------
    mma : cn.kernels.HalfMma, optional
        The product to start from, of up to 16×16×16. The controls change its shape, its layouts and its form,
        which says which two multiplications one instruction pairs up.

    Examples
    --------
    >>> view = cn.views.half_mma(cn.kernels.HalfMma((4, 4, 2)))
    >>> view.scene().title
    '4×4×2 in the outer form takes 16 HFMA2'
    """
    start = HalfMma() if mma is None else mma
    if not isinstance(start, HalfMma):
        raise Error(f"Pass a cn.kernels.HalfMma, such as HalfMma((4, 4, 2)), not {mma!r}.")
    if max(start.shape) > _LARGEST:
        raise Error(f"The shape is {start.shape}, and this view draws at most {_LARGEST} each way. Show a smaller one.")
    model = functools.lru_cache(maxsize=1)(HalfMma)

    def build(m: int, n: int, k: int, form: str, step: int, A: str, B: str, C: str) -> Scene:
        return _scene(model((m, n, k), A, B, C, form=None if form == _BY_RULE else form, fused=start.fused), step)

    layouts = (start.layout_a, start.layout_b, start.layout_c)
    controls = {name: Control(LAYOUTS, layout) for name, layout in zip("ABC", layouts, strict=True)}
    controls |= {name: Control(range(1, _LARGEST + 1), size) for name, size in zip("mnk", start.shape, strict=True)}

    def possible(values: Mapping[str, Any]) -> list[str]:
        shape, layouts = [values[name] for name in "mnk"], [values[name] for name in "ABC"]
        return [_BY_RULE, *accepted(FORMS, lambda form: HalfMma(shape, *layouts, form=form))]

    form = _BY_RULE if replace(start, form=None) == start else start.form
    controls["form"] = Control([_BY_RULE, *FORMS], form, narrow=possible)
    return Explorer(build, controls, playable=True)


def _scene(mma: HalfMma, step: int) -> Scene:
    """Draws instruction `step`: A, B and D as matrices and as registers, above a listing of nearby instructions."""
    steps = len(mma.instructions)
    step = min(step, steps - 1)
    now = mma.instructions[step]
    matrices, files = zip(*(_fragment(mma, name, now) for name in _AXES), strict=True)
    if any(each.target.fragment == "T" for each in mma.instructions):
        files += (replace(_halves(now, "T", 2), tooltip="{y} of the scratch register"),)
    together = sum(grid.shape[1] for grid in files) <= _REGISTERS_IN_A_ROW

    first = max(0, min(step - _LISTED // 2, steps - _LISTED))
    listed = enumerate(mma.instructions[first : first + _LISTED], first)
    listing = "\n".join(f" {'>' if at == step else ' '} {at:<4} {each}" for at, each in listed)
    notes = [listing, f"Step {step}: {_meaning(mma, now)}. Outlined: what it writes.", _IDEAS[mma.form]]
    if mma.permutes:
        notes.append("pack( ) is a pair that no register holds in that order. One PRMT builds it, for all its uses.")

    counts = Counter(each.opcode for each in mma.instructions) + Counter(PRMT=mma.permutes)
    cost = ", ".join(f"{number} {opcode}" for opcode, number in counts.items())
    title = f"{times(mma.shape)} in the {mma.form} form takes {cost}"
    return Scene(title, [matrices, *([files] if together else ([grid] for grid in files))], _PALETTE, notes, steps)


def _halves(instruction: HalfInstruction, name: str, size: int) -> Grid:
    """A grid of one column, with a cell for each of the `size` fp16 values in the registers of operand `name`.

    The colour says whether the low or the high half of the packed `instruction` uses the value, or both or neither. The
    values that it writes are outlined.
    """
    uses = np.full((size, 1), _UNUSED)
    for fragment, places in (*instruction.sources, instruction.target):
        if fragment == name:
            uses[list(places), 0] = _BOTH if len(set(places)) < len(places) else [_LOW, _HIGH][: len(places)]
    written = (uses != _UNUSED) & (instruction.target.fragment == name)
    return Grid(name, _HALVES, Axis(names=[""]), uses, faded=uses == _UNUSED, marked=written)


def _fragment(mma: HalfMma, name: str, now: HalfInstruction) -> tuple[Grid, Grid]:
    """Two grids of operand `name`, as a matrix and as a row of registers, coloured by how instruction `now` uses it."""
    held, (down, across) = mma.fragments[name], _AXES[name]
    shape, (register, half) = held.max(axis=0) + 1, divmod(np.arange(len(held)), 2)
    element = np.ravel_multi_index(held.T, shape) + "ABD".index(name) * _LARGEST**2
    fields = {"register": register, "half": half, "row": held[:, 0], "column": held[:, 1], "element": element}
    tooltip = f"{name}[{{row}}, {{column}}] is in half {{half}} of register {name}{{register}}"
    by_half = {key: values[:, None] for key, values in fields.items()}
    halves = replace(_halves(now, name, len(held)), fields=by_half, tooltip=tooltip, link="element")

    title = f"{name}: {getattr(mma, f'layout_{name.lower()}', mma.layout_c)}"
    by_element, label = np.argsort(element).reshape(shape), f"{name}{{register}}\nH{{half}}"
    matrix = rearranged(halves, by_element, title, Axis(down), Axis(across), label=label)
    pairs = np.append(np.arange(len(held)), np.full(len(held) % 2, -1)).reshape(-1, 2).T
    title, x = f"{name}'s registers: {down},{across}", Axis("register", rule=1)
    return matrix, rearranged(halves, pairs, title, _HALVES, x, label="{row},{column}")


def _meaning(mma: HalfMma, instruction: HalfInstruction) -> str:
    """What an instruction computes in terms of matrix elements, such as "D[0,0] += A[0,0] × B[0,0] and ..."."""

    def element(name: str, place: int) -> str:
        return f"T.H{place}" if name == "T" else "{}[{},{}]".format(name, *mma.fragments[name][place])

    opcode, target, sources = instruction
    forms = {"HMUL": ["{} = {} × {}"], "HADD": ["{} = {} + {}"], "MOV": ["{} = {}", "{} = 0"]}
    return " and ".join(
        text.format(*(element(name, places[-half]) for name, places in (target, *sources)))
        for half, text in enumerate(forms.get(opcode, ["{} += {} × {}"] * len(target.places)))
    )
