"""Bar charts of benchmark results."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from cutlass_nb.bench.results import Comparison, Recording, rounded

_OURS, _PEER = "#2b86c5", "#999999"
_INK = "#777d85"  # legible on a light page and on a dark one
_HEADLINES = ("sgemm", "hfma2", "igemm", "mma", "int8", "wgmma", "fp8", "gelu", "layers_bf16", "layers_int8")


class _Chart(Figure):
    """A figure that shows itself in a notebook, and that pyplot does not keep alive."""

    def __init__(self, title: str, bars: int) -> None:
        super().__init__(
            figsize=(8, 1.1 + 0.3 * bars), layout=ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.08), facecolor="none"
        )
        self.suptitle(title, color=_INK)

    def __repr__(self) -> str:
        return f"<Figure: {self.get_suptitle()}>"

    def _repr_png_(self) -> bytes:
        pixels = io.BytesIO()
        self.savefig(pixels, format="png", dpi=100)
        return pixels.getvalue()


def missing(name: str) -> Figure:
    chart = _Chart(f"There is no recording of {name} yet", 0)
    chart.text(
        0.5, 0.35, f"With a GPU, cn.bench.measure({name!r}) times your own.", horizontalalignment="center", color=_INK
    )
    return chart


def suite(name: str, recording: Recording, verb: str) -> Figure:
    """Returns the chart of one suite, with `verb` ("recorded" or "measured") in its title.

    It has a panel for each problem and a bar for each implementation. A suite of neural-network layers gets one bar for
    each layer instead: our speed divided by the other library's.
    """
    title = f"{name}, {verb} on {recording.card}, {recording.date}"
    if recording.is_of_layers:
        bars = [(f"{table.problem.name} ({table.problem.shape})", table.ratio) for table in recording.tables]
        peer = recording.tables[0].rows[0].name
        return _ratios(title, [*bars, ("geometric mean", recording.mean_ratio)], f"Our speed ÷ {peer}'s")
    heights = [len(table.rows) + 1 for table in recording.tables]
    chart = _Chart(title, sum(heights) + len(heights))
    panels = chart.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for axes, table in zip(panels, recording.tables, strict=True):
        _draw(axes, table)
    unit = "TOP/s" if recording.tables[0].clock == "device" else "µs of host time"
    panels[-1].set_xlabel(f"{unit}: median and range. Ours are blue, peers grey.")
    return chart


def headlines(recordings: dict[str, Recording]) -> Figure:
    """Returns the overview chart: for the main suites, our best kernel's speed divided by the best other library's."""
    shown = {name: recordings[name] for name in _HEADLINES if name in recordings}
    bars = []
    for name, recording in shown.items():
        if recording.is_of_layers:
            bars.append((f"{name}, mean of {len(recording.tables)} shapes", recording.mean_ratio))
        else:
            bars += [(_pairing(table), table.ratio) for table in recording.tables]
    cards = ", ".join(dict.fromkeys(recording.card for recording in shown.values()))
    return _ratios(f"Our kernels against their peers, recorded on {cards}", bars, "Our speed ÷ the fastest peer's")


def _pairing(table: Comparison) -> str:
    return " ÷ ".join(row.name if row else "none" for row in map(table.best, (True, False))) + f" ({table.problem})"


def _ratios(title: str, bars: list[tuple[str, float | None]], meaning: str) -> Figure:
    chart = _Chart(title, len(bars))
    axes = chart.subplots()
    for place, (_, ratio) in enumerate(bars):
        if ratio:
            axes.bar_label(axes.barh(place, ratio, color=_OURS), fmt="%.2f×", padding=14 if ratio < 1 else 4)
        else:
            axes.text(0, place, " failed", verticalalignment="center")
    axes.axvline(1, color=_PEER, linewidth=1)
    axes.set_xlabel(meaning)
    _name_bars(axes, [name for name, _ in bars])
    return chart


def _draw(axes: Axes, table: Comparison) -> None:
    value = table.problem.rate if table.clock == "device" else float
    for place, row in enumerate(table.rows):
        if row.median and row.slowest and row.fastest:
            low, median, high = sorted(map(value, (row.median, row.slowest, row.fastest)))
            bar = axes.barh(
                place, median, xerr=[[median - low], [high - median]], ecolor=_INK, color=_OURS if row.ours else _PEER
            )
            axes.bar_label(bar, [rounded(median)], padding=4)
        else:
            axes.text(0, place, f" failed: {(row.error or '')[:60]}", va="center", parse_math=False, clip_on=True)
    axes.set_title(str(table.problem), loc="left", fontsize="medium")
    _name_bars(axes, [f"{row.name} ({row.note})" if row.note else row.name for row in table.rows])


def _name_bars(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)
    axes.margins(x=0.15)
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(_INK)
    axes.set_facecolor("none")
    axes.tick_params(colors=_INK)
    for text in axes.findobj(Text):
        text.set_color(_INK)
