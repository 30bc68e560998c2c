"""A bar for each contender, in a panel for each problem."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cutlass_nb import kernels
from cutlass_nb.bench.results import Results, Table
from cutlass_nb.errors import Error

_OURS, _PEER = "#0072B2", "#999999"


def plot(results: Results) -> Figure:
    tables = [table for table in results.tables if table.clock == "device"]
    if not tables:
        raise Error("These results hold no kernel times to plot. Run the benchmark without --suites.")
    heights = [len(table.rows) + 1 for table in tables]
    figure = Figure(figsize=(7.5, 0.8 + 0.36 * sum(heights)), layout="constrained", facecolor="white")
    panels = figure.subplots(len(tables), squeeze=False, height_ratios=heights)[:, 0]
    for axes, table in zip(panels, tables, strict=True):
        _draw(axes, table)
    panels[-1].set_xlabel("TOP/s: the median, with whiskers from the slowest burst to the fastest")
    figure.suptitle(f"Our kernels (blue) and their peers (grey) on an {results.card}")
    return figure


def _draw(axes: Axes, table: Table) -> None:
    for place, row in enumerate(table.rows):
        if row.median and row.slowest and row.fastest:
            median, low, high = map(table.problem.rate, (row.median, row.slowest, row.fastest))
            colour = _OURS if row.name in kernels.names() else _PEER
            bar = axes.barh(place, median, xerr=[[median - low], [high - median]], color=colour)
            axes.bar_label(bar, fmt="%.0f", padding=4)
        else:
            axes.text(0, place, " failed", verticalalignment="center")
    axes.set_yticks(range(len(table.rows)), [row.name for row in table.rows])
    axes.set_ylim(len(table.rows) - 0.4, -0.6)
    axes.set_title(str(table.problem), loc="left", fontsize="medium")
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
