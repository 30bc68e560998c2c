"""From column-major, through the interleaved layouts, to row-major."""

from collections.abc import Sequence

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout import ColumnMajorInterleaved
from cutlass_nb.layout.base import integers
from cutlass_nb.views.colours import Palette
from cutlass_nb.views.explorer import Control, Explorer
from cutlass_nb.views.memory import memory_grid
from cutlass_nb.views.scene import Axis, Grid, Scene, count

_SECTOR, _CACHE_LINE, _LARGEST = 32, 128, 1024


def interleaving(extent: Sequence[int] = (32, 128), tile: Sequence[int] = (16, 32)) -> Explorer:
    """An int8 matrix and its memory, as the interleave changes, with the sectors that a warp needs for one `tile`."""
    rows, columns = integers("extent (rows, columns)", extent, 2, least=1)
    tile_rows, tile_columns = integers("tile (rows, columns)", tile, 2, least=1)
    if max(rows, columns) > _LARGEST:
        raise Error(f"The extent is {(rows, columns)}; this view draws at most {_LARGEST} each way. Show a corner.")
    row, column = np.indices((rows, columns), sparse=True)
    in_tile = (row < tile_rows) & (column < tile_columns)

    def build(interleave: int, colour: str) -> Scene:
        layout = ColumnMajorInterleaved(interleave, extent=(rows, columns))
        fields = {"row": row, "column": column, "offset": layout.offsets()}
        formula = (
            f"({{column}} / {interleave}) × {layout.stride[0]} + {{row}} × {interleave} + {{column}} % {interleave}"
        )
        matrix = Grid(
            f"The matrix. A warp reads the outlined {min(rows, tile_rows)}×{min(columns, tile_columns)} tile.",
            Axis("row"),
            Axis("column", rule=interleave if interleave > 1 else 0),
            np.broadcast_to(fields[colour], (rows, columns)),
            fields,
            label="{offset}",
            tooltip=f"row {{row}}, column {{column}}\noffset = {formula} = {{offset}}",
            link="offset",
            marked=in_tile,
        )
        caption = "Its memory: a 128-byte cache line to a row, ruled into 32-byte sectors."
        memory = memory_grid(matrix, caption, _CACHE_LINE, layout.capacity, rule=_SECTOR)

        touched = fields["offset"][in_tile]
        sectors, lines = (np.unique(touched // size).size for size in (_SECTOR, _CACHE_LINE))
        alias = " (column-major)" if interleave == 1 else " (row-major)" if interleave == columns else ""
        spread = f"{count(sectors, 'sector')} of {count(lines, 'cache line')}"
        title = f"{layout}{alias}: the tile's {touched.size} bytes lie in {spread}"
        return Scene(title, [[matrix], [memory]], Palette(colour, int(fields[colour].max())))

    options = [*(2**log for log in range((columns - 1).bit_length())), columns]
    return Explorer(
        build, {"interleave": Control(options, min(32, columns)), "colour": Control(["row", "column", "offset"], "row")}
    )
