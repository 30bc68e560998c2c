"""A block's stages filling and draining, from the events that the emulator recorded."""

import itertools
from collections.abc import Sequence

import numpy as np

from cutlass_nb.emulator import Event, Profile
from cutlass_nb.emulator.profile.pipeline import MOST_EVENTS
from cutlass_nb.errors import Error
from cutlass_nb.kernels import WgmmaGemm
from cutlass_nb.kernels.frontend import plan
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.views.colours import Palette
from cutlass_nb.views.explorer import Explorer
from cutlass_nb.views.scene import Axis, Grid, Scene, count

_PAGE = 56  # events drawn at once
_NOTHING, _FILLING, _READING, _LEAVING, _FULL, _DONE = range(-1, 5)
_NAMES = ["filling", "reading", "copying out", "phase over: full, or free", "wgmma seen to end"]
_PALETTE = Palette("", len(_NAMES) - 1, categorical=True, names=_NAMES)
_COLOURS = {
    "copy in": _FILLING,
    "store": _FILLING,
    "phase": _FULL,
    "wgmma": _READING,
    "wgmma done": _DONE,
    "load": _READING,
    "copy out": _LEAVING,
}


def pipeline(profile: Profile | None = None) -> Explorer:
    """The stages, mbarriers and warpgroups of the traced block, event by event. With no profile, those of wgmma.cu.

    A stage is whatever shared memory one mbarrier announces.
    """
    if profile is None:
        a = np.ones((64, 6 * 64), np.float16)
        kernel = WgmmaGemm(threadblock=(64, 64, 64), stages=3, cluster=(1, 1))
        profile = plan(a, a.T, kernel=kernel, backend="emulator").profile()
    if not isinstance(profile, Profile):
        raise Error(f"pipeline draws what a kernel's or a plan's .profile() returns, not a {type(profile).__name__}.")
    if not (events := profile.events):
        raise Error("The traced block ended no mbarrier's phase and used no TMA, so it has no pipeline to draw.")

    def barriers(*kinds: str) -> list[int]:
        return sorted({each.barrier for each in events if each.kind in kinds and each.barrier is not None})

    stages = barriers("copy in", "wgmma", "load", "copy out")
    histories = [_history(events, barrier) for barrier in stages]
    panels = {
        "Stages, with the number of each filling": {f"stage {i}": each for i, each in enumerate(histories)},
        "mbarriers, by address, with the number of each phase that ends": {
            f"{barrier}" + (f" (stage {stages.index(barrier)})" if barrier in stages else ""): _phases(events, barrier)
            for barrier in barriers("phase")
        },
        "Who does it": _actors(events),
    }
    longest = max(len(name) for rows in panels.values() for name in rows)
    lines = np.array([[each.line for each in events]])

    fillings = sum(int(numbers.max()) + 1 for _, numbers in histories)
    most = np.max(np.sum([colours != _NOTHING for colours, _ in histories], axis=0), initial=0)
    title = f"{count(fillings, 'filling')} of {count(len(stages), 'stage')}, with up to {most} in use at once"
    title = title if stages else count(len(events), "event")
    notes = [
        "A column is an event, not a length of time. On a GPU, copies and products overlap, in any order that the "
        "mbarriers allow. A stage is drawn as in use until its last read."
    ]
    if set(barriers("phase")) - set(stages):
        notes.append("An mbarrier with no stage announces no data. Usually it says that a stage is free again.")
    notes += [f"Only the first {MOST_EVENTS:,} events were kept."] * (len(events) == MOST_EVENTS)
    pages = ceil_div(len(events), _PAGE)

    def build(step: int) -> Scene:
        start = min(step, pages - 1) * _PAGE
        page, grids = slice(start, start + _PAGE), []
        for heading, rows in panels.items():
            if rows:
                colour, number = np.array(list(rows.values()))[..., page].swapaxes(0, 1)
                fields = {"number": number, "line": lines[:, page], "event": np.arange(colour.shape[1])[None]}
                y, x = Axis(names=[name.rjust(longest) for name in rows]), Axis("event", start=start)
                label, tooltip = "{number}" * bool(number.max() >= 0), "event {x}, at line {line}"
                empty = colour == _NOTHING
                grids.append([Grid(heading, y, x, colour, fields, label, tooltip, "event", empty, cell_aspect=0.8)])
        return Scene(f"{title}, in the emulator's order", grids, _PALETTE, notes, steps=pages)

    return Explorer(build, playable=True)


def _history(events: Sequence[Event], barrier: int) -> np.ndarray:
    """At each event, a stage's colour and the number of its latest filling."""
    colours, numbers = history = np.full((2, len(events)), _NOTHING)
    own = [(index, _COLOURS[each.kind]) for index, each in enumerate(events) if each.barrier == barrier]
    number, before = -1, _NOTHING
    for (index, colour), (end, after) in itertools.pairwise([*own, (len(events), _NOTHING)]):
        number += before != _FILLING and colour == _FILLING
        colours[index] = colour
        if colour in (_FILLING, _FULL):
            colours[index:end] = colour
        elif after in (_READING, _DONE, _LEAVING):
            colours[index + 1 : end] = _READING
        numbers[index:], before = number, colour
    return history


def _phases(events: Sequence[Event], barrier: int) -> np.ndarray:
    ends = [
        (_FULL, each.phase) if (each.kind, each.barrier) == ("phase", barrier) else (_NOTHING, -1) for each in events
    ]
    return np.array(ends).T


def _actors(events: Sequence[Event]) -> dict[str, np.ndarray]:
    """By warp in a block of one warpgroup, and else by warpgroup."""
    size = 4 if any(warp >= 4 for each in events for warp in each.warps) else 1
    rows: dict[int, np.ndarray] = {}
    for index, each in enumerate(events):
        for actor in {warp // size for warp in each.warps} or {-1}:
            if actor not in rows:
                rows[actor] = np.full((2, len(events)), _NOTHING)
            rows[actor][0, index] = _COLOURS[each.kind]
    noun = "warpgroup" if size > 1 else "warp"
    return {f"{noun} {actor}" if actor >= 0 else "another block": rows[actor] for actor in sorted(rows)}
