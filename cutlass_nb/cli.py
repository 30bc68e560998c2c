"""The `cutlass-nb` command."""

import argparse
import os
import sys
from pathlib import Path

from cutlass_nb import doctor, run_command
from cutlass_nb.compiler.toolkit import package_version
from cutlass_nb.course import pages
from cutlass_nb.errors import Error
from cutlass_nb.notation.tokens import MAX_TEXT
from cutlass_nb.views.colours import THEMES
from cutlass_nb.views.pictures.inspector.command import picture_of, report_of
from cutlass_nb.views.pictures.inspector.view import PICTURES
from cutlass_nb.views.pictures.slices import COLOURS
from cutlass_nb.views.renderers.display import save

_DEFAULT_FOLDER = "cutlass-nb-course"
_JUPYTER_FLAGS = ("--no-browser", "--allow-root", "--debug")  # these take no value, so a word after one is the folder


def main(argv: list[str] | None = None) -> int:
    """Runs the command with these arguments, or else the process's own, and returns its exit status."""
    own, passed_on = _split(sys.argv[1:] if argv is None else argv)
    options = _parser().parse_args(own, argparse.Namespace(passed_on=passed_on))
    try:
        return options.command(options)
    except Error as error:
        print(f"cutlass-nb: {error}", file=sys.stderr)
        return 1


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Separates our own arguments from those to pass on to JupyterLab, the benchmark or a program's run.

    argparse cannot do this: it would take the 9000 of an unknown `--port 9000` for the course's folder.
    """
    if words[:1] in (["bench"], ["run"]):
        return words[:1], words[1:]
    if words[:1] != ["lab"]:
        return words, []
    own, is_value = words[:1], False
    passed_on: list[str] = []
    for word in words[1:]:
        is_option = word.startswith("-")
        (own if word in ("-h", "--help", "--copy-only") or not (is_option or is_value) else passed_on).append(word)
        is_value = is_option and "=" not in word and word not in (*_JUPYTER_FLAGS, "--copy-only")
    return own, passed_on


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cutlass-nb", description="Inspect how CUTLASS-style kernels move data.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {package_version()}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    lab = commands.add_parser(
        "lab",
        help="copy the course to a folder, and open it in JupyterLab",
        description="Copies the course to a folder, never over your edits, and opens it in JupyterLab.",
        epilog="Other options, such as --no-browser or --port 9000, go to JupyterLab.",
    )
    lab.set_defaults(command=_lab)
    lab.add_argument("folder", nargs="?", metavar="DIR", help=f"default: {_DEFAULT_FOLDER}, or . inside a copy")
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")

    commands.add_parser("doctor", help="say what was found, and what to install").set_defaults(command=_doctor)
    commands.add_parser("run", help="run a whole CUDA program on the emulator").set_defaults(command=_run)
    commands.add_parser("bench", help="time the kernels beside their peers, on a GPU").set_defaults(command=_bench)

    show = commands.add_parser(
        "show",
        help="check a layout for bank conflicts, and draw it",
        description="Prints a layout's bank conflicts and a fix for them, and with -o draws it.",
    )
    show.set_defaults(command=_show)
    show.add_argument("text", metavar="TEXT", help="a layout in C++, CuTe or Triton; - reads UTF-8 from stdin")
    show.add_argument("-o", "--output", type=Path, metavar="FILE", help=".png, .svg, .pdf or .html")
    show.add_argument("--pick", metavar="NAME", help="which layout, if the text has several")
    show.add_argument("--values", help="for the text's ?s and constants, such as shape0=128,kBlockK=64")
    show.add_argument("--extent", help="for a layout that has none, such as 16x64")
    show.add_argument("--stride", help="for a CUTLASS 2.x layout, in elements")
    show.add_argument("--dtype", help="the elements' type or bits, if the text gives none")
    show.add_argument("--access", action="append", default=[], help="such as ldmatrix.x4 or a tiled copy; may repeat")
    show.add_argument("--modes", help="the modes that are the tile's rows and columns, such as 1,2")
    show.add_argument("--stage", type=int, help="counted from 0 (default: the worst)")
    show.add_argument("--picture", choices=PICTURES, help="default: layout, or with --access conflicts")
    show.add_argument("--colour", "--color", choices=[*COLOURS, "value", "warp", "register"], help="default: offset")
    show.add_argument("--thread", type=int, help="the one to outline, in a tiled copy or MMA or a Triton layout")
    show.add_argument("--theme", choices=list(THEMES))
    show.add_argument("--title")
    return parser


def _lab(options: argparse.Namespace) -> int:
    if not options.copy_only:
        doctor.jupyterlab()
    default = "." if Path(pages.RECORD).exists() or Path.cwd() == pages.ROOT else _DEFAULT_FOLDER
    folder = Path(os.path.expanduser(options.folder or default)).resolve()
    copied = pages.copy_to(folder)
    print(f"The course is in {folder}: {len(copied.added)} files added, {len(copied.refreshed)} brought up to date.")
    if copied.kept:
        print("These differ from this release's, and were kept. To get the original of one, rename yours:")
        print(*(f"  {name}" for name in copied.kept), sep="\n")
    if not options.copy_only:
        sys.stdout.flush()
        os.chdir(folder)
        start = f"--LabApp.default_url=/lab/tree/{pages.FIRST_PAGE}"
        # -P, because the copy has a folder called cutlass_nb, and the reader's files may be called anything.
        os.execv(sys.executable, [sys.executable, "-P", "-m", "jupyterlab", start, *options.passed_on])
    return 0


def _doctor(options: argparse.Namespace) -> int:
    text, kernels_run = doctor.report()
    print(text)
    return int(not kernels_run)


def _run(options: argparse.Namespace) -> int:
    return run_command.main(options.passed_on)


def _bench(options: argparse.Namespace) -> int:
    from cutlass_nb.bench.__main__ import main

    return main(options.passed_on)


def _show(options: argparse.Namespace) -> int:
    text = options.text
    if text == "-":
        text = sys.stdin.buffer.read(4 * MAX_TEXT + 4).decode("utf-8-sig", errors="replace")
    report = report_of(text, options)
    if options.output:
        save(picture_of(report, options), options.output, theme=options.theme)
        print(f"Wrote {options.output}")
    return 0
