"""The whole analysis of a shared-memory tile in one call: the cost of its accesses, a verdict, and a fix."""

from dataclasses import dataclass, replace
from typing import Any

from cutlass_nb.analysis.accesses import Access, Column, Ldmatrix, Row, Threads
from cutlass_nb.analysis.arguments import read_arguments, require_extent
from cutlass_nb.analysis.cost import Conflicts
from cutlass_nb.analysis.padding import RowPitch
from cutlass_nb.analysis.requests import BrokenVector, WarpRequests
from cutlass_nb.analysis.solver import MAX_BYTES, Solution, require_shared, search
from cutlass_nb.analysis.tile import Tile, beneath_swizzles
from cutlass_nb.errors import Error
from cutlass_nb.layout.algebra import coalesce
from cutlass_nb.layout.cute import Cute
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle
from cutlass_nb.tiling.thread_maps import PitchLinearStripminedThreadMap

_VECTOR_BYTES = 16


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `cn.analysis.diagnose` found. Printing it gives the whole report.

    Attributes
    ----------
    tile
        What was analysed: `tile.whole` is the given layout, `tile.layout` the matrix of stage `tile.stage`, and
        `tile.description` says which modes were taken as rows and columns.
    conflicts : tuple of Conflicts
        The cost of each access that can be made.
    faults : tuple of str
        For each access that cannot be made, because the layout splits or misaligns its vectors, a sentence on why.
    fix : Solution or None
        The best replacement for the layout. None if the layout needs none, or if nothing tried is better.
    notes : tuple of str
        Assumptions and warnings.

    Examples
    --------
    >>> found = cn.analysis.diagnose("(3,128,64):(8192,64,1)", dtype="half")
    >>> found.verdict
    '8-way bank conflict in ldmatrix.x4: 1,024 wavefronts where 128 would do.'
    >>> found.tile.description
    'rows are mode 1 (128), columns mode 2 (64); mode 0 counts 3 stages'
    >>> found.fix.change
    'Swizzle<3,3,3> on 16-bit elements (Swizzle<3,4,3> on bytes)'
    """

    tile: Tile
    conflicts: tuple[Conflicts, ...]
    faults: tuple[str, ...]
    fix: Solution | None = None
    notes: tuple[str, ...] = ()
    _ok_on_bytes: bool = False  # whether all is well if a swizzle that was written on elements really acts on bytes

    @property
    def ok(self) -> bool:
        """Whether the layout keeps every access's vectors contiguous and aligned, and has no bank conflict."""
        return not self.faults and all(each.ways == 1 for each in self.conflicts)

    @property
    def worst(self) -> Conflicts | None:
        """The cost of the access with the worst conflict, or None if the layout breaks the vectors of every access."""
        return max(self.conflicts, key=lambda each: each.ways, default=None)

    @property
    def fixed(self) -> Conflicts | None:
        """The cost, on the replacement layout `fix`, of the access that had the worst conflict; None with no fix.

        If the original layout split or misaligned any access's vectors, it is the cost of the last access given
        instead.
        """
        access = self.worst.access if self.worst and not self.faults else None
        return max(reversed(self.fix.conflicts), key=lambda each: each.access is access) if self.fix else None

    @property
    def verdict(self) -> str:
        """The finding in one sentence."""
        if self.faults or not (worst := self.worst):
            return self.faults[0]
        if self.ok:
            return f"No bank conflicts in {' or '.join(str(each.access) for each in self.conflicts)}."
        cost = f"{worst.wavefronts:,} wavefronts where {worst.ideal:,} would do"
        doubt = " There is none if the swizzle acts on bytes, as it does for TMA and wgmma." * self._ok_on_bytes
        return f"{worst.ways}-way bank conflict in {worst.access}: {cost}.{doubt}"

    def __repr__(self) -> str:
        rows, columns = self.tile.layout.extent
        modes = f": {self.tile.description}" if self.tile.description else ""
        stage = f" This is stage {self.tile.stage}." * (self.tile.stages > 1)
        lines = [self.verdict, f"The tile is {rows}×{columns}, of {self.tile.bits}-bit elements{modes}.{stage}"]
        lines += [f"  {text}" for text in (*(f"{c.access}: {c.summary()}" for c in self.conflicts), *self.faults[1:])]
        return "\n".join([*lines, *self.notes, *([repr(self.fix)] if self.fix else [])])


