"""The `cutlass-nb` command."""

import argparse
import sys
import warnings
from pathlib import Path

from cutlass_nb.errors import Error
from cutlass_nb.layout import parse
from cutlass_nb.layout.tokens import MAX_TEXT
from cutlass_nb.views.colours import THEMES
from cutlass_nb.views.display import save
from cutlass_nb.views.face import COLOURS
from cutlass_nb.views.inspector import read_integers


def main(argv: list[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        options.command(options)
    except Error as error:
        print(f"cutlass-nb: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cutlass-nb", description="Inspect how CUTLASS-style kernels move data.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    show = commands.add_parser("show", help="draw a layout", description="Draws a layout beside its memory.")
    show.set_defaults(command=_show)
    show.add_argument("text", metavar="TEXT", help="the layout, as C++, CuTe, MLIR or Triton spell it; - reads stdin")
    show.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=".png, .svg, .pdf or .html")
    show.add_argument("--extent", help="for a layout that has none, such as 16x64")
    show.add_argument("--stride", help="for a CUTLASS 2.x layout, in elements")
    show.add_argument("--dtype", help="the elements' type or bits, which place the banks (default: 32 bits)")
    show.add_argument("--colour", "--color", choices=COLOURS, default="offset")
    show.add_argument("--theme", choices=list(THEMES))
    show.add_argument("--title")
    return parser


def _show(options: argparse.Namespace) -> None:
    text = _standard_input() if options.text == "-" else options.text
    extent, stride = (read_integers(given or "") for given in (options.extent, options.stride))
    with warnings.catch_warnings(action="ignore"):  # they are printed below, without Python's trimmings
        layout = parse(text, extent, stride, options.dtype)
    save(layout, options.output, theme=options.theme, dtype=options.dtype, colour=options.colour, title=options.title)
    for warning in layout.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(f"Wrote {options.output}")


def _standard_input() -> str:
    data = sys.stdin.buffer.read(4 * MAX_TEXT + 4)
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", errors="replace")