def diagnose(
    layout: Any, accesses: Any = None, dtype: Any = None, *, modes: Any = None, stage: int | None = None
) -> Diagnosis:
    """Check a shared-memory layout for bank conflicts, and find a fix if it has any. The inspector shows this.

    Parameters
    ----------
    layout : Layout, str or (int, int)
        A layout, its text, or the extent of a row-major tile. It may have stages.
    accesses : access, list of accesses, or str, optional
        What the kernel does to the tile; a string may list several, separated by commas. By default, what a GEMM does
        to an operand: 16-byte stores and `ldmatrix`, or for wide elements, a pass along rows and one down columns.
    dtype : dtype, str or int, optional
        The element type, or its width in bits, unless the layout or a tiled copy records it.
    modes : (int, int) or str, optional
        The modes that are the tile's rows and columns, as for `conflicts`.
    stage : int, optional
        The stage to report on. By default, the worst.

    Examples
    --------
    >>> cn.analysis.diagnose("Sw<3,3,3> o (128,64):(64,1)", dtype="half").verdict
    'No bank conflicts in row.store.16B or ldmatrix.x4.'
    """
    tile, named = read_arguments(layout, accesses, dtype, modes, stage or 0, optional=True)
    require_extent(tile.whole)
    require_shared(tile)
    requests = [WarpRequests(access, tile) for access in named or _usual_accesses(tile)]
    found = _worst_stage(tile, requests, tile.distinct_stages(tile.by_stage) if stage is None else [tile.stage])
    notes = [*tile.whole._hazards(), *tile.whole._other_reading(tile.bits)]
    if (own := tile.whole.element_bits) not in (None, tile.bits):
        notes.append(f"The layout says that its elements have {own} bits, but dtype says {tile.bits}, which was used.")
    if found.ok:
        return replace(found, notes=tuple(notes))
    if isinstance(tile.whole, ComposedLayout) and tile.whole._other_reading(tile.bits):
        on_bytes = replace(tile, whole=replace(tile.whole, element_bits=tile.bits, on_bytes=True))
        found = replace(found, _ok_on_bytes=_worst_stage(on_bytes, requests, [found.tile.stage]).ok)

    # A pitch that is a multiple of the row's length more likely belongs to a window of a wider tile than to padding.
    pitch = RowPitch.of(replace(tile, whole=getattr(tile.whole, "inner", tile.whole)))
    is_padded = pitch and pitch.pitch % (pitch.pitch - pitch.padding)
    try:
        fix = search(found.tile, requests, ("unpad", "swizzle", "pad") if is_padded else ("swizzle", "pad", "unpad"))
    except Error:
        return replace(found, notes=(*notes, "No swizzle or padding keeps these vectors whole. Use narrower accesses."))
    if fix.layout is tile.whole:
        return replace(found, notes=(*notes, "No swizzle or padding that was tried does better than this layout."))
    if _suits_tma(tile.whole) and not _suits_tma(fix.layout):
        notes.append("Hopper's TMA and wgmma cannot use this fix. It suits a tile that only threads access.")
    return replace(found, fix=fix, notes=tuple(notes))


def assert_conflict_free(layout: Any, accesses: Any, dtype: Any = None, *, modes: Any = None) -> None:
    """Raise an `AssertionError` that shows the collisions and a fix, if an access has a bank conflict in any stage.

    Parameters
    ----------
    layout, accesses, dtype, modes
        As for `cn.analysis.solve`.

    Examples
    --------
    >>> cn.analysis.assert_conflict_free("Sw<3,3,3> o (8,64):(64,1)", ["row.store.16B", "ldmatrix.x1"], "half")
    """
    __tracebackhide__ = True
    tile, accesses = read_arguments(layout, accesses, dtype, modes)
    requests = [WarpRequests(access, tile) for access in accesses]
    found = _worst_stage(tile, requests, tile.distinct_stages(tile.by_stage))
    if found.faults:
        raise BrokenVector(found.faults[0])
    if report := [repr(cost) for cost in found.conflicts if cost.ways > 1]:
        if tile.whole.size * tile.bits // 8 <= MAX_BYTES:
            report.append(repr(search(tile, requests, ("swizzle", "pad", "unpad"))))
        raise AssertionError("\n".join(report))


def _worst_stage(tile: Tile, requests: list[WarpRequests], stages: list[int]) -> Diagnosis:
    """Counts the conflicts of the `requests` in each of the `stages`, and returns the diagnosis of the worst stage.

    The worst has the most accesses with broken vectors, and then the most wavefronts. No fix is searched for.
    """
    found = []
    for stage in stages:
        staged, costs, faults = replace(tile, stage=stage), [], []
        for each in requests:
            try:
                costs.append(Conflicts(each.on(staged), staged.layout, staged.offsets))
            except BrokenVector as error:
                faults.append(str(error))
        found.append(Diagnosis(staged, tuple(costs), tuple(faults)))
    return max(found, key=lambda each: (len(each.faults), sum(cost.wavefronts for cost in each.conflicts)))


def _usual_accesses(tile: Tile) -> list[Access]:
    """The accesses to assume if the caller gives none.

    A tile that looks like a tensor-core operand gets two: 16-byte stores, in strips as wide as the layout's repeated
    block, as tiled copies and TMA make them; and `ldmatrix`, or 16-byte loads for a swizzle of 32-byte units. It looks
    like one if its elements have at most 16 bits or its swizzle moves units of 16 or 32 bytes, and it has a multiple of
    8 rows of whole units. Any other tile is read along rows and down columns, an element to a lane.
    """
    vector, layout = tile.elements_in(_VECTOR_BYTES), tile.layout
    length, rows = layout.extent[tile.contiguous], layout.extent[1 - tile.contiguous]
    swizzle = tile.whole.on_elements().outer if isinstance(tile.whole, ComposedLayout) else None
    unit = vector if tile.bits <= 16 else 2**swizzle.base if isinstance(swizzle, Swizzle) else 0
    if unit not in (vector, 2 * vector) or length % unit or rows % 8:
        return [Row(), Column()]

    def in_strips(width: int, op: str) -> Threads:
        threads = PitchLinearStripminedThreadMap((width, 8), 8 * width // vector, vector).thread_values
        return Threads(replace(threads.transposed() if tile.contiguous else threads, name=f"{width}-wide strips"), op)

    atom = length
    if isinstance(layout, Cute):
        atom = coalesce(beneath_swizzles(layout.to_cute()).modes[tile.contiguous]).extent[0]
    store: Access = (Row if tile.contiguous == tile.row_axis else Column)(_VECTOR_BYTES, "store")
    if atom < min(length, 8 * vector) and atom % vector == 0:
        store = in_strips(atom, "store")
    return [store, Ldmatrix() if unit == vector else in_strips(unit, "load")]


def _suits_tma(layout: Any) -> bool:
    """Whether a layout has one of the byte swizzles that Hopper's TMA and `wgmma` support: `Swizzle<0..3, 4, 3>`."""
    return getattr(layout, "on_bytes", False) and layout.outer in [Swizzle(bits, 4, 3) for bits in range(4)]
